"""The framing that WebAssembly modules and components share. Standard library only."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

HEADER_SIZE = 8
# Of sections, or of the entries in one. Toolchains write a few thousand at most, and walking
# millions of empty ones would take minutes.
MOST_ITEMS = 100_000


class Binary(NamedTuple):
    """A component's bytes, with the name that errors call it by."""

    name: str
    data: bytes | memoryview
    sha256: str


class MalformedError(ValueError):
    """The bytes do not follow the binary format."""


class Reader:
    """A cursor that never reads past the end."""

    def __init__(self, data: bytes | memoryview) -> None:
        self.data = memoryview(data)
        self.at = 0

    def take(self, size: int) -> memoryview:
        if size > len(self.data) - self.at:
            raise MalformedError("it ends too early")
        self.at += size
        return self.data[self.at - size : self.at]

    def byte(self) -> int:
        if self.at >= len(self.data):
            raise MalformedError("it ends too early")
        self.at += 1
        return self.data[self.at - 1]

    def number(self) -> int:
        """Read an unsigned LEB128 integer."""
        value = 0
        for shift in range(0, 70, 7):
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise MalformedError("an integer is too long")

    def name(self) -> str:
        try:
            return str(self.take(self.number()), "utf-8")
        except UnicodeDecodeError:
            raise MalformedError("a name is not UTF-8") from None


def sections(
    binary: bytes | memoryview, counter: Iterator[int] | None = None
) -> Iterator[tuple[int, memoryview]]:
    """Yield the id and the body of each section of a module or component.

    Walks of nested ones share a `counter`, and so the limit on their number.
    """
    reader, counter = Reader(binary), counter or count()
    reader.take(HEADER_SIZE)
    while reader.at < len(reader.data):
        if next(counter) >= MOST_ITEMS:
            raise MalformedError(f"it has more than {MOST_ITEMS:,} sections")
        yield reader.byte(), reader.take(reader.number())


def encode_number(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def encode_name(text: str) -> bytes:
    data = text.encode()
    return encode_number(len(data)) + data


def encode_section(section_id: int, body: bytes | memoryview) -> bytes:
    return b"".join((bytes([section_id]), encode_number(len(body)), body))
