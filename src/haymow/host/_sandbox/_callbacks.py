"""Python code that runs in the middle of a guest's call."""

import threading
from collections.abc import Callable
from time import thread_time
from typing import Any, Protocol

from wasmtime import Engine, WasmtimeError
from wasmtime.component import Instance


class Inner(Protocol):
    """The component behind a filter. Host functions call it, and it lives as long as the filter."""

    @property
    def closed(self) -> bool: ...

    def finish(self) -> None:
        """Run the destructors of the contexts that the filter did not drop."""

    def close(self) -> None: ...


class OutOfTimeError(Exception):
    """The guest has used up its timeout."""


class ActiveCall:
    """What host functions need to know about the call that they are part of."""

    def __init__(self, engine: Engine, inner: Inner | None, on_check: Callable[[], None]) -> None:
        self.on_check = on_check  # Runs whenever a long call is paused to check its time.
        self.engine = engine
        self.inner = inner
        self.supplier: Instance | None = None  # This instance makes WASI resources. See `_wasi`.
        self.failure: BaseException | None = None
        self.outer: ActiveCall | None = None  # A filter's call, whose time this one is part of.
        self.allow(0, 0)

    def allow(self, seconds: float, timeout: float) -> None:
        """Give the next call `seconds`. An error quotes `timeout`."""
        self.timeout, self._seconds = timeout, seconds
        self._deadline: float | None = None

    def time_left(self) -> float:
        """In `own_time`, which costs too much to read in every call, so it counts from now on."""
        now = own_time()
        if self._deadline is None:
            self._deadline = now + self._seconds
        left = self._deadline - now
        if self.outer is not None and (outer_left := self.outer.time_left()) < left:
            self.timeout = self.outer.timeout
            return outer_left
        return left


class _Running(threading.local):
    call: ActiveCall | None = None
    slept = 0.0  # The seconds that guests have slept in this Python thread.


running = _Running()


def own_time() -> float:
    """A clock that runs while this thread computes or its guest sleeps, and not while it waits for
    a core. So guests that share a busy machine are slow, but none is timed out by the others.
    """
    return thread_time() + running.slept


def host_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Pass the running `ActiveCall` first, and turn an exception into a trap that remembers it.

    wasmtime-py would keep the exception in a global, where another thread could pick it up.
    """

    def callback(*arguments: Any) -> Any:
        call = running.call
        assert call is not None
        try:
            return function(call, *arguments)
        except BaseException as error:
            # The time may have run out in wasm that `function` called. That is then the cause.
            call.failure = call.failure or error
        raise WasmtimeError("the host ended the call")

    return callback
