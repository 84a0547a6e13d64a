"""Working out what a policy did, from what went in and what came out."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from haymow.messages import Message, Reasoning, Text, ToolCall, ToolResult

Fate = Literal["kept", "changed", "dropped", "added"]

# Bounds on the search for a changed message's original, which is otherwise quadratic.
_LOOK_BACK = 50
_COMPARED_LENGTH = 400


class DiffEntry(NamedTuple):
    fate: Fate
    message: Message
    was: Message | None = None


def changes(pushed: Sequence[Message], view: Sequence[Message]) -> list[DiffEntry]:
    """Line the two up. Messages have no ids, so "changed" is a judgement, made by likeness."""
    # From the end, since of several equal messages a policy usually keeps the newest.
    old, new = pushed[::-1], view[::-1]
    found: list[DiffEntry] = []
    old_at = new_at = 0
    for i, j in _kept(old, new):
        found += [*_pair(old[old_at:i], new[new_at:j]), DiffEntry("kept", new[j])]
        old_at, new_at = i + 1, j + 1
    found += _pair(old[old_at:], new[new_at:])
    return found[::-1]


def _kept(old: Sequence[Message], new: Sequence[Message]) -> Iterator[tuple[int, int]]:
    """Yield the positions of equal messages. difflib takes cubic time when many are "yes"."""
    positions: dict[Message, list[int]] = {}
    for i, message in enumerate(old):
        positions.setdefault(message, []).append(i)
    options = [positions.get(message, []) for message in new]
    anchors = _in_order([(where[0], j) for j, where in enumerate(options) if len(where) == 1])
    old_at = new_at = 0
    for old_end, new_end in [*anchors, (len(old), len(new))]:
        for j in range(new_at, new_end):
            where = options[j]
            nearest = bisect_left(where, old_at)
            if nearest < len(where) and where[nearest] < old_end:
                yield where[nearest], j
                old_at = where[nearest] + 1
        if new_end < len(new):
            yield old_end, new_end
        old_at, new_at = old_end + 1, new_end + 1


def _in_order(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The longest subsequence whose first members rise, by patience sorting."""
    tops: list[tuple[int, int]] = []
    before: dict[tuple[int, int], tuple[int, int]] = {}
    for pair in pairs:
        pile = bisect_left(tops, (pair[0], -1))
        if pile:
            before[pair] = tops[pile - 1]
        tops[pile : pile + 1] = [pair]
    chain = tops[-1:]
    while chain and chain[-1] in before:
        chain.append(before[chain[-1]])
    return chain[::-1]


def _pair(old: Sequence[Message], new: Sequence[Message]) -> Iterator[DiffEntry]:
    if list(map(_outline, old)) == list(map(_outline, new)):
        yield from (DiffEntry("changed", now, was) for was, now in zip(old, new, strict=True))
        return
    at = 0
    for message in new:
        nearby = range(at, min(at + _LOOK_BACK, len(old)))
        # The oldest too, where a policy keeps the system message ahead of a long gap.
        candidates = [*nearby, *range(max(nearby.stop, len(old) - 2), len(old))]
        match = next((index for index in candidates if _alike(old[index], message)), None)
        if match is None:
            yield DiffEntry("added", message)
            continue
        yield from (DiffEntry("dropped", gone) for gone in old[at:match])
        yield DiffEntry("changed", message, old[match])
        at = match + 1
    yield from (DiffEntry("dropped", gone) for gone in old[at:])


def _outline(message: Message) -> tuple[str, ...]:
    ids = (p.id if isinstance(p, ToolCall) else getattr(p, "call_id", "") for p in message.content)
    return (message.role, *filter(None, ids))


def _alike(was: Message, now: Message) -> bool:
    outline = _outline(was)
    if outline != _outline(now):
        return False
    if len(outline) > 1:  # They share a call's id.
        return True
    old, new = _words(was), _words(now)
    # Half of the shorter one, so that a text which was cut or lost most of its words still counts.
    return len(old & new) * 2 >= max(min(len(old), len(new)), 1) or old == new


def _words(message: Message) -> set[str]:
    texts = (
        part.arguments if isinstance(part, ToolCall) else part.text
        for part in message.content
        if isinstance(part, Text | Reasoning | ToolCall | ToolResult)
    )
    return set(re.findall(r"\w+", " ".join(texts)[:_COMPARED_LENGTH]))
