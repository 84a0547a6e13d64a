"""Anthropic's limits on `cache_control`, which also hold behind a gateway or a framework.

A client marks its newest turn, and a thread keeps every turn as it came, so the marks pile up.
"""

from collections.abc import Iterator

from _haymow_wire.values import thaw
from haymow._conversion._editing import entry_of, map_parts, with_entry
from haymow._conversion._extra import Extras, Json
from haymow._conversion._report import EncodeReport
from haymow.messages import Message, Part, Role

_MOST = 4
_KEY = "cache_control"
# Where a block holds other blocks. A tool's `input` may have a key of any name, and is no mark.
_NESTED = ("content", "source", "tool_changes", "extras", "$opens", "$block")


def limit_cache_marks(
    messages: list[Message], extras: Extras, report: EncodeReport
) -> list[Message]:
    """Keep the instructions' last mark and the newest others, with no short life before a long."""
    marks = [(m.role, mark) for m in messages for mark in _marks_of(m, extras)]
    opening = next((at for at, (role, _) in enumerate(marks) if role is not Role.SYSTEM), 0)
    newest_first = [*range(opening)[-1:], *reversed(range(opening, len(marks)))]
    kept = {*[*newest_first, *reversed(range(opening - 1))][:_MOST]}
    last_long = max((at for at in kept if marks[at][1].get("ttl") == "1h"), default=0)
    # All that comes before the long mark is written for an hour anyway, so this costs nothing.
    short = {at for at in kept if at < last_long and marks[at][1].get("ttl") != "1h"}
    if len(kept) < len(marks):
        report.left_out(f"older cache_control marks, since a request may have only {_MOST}")
    elif not short:
        return messages
    if short:
        report.changed("gave a cache_control mark the ttl of a later one, which may not outlive it")
    positions = iter(range(len(marks)))

    def limited(part: Part) -> Part:
        if not any(_marked_blocks(entry_of(part, extras))):
            return part
        entry = thaw(entry_of(part, extras))
        for block in _marked_blocks(entry):
            at = next(positions)
            if at not in kept:
                del block[_KEY]
            elif at in short:
                block[_KEY]["ttl"] = "1h"
        return with_entry(part, extras, entry)

    return map_parts(messages, limited)


def _marks_of(message: Message, extras: Extras) -> Iterator[Json]:
    for outer in message.content:
        for part in (*outer.content, outer) if outer.type == "tool_result" else (outer,):
            if part.extra:
                yield from (block[_KEY] for block in _marked_blocks(entry_of(part, extras)))


def _marked_blocks(value: object) -> Iterator[Json]:
    if isinstance(value, list):
        for item in value:
            yield from _marked_blocks(item)
    elif isinstance(value, dict):
        for key in _NESTED:
            if key in value:
                yield from _marked_blocks(value[key])
        if isinstance(value.get(_KEY), dict):
            yield value
