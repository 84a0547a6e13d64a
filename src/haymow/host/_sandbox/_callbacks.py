"""Python code that runs in the middle of a guest's call."""

import threading
from collections.abc import Callable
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


class ActiveCall:
    """What host functions need to know about the call that they are part of."""

    def __init__(self, engine: Engine, inner: Inner | None) -> None:
        self.engine = engine
        self.inner = inner
        self.supplier: Instance | None = None  # This instance makes WASI resources. See `_wasi`.
        self.timeout = 0.0
        self.deadline = 0.0
        self.failure: BaseException | None = None


class _Running(threading.local):
    call: ActiveCall | None = None


running = _Running()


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
            call.failure = error
        raise WasmtimeError("the host ended the call")

    return callback
