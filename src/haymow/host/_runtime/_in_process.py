"""An instance of a Python policy that runs in this process: no build, no compile, no limits."""

import traceback
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, NoReturn, TypeVar

from _haymow_wire import WitValue
from _haymow_wire.values import clean_text
from haymow._terminal import printable
from haymow.errors import ClosedError, ContextError, MessageError, TrapError
from haymow.host._runtime._policy import InProcessProgram
from haymow.host._runtime._protocol import (
    Convert,
    LastView,
    NoCheckpointError,
    Start,
    blamed,
    refusal,
    start_inner,
    translate,
)
from haymow_guest import Context, InProcess, Rejected

_T = TypeVar("_T")

_DATA_KEPT = 1 << 16


class _InnerCrashed(BaseException):
    """Unwinds a filter past its `except Exception`: in the sandbox it could not go on either."""


class _InnerInstance:
    """All the contexts that one filter constructs."""

    def __init__(self, start: Start, version: str) -> None:
        self.instance = start_inner(start, version)
        self.version = version
        self.crash: TrapError | None = None
        self.refusal: ContextError | None = None
        self._handles: dict[object, Any] = {}
        self._forgotten: list[object] = []

    def open(self) -> "_InnerContext":
        key = object()
        self._handles[key] = self.call(self.instance.new)
        context = _InnerContext(self, self._handles[key])
        # The collector may run in any thread, so the drop itself waits for the end of a call.
        weakref.finalize(context, self._forgotten.append, key).atexit = False
        return context

    def call(self, method: Callable[..., _T], *arguments: Any) -> _T:
        try:
            return method(*arguments)
        except MessageError as error:
            raise Rejected(str(error)) from None
        except ContextError as error:
            self.refusal = error.with_traceback(None)
            raise Rejected(error.data, error.code) from None
        except TrapError as trap:
            self.crash = trap
            raise _InnerCrashed from None

    def drop_forgotten(self) -> None:
        while self._forgotten:
            if (key := self._forgotten.pop()) in self._handles and not self.instance.closed:
                self.call(self.instance.drop, self._handles.pop(key))

    def finish(self) -> None:
        self._forgotten += self._handles
        self.drop_forgotten()
        self.call(self.instance.finish)


@dataclass(eq=False)
class _InnerContext:
    shared: _InnerInstance
    handle: Any

    def push(self, raw: WitValue) -> None:
        instance = self.shared.instance
        raws = translate([raw], self.shared.version, instance.version)
        self.shared.call(instance.push, self.handle, raws)

    def read(self) -> list[WitValue]:
        return self.shared.call(self.shared.instance.read, self.handle)


class InProcessInstance:
    """An `Instance`. What would crash a built policy closes this one too."""

    def __init__(
        self,
        program: InProcessProgram,
        name: str,
        env: dict[str, str],
        inner: Start | None,
        convert: Convert,
    ) -> None:
        self.name = name
        self.version = program.version
        self.accepted = 0
        self.closed = False
        self.output = ""
        self._inner = _InnerInstance(inner, program.version) if inner else None
        self._guest = InProcess(program.version, env, self._inner.open if self._inner else None)
        self._last = LastView(convert)
        self._numbers = count(1)
        self._contexts: dict[int, Context] = {}
        code = program.copy()
        self._unload = weakref.finalize(self, code.unload)
        self._unload.atexit = False  # An `atexit` handler may still use the context.
        self._policy = self._run("instantiation", partial(self._guest.importing, code.load))

    def new(self) -> int:
        handle = next(self._numbers)
        self._contexts[handle] = self._run("its constructor", lambda: self._guest.new(self._policy))
        return handle

    def push(self, handle: int, raws: Sequence[WitValue], read_as: Sequence[Any] = ()) -> None:
        def push_each() -> None:
            for raw in raws:
                self._guest.push(self._contexts[handle], raw)
                self.accepted += 1

        self.accepted = 0
        if read_as:
            self._last.keep(raws, read_as)
        self._run("push", push_each, pushed=len(raws))

    def read(self, handle: int) -> list[Any]:
        raws = self._run("messages", lambda: self._guest.read(self._contexts[handle]))
        return self._last.following(raws)

    def save(self, limit: int = 0) -> NoReturn:
        # Loading a pickle here would let whoever can write to the store run code in this process.
        raise NoCheckpointError(f"{self.name} runs without the sandbox")

    def restore(self, saved: bytes) -> NoReturn:
        self.save()

    def drop(self, handle: int) -> None:
        self._run("its destructor", partial(self._contexts.__delitem__, handle))

    def finish(self) -> None:
        if self._inner and not self._inner.instance.closed:
            self._run("its destructor", self._inner.finish)

    def close(self) -> None:
        self.closed = True
        self._contexts.clear()
        self._last.keep((), ())
        self._unload()
        if self._inner:
            self._inner.instance.close()

    def _run(self, doing: str, work: Callable[[], _T], pushed: int | None = None) -> _T:
        if self.closed:
            raise ClosedError(f"This context of {self.name} is closed. Open a new one.")
        try:
            result = work()
            if self._inner:
                self._inner.drop_forgotten()
                if self._inner.crash:  # The filter caught even that.
                    raise _InnerCrashed
        except Rejected as rejection:
            if self._inner and self._inner.crash:
                self._crash(doing, rejection)
            if self._inner and self._inner.instance.closed:
                self.close()
            data = clean_text(rejection.reason).encode()[:_DATA_KEPT].decode(errors="ignore")
            accepted = 0 if pushed is None else self.accepted
            behind = self._inner.refusal if self._inner else None
            name = blamed(self.name, rejection.code, data, behind)
            raise refusal(name, rejection.code, data, pushed, accepted) from None
        except KeyboardInterrupt:
            self.close()  # It may have been stopped half way through a change.
            raise
        except BaseException as error:
            self._crash(doing, error)
        return result

    def _crash(self, doing: str, error: BaseException) -> NoReturn:
        self.close()
        if self._inner and (trap := self._inner.crash):
            raise trap from trap.__cause__
        self.output = printable(
            "".join(traceback.format_exception(type(error), error, _own(error)))
        )
        raise TrapError(
            f"{self.name} crashed in {doing} ({type(error).__name__}), so its context is closed."
            f"\n{self.output.rstrip()}",
            stderr=self.output,
        ) from error


def _own(error: BaseException) -> Any:
    """The traceback from where haymow called the policy."""
    entry = error.__traceback__
    ours = (__name__, InProcess.__module__)
    while entry and entry.tb_next and entry.tb_frame.f_globals.get("__name__") in ours:
        entry = entry.tb_next
    return entry
