"""WIT values to and from flat buffers in the canonical ABI's layout."""

import struct
from collections.abc import Callable
from functools import cache
from typing import Any

from haymow._wasm.wit import ROLE, Bool, Bytes, Enum, List, Record, String, Type, Variant

_SPAN = struct.Struct("<II")
# This is roughly the bytes that Python allocates for a list's item, in tuples and string headers.
_ITEM_COST = 200


class BadBufferError(ValueError):
    """A buffer is not a value of its type."""


class OverBudgetError(Exception):
    """A result would take more of the host's memory than it may."""


class Source:
    """Bytes copied from the arena at the address `origin`, with a memory budget for decoding them.

    Pointers are untrusted. Each is checked, and bytes count against the budget every time that they
    are pointed to.
    """

    __slots__ = ("budget", "origin", "view")

    def __init__(self, data: bytes | bytearray | memoryview, origin: int, budget: int) -> None:
        self.view = memoryview(data)
        self.origin = origin
        self.budget = budget

    def span(self, at: int, size: int, cost: int) -> tuple[int, int]:
        """The start and end of the items that the pointer and length at `at` name."""
        start, count = _SPAN.unpack_from(self.view, at)
        if not count:
            return 0, 0
        start -= self.origin
        end = start + count * size
        if start < 0 or end > len(self.view):
            raise BadBufferError("a pointer leads out of the buffer")
        self.budget -= count * cost
        if self.budget < 0:
            raise OverBudgetError
        return start, end

    def records(self, type_: Type, at: int, count: int) -> list[Any]:
        """Read `count` values that lie side by side from the offset `at`."""
        end = at + count * type_.size
        if at < 0 or end > len(self.view):
            raise BadBufferError("a list leads out of the buffer")
        self.budget -= count * _ITEM_COST
        if self.budget < 0:
            raise OverBudgetError
        read = _reader(type_)
        try:
            return [read(self, offset) for offset in range(at, end, type_.size)]
        except (IndexError, UnicodeDecodeError) as error:
            raise BadBufferError(f"a case or a string is invalid ({error})") from None


_Read = Callable[[Source, int], Any]


@cache
def _reader(type_: Type) -> _Read:
    match type_:
        case Bool():
            return lambda source, at: source.view[at] != 0
        case Enum(cases=names):
            return lambda source, at: names[source.view[at]]
        case String():
            return _read_string
        case Bytes():
            return _read_bytes
        case List(item=item):
            read_item, size = _reader(item), item.size

            def read_list(source: Source, at: int) -> Any:
                start, end = source.span(at, size, _ITEM_COST)
                if end - start == size:
                    return (read_item(source, start),)
                return tuple([read_item(source, offset) for offset in range(start, end, size)])

            return read_list
        case Record():
            fields = list(zip(map(_reader, type_.members), type_.offsets, strict=True))

            def read_record(source: Source, at: int) -> Any:
                return tuple([read(source, at + offset) for read, offset in fields])

            return _reading_text_first(read_record) if _has_short_cut(type_) else read_record
        case Variant(offset=offset):
            cases = [(name, _reader(p) if p else None) for name, p in type_.cases.items()]

            def read_variant(source: Source, at: int) -> Any:
                name, read = cases[source.view[at]]
                return name, read(source, at + offset) if read else None

            return read_variant
    raise TypeError(type_)


def _read_string(source: Source, at: int) -> str:
    start, end = source.span(at, 1, 1)
    return str(source.view[start:end], "utf-8")


def _read_bytes(source: Source, at: int) -> bytes:
    start, end = source.span(at, 1, 1)
    return bytes(source.view[start:end])


# Writes a value at an offset, and appends what it points to. The buffer will lie at `origin`.
Write = Callable[[bytearray, int, int, Any], None]


@cache
def writer(type_: Type) -> Write:
    match type_:
        case Bool():
            return lambda buffer, origin, at, value: buffer.__setitem__(at, value)
        case Enum():
            numbers = {name: number for number, name in enumerate(type_.cases)}
            return lambda buffer, origin, at, value: buffer.__setitem__(at, numbers[value])
        case String():
            return _write_string
        case Bytes():
            return _write_bytes
        case List(item=item):
            write_item, size, alignment = writer(item), item.size, item.alignment

            def write_list(buffer: bytearray, origin: int, at: int, value: Any) -> None:
                padding = -len(buffer) % alignment
                start = len(buffer) + padding
                buffer += bytes(padding + size * len(value))
                _SPAN.pack_into(buffer, at, origin + start, len(value))
                for element in value:
                    write_item(buffer, origin, start, element)
                    start += size

            return write_list
        case Record():
            fields = list(zip(map(writer, type_.members), type_.offsets, strict=True))

            def write_record(buffer: bytearray, origin: int, at: int, value: Any) -> None:
                for index, (write, offset) in enumerate(fields):
                    write(buffer, origin, at + offset, value[index])

            return _writing_text_first(write_record) if _has_short_cut(type_) else write_record
        case Variant(offset=offset):
            cases = {
                name: (number, writer(payload) if payload else None)
                for number, (name, payload) in enumerate(type_.cases.items())
            }

            def write_variant(buffer: bytearray, origin: int, at: int, value: Any) -> None:
                buffer[at], write = cases[value[0]]
                if write:
                    write(buffer, origin, at + offset, value[1])

            return write_variant
    raise TypeError(type_)


def _write_string(buffer: bytearray, origin: int, at: int, value: str) -> None:
    _write_bytes(buffer, origin, at, value.encode())


def _write_bytes(buffer: bytearray, origin: int, at: int, value: bytes) -> None:
    _SPAN.pack_into(buffer, at, origin + len(buffer), len(value))
    buffer += value


# Most messages are one text. The two functions below are a fast path for those, in the layout of
# interfaces 0.0.63 and later. Any other message goes to the general code.

_MESSAGE = struct.Struct("<B3xII?3x")  # The role, the content's pointer and length, and `final`.
_TEXT_PART = struct.Struct("<B3xII20x")  # The case, and the text's pointer and length.
_TEXT_CASE = 1


def _has_short_cut(type_: Record) -> bool:
    return type_.name == "message" and type_.size == _MESSAGE.size


def _reading_text_first(read_any: _Read) -> _Read:
    roles, message_at, part_at = ROLE.cases, _MESSAGE.unpack_from, _TEXT_PART.unpack_from

    def read(source: Source, at: int) -> Any:
        view = source.view
        role, part, count, final = message_at(view, at)
        part -= source.origin
        if count == 1 and 0 <= part <= len(view) - _TEXT_PART.size:
            case, start, size = part_at(view, part)
            start -= source.origin
            if case == _TEXT_CASE and 0 <= start <= len(view) - size and size < source.budget:
                source.budget -= size
                return roles[role], (("text", str(view[start : start + size], "utf-8")),), final
        return read_any(source, at)

    return read


def _writing_text_first(write_any: Write) -> Write:
    roles = {name: number for number, name in enumerate(ROLE.cases)}
    put_message, pack_part = _MESSAGE.pack_into, _TEXT_PART.pack

    def write(buffer: bytearray, origin: int, at: int, value: Any) -> None:
        role, parts, final = value
        if len(parts) != 1 or parts[0][0] != "text":
            write_any(buffer, origin, at, value)
            return
        data = parts[0][1].encode()
        padding = -len(buffer) % 4
        part = origin + len(buffer) + padding
        put_message(buffer, at, roles[role], part, 1, final)
        buffer += bytes(padding) + pack_part(_TEXT_CASE, part + _TEXT_PART.size, len(data))
        buffer += data

    return write
