"""A running component: any number of contexts in one sandbox, spoken to in WIT values."""

import struct
from collections.abc import Sequence
from typing import Any

from _haymow_wire import WitValue, has_final
from haymow._terminal import printable
from haymow._wasm.wit import message_type
from haymow.errors import (
    ContextError,
    LimitError,
    TrapError,
)
from haymow.host._budget import MemoryBudget
from haymow.host._buffers import BadBufferError, OverBudgetError, pack, pack_whole
from haymow.host._calls import (
    BridgedCalls,
    Calls,
    CallsForChanges,
    Convert,
    DirectCalls,
    RefusedError,
)
from haymow.host._engine import keep_at_exit
from haymow.host._grants import Grants
from haymow.host._runtime._program import Program
from haymow.host._runtime._protocol import LastView, NoCheckpointError, blamed, refusal
from haymow.host._runtime._stacking import InnerContexts
from haymow.host._sandbox import Sandbox

# A stack's state is the outermost stage's size and bytes, then the state of the stack behind it.
_SIZE = struct.Struct("<I")
_REASON_SHOWN = 1000


class ComponentInstance:
    """An `Instance` of a compiled program."""

    def __init__(
        self,
        program: Program,
        name: str,
        grants: Grants,
        inner: InnerContexts | None,
        convert: Convert,
        spent: float,
        secret: str | None,
    ) -> None:
        self.name = name
        self.version = program.version
        self.accepted = 0
        self._message = message_type(program.version)
        self._limits = grants.limits
        self._budget = budget = MemoryBudget.of(grants.limits, program.memories, program.tables)
        self._sandbox = sandbox = Sandbox(program.engine, name, grants, inner)
        keep_at_exit(self)
        self._inner = inner
        self._has_checkpoints = program.has_checkpoints
        self._constructed = self._dropped = 0
        self._forwarded = LastView(convert)
        instance = sandbox.run("instantiation", program.instantiate, budget, spent=spent)
        self._calls: Calls
        if not program.is_bridged:
            self._calls = DirectCalls(sandbox, instance, program.version, budget, convert)
        elif secret and has_final(program.version):
            self._calls = CallsForChanges(sandbox, instance, self._message, budget, convert, secret)
        else:
            self._calls = BridgedCalls(sandbox, instance, self._message, budget, convert)

    @property
    def closed(self) -> bool:
        return self._sandbox.closed

    @property
    def output(self) -> str:
        return self._sandbox.output.tail()

    def new(self) -> Any:
        self._constructed += 1
        return self._open_calls().new()

    def push(self, handle: Any, raws: Sequence[WitValue], read_as: Sequence[Any] = ()) -> None:
        calls, self.accepted = self._open_calls(), 0
        whole = pack_whole(raws, read_as, self._message, self._budget) if read_as else None
        batches = [whole] if whole else pack(raws, self._message, self._budget, self._limits)
        try:
            for batch in batches:
                for more in calls.push(handle, batch):
                    self.accepted += more
        except RefusedError:
            raise self._refusal(len(raws), self.accepted) from None

    def read(self, handle: Any) -> list[Any]:
        if (inner := self._inner) and inner.forwards_to and self._constructed == 1:
            # As a call of the filter's, so that its timeout holds and a crash closes it too.
            again = self._sandbox.run("messages", lambda _store: inner.forward_again())
            if again is not None:
                return self._forwarded.following(again)
        try:
            view = self._open_calls().read(handle)
        except RefusedError:
            raise self._refusal(None, 0) from None
        except (OverBudgetError, BadBufferError) as error:
            self._sandbox.fail("messages", error)
        forwarded = self._inner.take_forwarded() if self._inner else None
        return view if forwarded is None else self._forwarded.following(forwarded)

    def save(self, limit: int = 1 << 32) -> bytes:
        own = self._checkpoint_calls().save(min(limit, self._budget.checkpoint))
        if isinstance(own, str):
            raise NoCheckpointError(f"{self.name} gave none: {printable(own[:_REASON_SHOWN])}")
        behind = self._inner.save(limit - len(own)) if self._inner else b""
        return b"".join((_SIZE.pack(len(own)), own, behind))

    def restore(self, saved: bytes) -> None:
        calls = self._checkpoint_calls()
        end = _SIZE.size + int.from_bytes(saved[: _SIZE.size], "little")
        own, behind = saved[_SIZE.size : end], saved[end:]
        if end > len(saved) or len(own) > self._budget.checkpoint or (behind and not self._inner):
            raise NoCheckpointError(f"it was not made by {self.name}")
        if not calls.restore(own):
            raise NoCheckpointError(f"{self.name} refused it")
        if self._inner:
            self._inner.restore(behind)

    def _checkpoint_calls(self) -> BridgedCalls:
        calls = self._open_calls()
        if not (self._has_checkpoints and isinstance(calls, BridgedCalls)):
            raise NoCheckpointError(f"{self.name} does not offer checkpoints")
        if (self._constructed, self._dropped) != (1, 0):
            raise NoCheckpointError(f"{self.name} has not had exactly one context")
        return calls

    def drop(self, handle: Any) -> None:
        self._dropped += 1
        self._open_calls().drop(handle)

    def finish(self) -> None:
        if self._inner and not self._inner.closed:
            self._inner.finish()

    def close(self) -> None:
        self._sandbox.close()
        self.__dict__.pop("_calls", None)  # They hold the last view.
        self._forwarded.keep((), ())

    def _open_calls(self) -> Calls:
        self._sandbox.check_open()
        return self._calls

    def _refusal(self, pushed: int | None, accepted: int) -> ContextError:
        code, data, defect = "unknown", "", ""
        try:
            code = self._calls.code()
            data = self._calls.data()
            self._calls.drop_error()
        except LimitError:
            raise
        except TrapError as trap:
            defect = (
                " Its `error` resource is broken: it needs working `code` and `data` methods."
                f" {trap}"
            )
        if self._inner and self._inner.closed:
            self._sandbox.close()
        name = blamed(self.name, code, data, self._inner.take_refusal() if self._inner else None)
        return refusal(name, code, data, pushed, accepted, defect)
