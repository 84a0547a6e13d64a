"""A client's cache breakpoints, which it moves with every request.

They are taken off the messages before those are compared or stored, and put on the view.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from haymow._wrap._protocols._json import Json, objects

_KEYS = ("cache_control", "prompt_cache_breakpoint")
_SIGNS = tuple(f'"{key}"'.encode() for key in _KEYS)
# The fields in which an item or a block holds blocks.
_NESTED = ("content", "output")
_TAKE_NONE = ("thinking", "redacted_thinking")


class Breakpoint(NamedTuple):
    """`path` leads from an item to the block, by field and index. The item's own has none."""

    path: tuple[tuple[str, int], ...]
    key: str
    value: Any


def may_have_breakpoints(text: bytes) -> bool:
    return any(sign in text for sign in _SIGNS)


def take_breakpoints(block: Json, path: tuple[tuple[str, int], ...] = ()) -> Iterator[Breakpoint]:
    """Remove them from an item."""
    for field in _NESTED:
        for index, inner in enumerate(objects(block.get(field))):
            yield from take_breakpoints(inner, (*path, (field, index)))
    for key in _KEYS:
        if (value := block.pop(key, None)) is not None:
            yield Breakpoint(path, key, value)


def with_breakpoint(block: Json, breakpoint: Breakpoint, text_type: str = "text") -> Json:
    """A copy that has it in the same place, or as near as the policy has left one."""
    if not breakpoint.path:
        return {**block, breakpoint.key: breakpoint.value}
    (field, index), *rest = breakpoint.path
    inner = block.get(field)
    if isinstance(inner, str) and inner:
        inner = [{"type": text_type, "text": inner}]
    blocks = objects(inner)
    places = [at for at, it in enumerate(blocks) if it.get("type") not in _TAKE_NONE]
    if not places:
        return block
    at = next((at for at in places if at >= index), places[-1])
    blocks[at] = with_breakpoint(blocks[at], breakpoint._replace(path=tuple(rest)), text_type)
    return {**block, field: blocks}
