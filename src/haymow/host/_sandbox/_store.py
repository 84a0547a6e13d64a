"""A wasmtime store under limits. Every call into a guest goes through `Sandbox.run`."""

import errno
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn, TypeVar

from wasmtime import Engine, Store, WasmtimeError

from haymow.errors import ClosedError, LoadError, TrapError
from haymow.host._bridge import SLICE_SECONDS
from haymow.host._buffers import BadBufferError, OverBudgetError
from haymow.host._grants import Grants
from haymow.host._sandbox._callbacks import ActiveCall, Inner, OutOfTimeError, running
from haymow.host._sandbox._cores import cores
from haymow.host._sandbox._forking import file_threads
from haymow.host._sandbox._output import Output
from haymow.host._sandbox._signals import signals
from haymow.host._sandbox._traps import explain
from haymow.host._sandbox._wasi import configure_wasi
from haymow.host._sandbox._watchdog import check_time_at_deadlines, watchdog

T = TypeVar("T")

_GUESTS_FAULTS = (WasmtimeError, OverBudgetError, BadBufferError, OutOfTimeError)


class Sandbox:
    """One guest's store and output file, freed on close or collection. Not thread-safe."""

    def __init__(self, engine: Engine, name: str, grants: Grants, inner: Inner | None) -> None:
        self.name = name
        self.closed = False
        self._limits = grants.limits
        self._has_mounts = bool(grants.mounts)
        wasi = configure_wasi(grants)
        try:
            self.output = Output(wasi, name)
        except (OSError, WasmtimeError) as error:
            if getattr(error, "errno", errno.EMFILE) in (errno.EMFILE, errno.ENFILE):
                cause = "this process has no file descriptors left. Close some contexts, or raise"
                cause += " `ulimit -n`"
            else:
                cause = f"no temporary file can be made for its output ({error}). Set TMPDIR"
            raise LoadError(f"Cannot start {name}: {cause}.") from None
        self._call = ActiveCall(engine, inner, self.output.drain)
        self.store = Store(engine)
        self.store.set_wasi(wasi)
        check_time_at_deadlines(self.store)

    def check_open(self) -> None:
        if self.closed:
            raise ClosedError(f"This context of {self.name} is closed. Open a new one.")

    def run(self, doing: str, function: Callable[..., T], *arguments: Any, spent: float = 0) -> T:
        """Call `function(store, *arguments)`, with `spent` seconds of the timeout already used.

        A trap closes the sandbox.
        """
        self.check_open()
        if self._has_mounts:
            file_threads.claim(self.name)
        call, outer = self._call, running.call
        call.allow(self._limits.timeout - spent + SLICE_SECONDS, self._limits.timeout)
        is_holding = signals.hold()
        # The main thread never queues, since a signal handler could not run while it waited.
        queues = outer is None and not is_holding
        try:
            running.call, call.outer = call, outer
            try:
                if queues:
                    cores.take(self)
                watchdog.watch(self.store)
                result = function(self.store, *arguments)
            finally:
                watchdog.release(self.store)
                if queues:
                    cores.give_back(self)
                running.call, call.outer = outer, None
                if self._has_mounts:
                    file_threads.release()
        except Exception as error:
            self.fail(doing, call.failure or error)
        else:
            self.output.log()
            return result
        finally:
            if is_holding:
                signals.release()

    def fail(self, doing: str, error: BaseException) -> NoReturn:
        """Close the sandbox, and raise the haymow error that explains `error`."""
        self.output.log(trapped=True)
        self.close()
        self._call.failure = None
        if isinstance(error, _GUESTS_FAULTS):
            limits = replace(self._limits, timeout=self._call.timeout)
            raise explain(error, self.name, doing, limits, self.output.tail()) from None
        if isinstance(error, ClosedError):  # The inner component was lost in an earlier call.
            raise TrapError(f"{self.name} cannot go on in {doing}: {error}") from None
        raise error from None

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self.store.close()
            self.output.close()
            if self._call.inner:
                self._call.inner.close()
