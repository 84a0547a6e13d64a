"""The search for the smallest example of a failure."""

import re
from collections.abc import Callable, Sequence
from time import thread_time
from typing import Generic, TypeVar

from haymow.conformance._contract import BreachError, UnprovokedError

_T = TypeVar("_T")
# Counted in messages, so that a busy machine prints the same example. The seconds are a last stop.
_BUDGET, _INSTANCE_COST, _SECONDS = 20_000, 10, 10


def _kind_of(breach: BreachError) -> object:
    """Classify a breach, so that an example which shows a different fault is rejected."""
    return type(breach), re.sub(r"[\d,]+|:.*", "", breach.problem)


class Search(Generic[_T]):
    """`play` raises `BreachError` for items that show a fault. `cost` counts an item's messages."""

    def __init__(
        self,
        items: Sequence[_T],
        breach: BreachError,
        play: Callable[[Sequence[_T]], object],
        cost: Callable[[_T], float],
    ) -> None:
        self.items, self.breach, self.play, self._cost = list(items), breach, play, cost
        self._budget = _BUDGET + 3 * sum(map(cost, items))
        self._until = thread_time() + _SECONDS

    def adopt(self, items: list[_T]) -> bool:
        """Keep these if they show the same fault. At the end it raises `UnprovokedError`."""
        self._budget -= _INSTANCE_COST + sum(map(self._cost, items))
        if self._budget < 0 or thread_time() > self._until:
            raise UnprovokedError
        try:
            self.play(items)
        except BreachError as breach:
            if _kind_of(breach) == _kind_of(self.breach):
                self.items, self.breach = items, breach
                return True
        return False

    def drop(self, groups: list[list[_T]]) -> bool:
        """Leave out as many of these groups of items as can go. Returns whether any did."""
        before, size = len(self.items), max(len(groups) // 2, 1)
        while size:
            for end in range(len(groups), 0, -size):
                start = max(end - size, 0)
                gone = {id(item) for group in groups[start:end] for item in group}
                if self.adopt([item for item in self.items if id(item) not in gone]):
                    del groups[start:end]
            size //= 2
        return len(self.items) < before
