"""Checks of a message's fields. The rules are the host's: see `_haymow_wire.values`."""

from collections.abc import Mapping
from typing import Any

from _haymow_wire import values

Json = Mapping[str, Any]

EMPTY: Json = values.EMPTY


def as_text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected a string, not {type(value).__name__}")
    return value if value.isascii() else values.clean_text(value)


def as_bytes(value: object) -> bytes:
    if not isinstance(value, bytes | bytearray | memoryview):
        raise TypeError(f"expected bytes, not {type(value).__name__}")
    return bytes(value)


def as_bool(value: object) -> bool:
    try:
        return values.boolean(value)
    except ValueError as error:
        raise TypeError(str(error)) from None


def as_object(value: object) -> Json:
    try:
        return values.json_object(value)
    except ValueError as error:
        raise TypeError(str(error)) from None
