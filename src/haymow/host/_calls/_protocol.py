"""What the two ways of calling a guest, through the bridge and directly, have in common."""

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, Protocol

from wasmtime import Store
from wasmtime.component import Func, Instance

from _haymow_wire import WitValue
from haymow.host._buffers import PackedMessages

# Turns the WIT values of a view into what the reader wants, one for one.
Convert = Callable[[list[WitValue]], list[Any]]


class RefusedError(Exception):
    """The guest returned an `error`. Until it is dropped, `code` and `data` ask about that one."""


class Calls(Protocol):
    def new(self) -> Any: ...

    def push(self, handle: Any, batch: PackedMessages) -> Iterator[int]:
        """Yield how many more messages have been accepted, as they are."""

    def read(self, handle: Any) -> list[Any]: ...

    def drop(self, handle: Any) -> None: ...

    def code(self) -> str: ...

    def data(self) -> str: ...

    def drop_error(self) -> None: ...


def error_text(data: bytes) -> str:
    """The first 64 KiB of an error's data."""
    return data[: 1 << 16].decode(errors="ignore")


def exported(store: Store, instance: Instance, interface: str, name: str) -> Func:
    index = instance.get_export_index(store, name, instance.get_export_index(store, interface))
    function = instance.get_func(store, index) if index else None
    assert function is not None, "the types were checked when it was compiled"
    return function


def remember_type(store: Store, function: Func) -> Func:
    """wasmtime-py asks for a function's type on every call, which costs more than the call."""
    found = function.type(store)
    known: Any = SimpleNamespace(params=found.params, result=found.result)
    function.type = lambda store: known  # type: ignore[method-assign]
    return function
