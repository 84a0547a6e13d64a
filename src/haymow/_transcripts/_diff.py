"""Working out what a policy did, from what went in and what came out."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Literal, NamedTuple

from haymow.messages import Message, Reasoning, Text, ToolCall, ToolResult

Fate = Literal["kept", "changed", "dropped", "added"]
# Positions in the old list and in the new one.
Pair = tuple[int, int]

# Bounds on the search for a message's original, which is otherwise quadratic.
_MOST_PAIRS_WEIGHED = 40_000
_LOOK_BACK = 50
_COMPARED_LENGTH = 400


class DiffEntry(NamedTuple):
    fate: Fate
    message: Message
    was: Message | None = None


class Comparable:
    """A message, with what is worked out to compare it. Equal messages must share one."""

    def __init__(self, message: Message) -> None:
        self.message = message

    @cached_property
    def outline(self) -> tuple[str, ...]:
        """The message's role, and the ids of its calls or results."""
        parts = self.message.content
        ids = (p.id if isinstance(p, ToolCall) else getattr(p, "call_id", "") for p in parts)
        return (self.message.role, *filter(None, ids))

    @cached_property
    def words(self) -> set[str]:
        texts = (
            part.arguments if isinstance(part, ToolCall) else part.text
            for part in self.message.content
            if isinstance(part, Text | Reasoning | ToolCall | ToolResult)
        )
        return set(re.findall(r"\w+", " ".join(texts)[:_COMPARED_LENGTH]))

    def is_like(self, other: "Comparable") -> bool:
        if self.outline != other.outline:
            return False
        if len(self.outline) > 1:
            return True
        old, new = self.words, other.words
        # They must share half of the shorter one's words, so a truncated text matches its original.
        return len(old & new) * 2 >= max(min(len(old), len(new)), 1) or old == new


def changes(pushed: Sequence[Message], view: Sequence[Message]) -> list[DiffEntry]:
    """Line the two up. Messages have no ids, so "changed" is a judgement, made by likeness."""
    shared = cache(Comparable)
    old, new = list(map(shared, pushed)), list(map(shared, view))
    found: list[DiffEntry] = []
    old_at = new_at = 0
    for i, j in [*align(old, new), (len(old), len(new))]:
        found += [DiffEntry("dropped", message) for message in pushed[old_at:i]]
        found += [DiffEntry("added", message) for message in view[new_at:j]]
        if j < len(new):
            is_kept = old[i] is new[j]
            found += [
                DiffEntry("kept", view[j]) if is_kept else DiffEntry("changed", view[j], pushed[i])
            ]
        old_at, new_at = i + 1, j + 1
    return found


def align(old: Sequence[Comparable], new: Sequence[Comparable]) -> list[Pair]:
    """Pair each new message that was kept or changed with its original, in order."""
    pairs = _anchors(old, new)
    for search in (_search, _by_position):
        found: list[Pair] = []
        old_at = new_at = 0
        for i, j in [*pairs, (len(old), len(new))]:
            if old_at < i and new_at < j:
                found += [(old_at + a, new_at + b) for a, b in search(old[old_at:i], new[new_at:j])]
            found.append((i, j))
            old_at, new_at = i + 1, j + 1
        pairs = found[:-1]
    return pairs


def _anchors(old: Sequence[Comparable], new: Sequence[Comparable]) -> list[Pair]:
    """The most messages that occur once on each side and in one order, by patience sorting."""
    in_old, in_new = Counter(old), Counter(new)
    position = {message: i for i, message in enumerate(old)}
    tops: list[Pair] = []
    before: dict[Pair, Pair] = {}
    for j, message in enumerate(new):
        if in_old[message] == in_new[message] == 1:
            pair = position[message], j
            if pile := bisect_left(tops, pair):
                before[pair] = tops[pile - 1]
            tops[pile : pile + 1] = [pair]
    chain = tops[-1:]
    while chain and chain[-1] in before:
        chain.append(before[chain[-1]])
    return chain[::-1]


def _by_position(old: Sequence[Comparable], new: Sequence[Comparable]) -> list[Pair]:
    """Pair messages by position, however different their text, if all roles and ids line up."""
    is_same_shape = [message.outline for message in old] == [message.outline for message in new]
    return [(i, i) for i in range(len(old))] if is_same_shape else []


def _search(old: Sequence[Comparable], new: Sequence[Comparable]) -> list[Pair]:
    if len(old) * len(new) <= _MOST_PAIRS_WEIGHED:
        return _best(old, new)
    return _by_position(old, new) or list(_from_the_end(old, new))[::-1]


def _best(old: Sequence[Comparable], new: Sequence[Comparable]) -> list[Pair]:
    """The pairing that accounts for the most messages, and then has the fewest gaps.

    Taking each repeated "yes" at its first fit would part it from its neighbours. Where that leaves
    a tie, the newest is chosen, since that is the one that a policy usually keeps.
    """
    weight = 2 * len(new) + 3  # More than any number of gaps.
    # The best chain that ends in a pair, as (score, i, j), and the best of those so far by row.
    start = (0, -1, -1)
    before: dict[Pair, Pair] = {}
    best = [start] * (len(old) + 1)
    ending = {-1: start}
    for j, now in enumerate(new):
        row, ends = [start], {}
        for i, was in enumerate(old):
            top = max(row[i], best[i + 1])
            if worth := 3 if was is now else 2 * was.is_like(now):
                score, *last = best[i]
                score -= 1
                if i - 1 in ending and ending[i - 1][0] >= score:
                    score, *last = ending[i - 1]
                before[i, j] = last[0], last[1]
                ends[i] = score + worth * weight, i, j
                top = max(top, ends[i])
            row.append(top)
        best, ending = row, ends
    final = ending.get(len(old) - 1, start)
    _, i, j = final if final is not start and final[0] >= best[-1][0] - 1 else best[-1]
    pairs = []
    while i >= 0:
        pairs.append((i, j))
        i, j = before[i, j]
    return pairs[::-1]


def _from_the_end(old: Sequence[Comparable], new: Sequence[Comparable]) -> Iterator[Pair]:
    """For lists too long to weigh: each message takes the newest original that fits."""
    positions: dict[object, list[int]] = {}
    for i, message in enumerate(old):
        positions.setdefault(message, []).append(i)
        if len(message.outline) > 1:
            positions.setdefault(message.outline, []).append(i)
    end = len(old)
    for j, now in reversed(list(enumerate(new))):
        same = positions.get(now) or positions.get(now.outline, [])
        earlier = bisect_left(same, end)
        # The first two are tried too, since a policy may keep the system message before a long gap.
        nearby = [*range(end - 1, max(end - _LOOK_BACK, 1), -1), *range(min(end, 2))[::-1]]
        alike = (i for i in nearby if old[i].is_like(now))
        if (found := same[earlier - 1] if earlier else next(alike, None)) is not None:
            yield found, j
            end = found
