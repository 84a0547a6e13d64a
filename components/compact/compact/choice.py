"""Choosing the entries and facts that say the most in a number of tokens."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from compact.entries import Entry
from compact.names import Fact

# What an entry is worth for itself, beside the scores of its names.
WORTH = {"request": 6.0, "reply": 3.0, "call": 2.0, "remark": 0.5}
# A value that is no name, such as a status or an amount, fills the room that is left.
PLAIN_FACT = 0.15
UNSCORED_NAME = 0.1
FACTS_TO_A_HEAD = 8


class Choice(NamedTuple):
    entry: Entry
    fact: Fact | None  # None for the entry's head
    tokens: int


class Chooser:
    """Picks entries by the names that they add. A name that is already shown is worth nothing."""

    def __init__(self, scores: dict[str, float], shown: set[str], heads: dict[Entry, int]) -> None:
        self._scores, self._known, self._heads = scores, set(shown), heads
        self._opened: set[Entry] = set()

    def open(self, entry: Entry) -> Iterator[Choice]:
        if entry not in self._opened:
            self._opened.add(entry)
            self._known |= entry.names
            yield Choice(entry, None, self._heads[entry])

    def best_first(self, options: list[Choice], room: int) -> Iterator[Choice]:
        queue = [(-self._rate(option), index) for index, option in enumerate(options)]
        heapq.heapify(queue)
        while queue and room > 0:
            _, index = heapq.heappop(queue)
            option = options[index]
            if (rate := self._rate(option)) <= 0:
                continue
            if queue and rate < -queue[0][0]:  # An earlier choice has lowered its worth.
                heapq.heappush(queue, (-rate, index))
                continue
            for choice in (*self.open(option.entry), *([option] if option.fact else [])):
                room -= choice.tokens
                yield choice
            if option.fact:
                self._known |= option.fact.names

    def _rate(self, option: Choice) -> float:
        entry, fact, tokens = option
        names = fact.names if fact else entry.names
        # Sorted, since a sum of floats depends on their order, and a set's order on the process.
        worth = sum([self._scores.get(it, UNSCORED_NAME) for it in sorted(names - self._known)])
        if fact is None:
            return (worth + entry.is_gone * WORTH[entry.kind] * entry.weight) / tokens
        if not worth and fact.text not in names and fact.key:
            worth = PLAIN_FACT * entry.weight
        return worth / (tokens + self._heads[entry] / FACTS_TO_A_HEAD)


def within(choices: list[Choice], room: int) -> list[Choice]:
    for count, choice in enumerate(choices):
        if (room := room - choice.tokens) < 0:
            return choices[:count]
    return choices


def by_entry(choices: list[Choice]) -> dict[Entry, set[Fact]]:
    chosen: dict[Entry, set[Fact]] = {}
    for entry, fact, _ in choices:
        chosen.setdefault(entry, set()).update([fact] if fact else [])
    return chosen
