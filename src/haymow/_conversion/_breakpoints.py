"""Anthropic's limits on `cache_control`, which also hold behind a gateway or a framework.

A client sets a cache breakpoint on its newest turn. A thread keeps every turn as it came, so the
breakpoints pile up beyond the four that a request may have.
"""

from collections.abc import Iterator

from _haymow_wire.values import thaw
from haymow._conversion._editing import entry_of, map_parts, with_entry
from haymow._conversion._extra import Extras, Json
from haymow._conversion._report import EncodeReport
from haymow.messages import Message, Part, Role

_MOST = 4
_KEY = "cache_control"
# The fields in which a block holds other blocks. A tool's `input` is not searched, because a
# `cache_control` there is one of the user's arguments.
_NESTED = ("content", "source", "tool_changes", "extras", "$opens", "$block")


def limit_breakpoints(
    messages: list[Message], extras: Extras, report: EncodeReport
) -> list[Message]:
    """Keep the system prompt's last breakpoint and the newest others.

    Anthropic also refuses a five-minute breakpoint before a one-hour one, so that gets the hour.
    """
    breakpoints = [
        (m.role, breakpoint) for m in messages for breakpoint in _breakpoints_of(m, extras)
    ]
    opening = next((at for at, (role, _) in enumerate(breakpoints) if role is not Role.SYSTEM), 0)
    newest_first = [*range(opening)[-1:], *reversed(range(opening, len(breakpoints)))]
    kept = {*[*newest_first, *reversed(range(opening - 1))][:_MOST]}
    last_long = max((at for at in kept if breakpoints[at][1].get("ttl") == "1h"), default=0)
    # The prefix up to the one-hour breakpoint is cached for an hour anyway, so this is free.
    short = {at for at in kept if at < last_long and breakpoints[at][1].get("ttl") != "1h"}
    if len(kept) < len(breakpoints):
        report.left_out(f"older cache_control breakpoints, since a request takes only {_MOST}")
    elif not short:
        return messages
    if short:
        report.changed("gave a cache_control breakpoint the longer ttl of a later one")
    positions = iter(range(len(breakpoints)))

    def limited(part: Part) -> Part:
        if not any(_blocks_with_breakpoints(entry_of(part, extras))):
            return part
        entry = thaw(entry_of(part, extras))
        for block in _blocks_with_breakpoints(entry):
            at = next(positions)
            if at not in kept:
                del block[_KEY]
            elif at in short:
                block[_KEY]["ttl"] = "1h"
        return with_entry(part, extras, entry)

    return map_parts(messages, limited)


def _breakpoints_of(message: Message, extras: Extras) -> Iterator[Json]:
    for outer in message.content:
        for part in (*outer.content, outer) if outer.type == "tool_result" else (outer,):
            if part.extra:
                yield from (
                    block[_KEY] for block in _blocks_with_breakpoints(entry_of(part, extras))
                )


def _blocks_with_breakpoints(value: object) -> Iterator[Json]:
    if isinstance(value, list):
        for item in value:
            yield from _blocks_with_breakpoints(item)
    elif isinstance(value, dict):
        for key in _NESTED:
            if key in value:
                yield from _blocks_with_breakpoints(value[key])
        if isinstance(value.get(_KEY), dict):
            yield value
