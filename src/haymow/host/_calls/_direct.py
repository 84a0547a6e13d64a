"""Calls through wasmtime-py's own conversions.

The tests compare the bridge with these, and they are the fallback for a component that the bridge
cannot wrap.
"""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from wasmtime import component as wasm

from haymow._wasm import wit
from haymow.host._budget import MemoryBudget
from haymow.host._buffers import OverBudgetError, PackedMessages, footprint
from haymow.host._calls._protocol import Convert, RefusedError, error_text, exported
from haymow.host._sandbox import Sandbox


def to_wasmtime(type_: wit.Type | None, value: Any) -> Any:
    match type_:
        case wit.List():
            return [to_wasmtime(type_.item, item) for item in value]
        case wit.Record():
            fields = tuple(map(to_wasmtime, type_.members, value))
            named = dict(zip(type_.fields, fields, strict=True))
            return SimpleNamespace(**named) if type_.name else fields
        case wit.Variant():
            return wasm.Variant(value[0], to_wasmtime(type_.cases[value[0]], value[1]))
    return value


def from_wasmtime(type_: wit.Type | None, value: Any) -> Any:
    match type_:
        case wit.List():
            return tuple(from_wasmtime(type_.item, item) for item in value)
        case wit.Record():
            fields = [getattr(value, name) for name in type_.fields] if type_.name else value
            return tuple(map(from_wasmtime, type_.members, fields))
        case wit.Variant():
            return value.tag, from_wasmtime(type_.cases[value.tag], value.payload)
    return value


class DirectCalls:
    def __init__(
        self,
        sandbox: Sandbox,
        instance: wasm.Instance,
        version: str,
        budget: MemoryBudget,
        convert: Convert,
    ) -> None:
        self._run = sandbox.run
        self._message = wit.message_type(version)
        self._budget = budget
        self._convert = convert
        self._functions = {
            name: exported(sandbox.store, instance, f"{wit.INTERFACE}@{version}", name)
            for name in (wit.CONSTRUCTOR, wit.PUSH, wit.MESSAGES, wit.CODE, wit.DATA)
        }
        self._error: Any = None

    def _unwrap(self, result: Any) -> Any:
        # wasmtime-py wraps a result only if its cases look alike.
        if isinstance(result, wasm.Variant):
            result = result.payload
        if isinstance(result, wasm.ResourceAny):
            self._error = result
            raise RefusedError
        return result

    def new(self) -> Any:
        return self._run("its constructor", self._functions[wit.CONSTRUCTOR])

    def push(self, handle: Any, batch: PackedMessages) -> Iterator[int]:
        for raw in batch.raws:
            value = to_wasmtime(self._message, raw)
            self._unwrap(self._run("push", self._functions[wit.PUSH], handle, value))
            yield 1

    def read(self, handle: Any) -> list[Any]:
        values = self._unwrap(self._run("messages", self._functions[wit.MESSAGES], handle))
        raws = [from_wasmtime(self._message, value) for value in values]
        if sum(map(footprint, raws)) > self._budget.result:
            raise OverBudgetError
        return self._convert(raws)

    def drop(self, handle: Any) -> None:
        self._run("its destructor", handle.drop)  # Unlike `close`, this runs the destructor.

    def code(self) -> str:
        return str(self._run("error.code", self._functions[wit.CODE], self._error))

    def data(self) -> str:
        data: str = self._run("error.data", self._functions[wit.DATA], self._error)
        return error_text(data.encode())

    def drop_error(self) -> None:
        self._run("its error's destructor", self._error.drop)
