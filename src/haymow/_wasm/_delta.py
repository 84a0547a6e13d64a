"""Encodes a binary as its differences from another. A wheel holds most built-ins this way.

A delta is a count, that many instructions, and then the new bytes. Each instruction is three
numbers: how many new bytes come next, where to copy from in the base, and how much to copy.
"""

import struct
from collections.abc import Iterator

_COUNT, _INSTRUCTION = struct.Struct("<I"), struct.Struct("<3I")
_BLOCK = 32
_SHORTEST_COPY = 512  # Shorter ones save little once compressed, and each slows `apply_delta`.


def make_delta(base: bytes, binary: bytes) -> bytes:
    instructions, new, done = [], [], 0
    for start, origin, size in (*_copies(base, binary), (len(binary), 0, 0)):
        instructions.append(_INSTRUCTION.pack(start - done, origin, size))
        new.append(binary[done:start])
        done = start + size
    return b"".join((_COUNT.pack(len(instructions)), *instructions, *new))


def apply_delta(base: memoryview, delta: memoryview) -> bytes:
    at = _COUNT.size + _COUNT.unpack_from(delta)[0] * _INSTRUCTION.size
    pieces: list[memoryview] = []
    for new, origin, size in _INSTRUCTION.iter_unpack(delta[_COUNT.size : at]):
        pieces += (delta[at : at + new], base[origin : origin + size])
        at += new
    return b"".join(pieces)


def _copies(base: bytes, binary: bytes) -> Iterator[tuple[int, int, int]]:
    """Runs that both have, in order: the start in `binary`, the start in `base`, and the size."""
    blocks = {base[at : at + _BLOCK]: at for at in range(0, len(base), _BLOCK)}
    at = done = 0
    while at < len(binary):
        if (origin := blocks.get(binary[at : at + _BLOCK])) is not None:
            before = 0
            while before < min(at - done, origin) and (
                binary[at - before - 1] == base[origin - before - 1]
            ):
                before += 1
            size = before + _common_length(base, origin, binary, at)
            if size >= _SHORTEST_COPY:
                yield at - before, origin - before, size
                at = done = at - before + size
                continue
        at += _BLOCK - 1  # One short of a block, so that every alignment is tried in turn.


def _common_length(base: bytes, origin: int, binary: bytes, at: int) -> int:
    size, most = 0, min(len(base) - origin, len(binary) - at)
    for stride in (4096, 64, 1):
        while size + stride <= most and base.startswith(
            binary[at + size : at + size + stride], origin + size
        ):
            size += stride
    return size
