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
    """The guest returned an `error`. `code` and `data` describe it until `drop_error` is called."""


class Calls(Protocol):
    def new(self) -> Any: ...

    def push(self, handle: Any, batch: PackedMessages) -> Iterator[int]:
        """Push a batch, yielding after each call how many more messages the guest accepted."""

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
    """Cache a function's type. wasmtime-py looks it up on every call, which is slow."""
    found = function.type(store)
    known: Any = SimpleNamespace(params=found.params, result=found.result)
    function.type = lambda store: known  # type: ignore[method-assign]
    return function
