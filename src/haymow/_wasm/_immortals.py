"""Makes the objects in a built policy's memory immortal. Standard library only.

Instances share the build's memory, and copy each page that they write to. Python counts no
references to an immortal object, so using one writes nothing. It has no way to ask for that, so the
SDK lists the objects, and their counts are raised here.
"""

import struct
from bisect import bisect_right

from _haymow_wire.build import OBJECT_LIST
from haymow._wasm._binary import MalformedError, Reader

# In the Python of the pinned componentize-py, an object starts with its count of references, in 32
# bits. These bits of the last byte give it the count that an immortal object starts with.
_LAST_BYTE, _IMMORTAL = 3, 0x50
_LIST = struct.Struct("<4I")  # Its count of references, its type, its length and its items.
_AT_CONSTANT, _END = b"\x00\x41", 0x0B  # How a segment that goes to a fixed address is framed.


def immortalise(data_section: bytes | memoryview) -> bytes | None:
    """The section with the listed objects made immortal, or None if it has no list of them."""
    section, marker = bytearray(data_section), OBJECT_LIST.to_bytes(16, "little")
    if marker not in section:
        return None
    segments = _segments(data_section)
    memory = bytearray(max(address + size for address, _, size in segments))
    for address, at, size in segments:
        memory[address : address + size] = section[at : at + size]
    [header] = struct.unpack_from("<I", memory, memory.index(marker) + len(marker))
    references, kind, count, items = _LIST.unpack_from(memory, header)
    addresses = struct.unpack_from(f"<{count}I", memory, items)
    starts = [address for address, _, _ in segments]
    for address in addresses:
        start, _, size = segments[bisect_right(starts, address) - 1]
        if address + _LAST_BYTE < start + size:  # A long run of zeros is in no segment.
            memory[address + _LAST_BYTE] |= _IMMORTAL
    # The list is of no more use. Emptied, it compresses to nothing.
    _LIST.pack_into(memory, header, references, kind, 0, items)
    memory[items : items + 4 * count] = bytes(4 * count)
    for address, at, size in segments:
        section[at : at + size] = memory[address : address + size]
    return bytes(section)


def _segments(data_section: bytes | memoryview) -> list[tuple[int, int, int]]:
    """Each one's address in memory, its place in the section, and its size, by address."""
    reader, segments = Reader(data_section), []
    for _ in range(reader.number()):
        opening, address = reader.take(len(_AT_CONSTANT)), reader.number()
        if opening != _AT_CONSTANT or reader.byte() != _END:
            raise MalformedError("a segment of the snapshot has no fixed address")
        size = reader.number()
        segments.append((address, reader.at, size))
        reader.take(size)
    return sorted(segments)
