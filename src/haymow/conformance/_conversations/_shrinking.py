"""Finds the shortest conversation that shows a failure."""

from collections.abc import Callable, Sequence
from itertools import groupby
from time import thread_time
from typing import TypeVar

from haymow.conformance._contract import BreachError, HangError, SkippedError, UnprovokedError
from haymow.conformance._conversations._batches import Batch, Kind
from haymow.conformance._notation import counted, show_message
from haymow.conformance._reduction import kind_of
from haymow.conformance._trial import CheckRun

_T = TypeVar("_T")
# Plays a conversation, and raises `BreachError` if it shows a fault.
Play = Callable[[Sequence[Batch]], object]

# Counted in messages, so that a busy machine prints the same example. The seconds are a last stop.
_BUDGET, _INSTANCE_COST, _CHARACTERS_TO_A_MESSAGE = 20_000, 10, 1000
_SECONDS = 10
_FIRST_LINES, _LAST_LINES = 6, 10


def require(run: CheckRun, batches: Sequence[Batch], play: Callable[[Sequence[Batch]], _T]) -> _T:
    """Play a conversation. If it fails, raise the failure of the shortest one that does."""
    try:
        return play(batches)
    except BreachError as breach:
        raise shortest(run, batches, breach, play) from None


def shortest(
    run: CheckRun, batches: Sequence[Batch], breach: BreachError, *plays: Play
) -> BreachError:
    """Shrink with the first of `plays` that shows the fault again.

    It leaves out whole turns and then whole rounds, so what is left is still a conversation.
    """
    search = _Search(list(batches), breach)
    if run.wants_example and not isinstance(breach, HangError):  # Each try would take a timeout.
        try:
            play = next((it for it in plays if search.adopt(search.batches, it)), None)
            while play and search.drop(_turns, play) | search.drop(_rounds_and_answer, play):
                pass
        except (UnprovokedError, SkippedError):
            search.breach.problem += " Shrinking was cut short, so fewer messages may show it."
    search.breach.calls, search.breach.script = transcript(search.batches), ()
    return search.breach


def _turns(batches: list[Batch]) -> list[list[Batch]]:
    turns = [list(turn) for _, turn in groupby(batches, lambda batch: batch.turn)]
    return turns[batches[0].kind is Kind.INSTRUCTIONS :]


def _rounds_and_answer(batches: list[Batch]) -> list[list[Batch]]:
    rounds = [[batch] for batch in batches if batch.kind is Kind.ROUND]
    return rounds + [[batches[-1]]] * (batches[-1].kind is Kind.ANSWER)


class _Search:
    def __init__(self, batches: list[Batch], breach: BreachError) -> None:
        self.batches, self.breach = batches, breach
        self._budget = _BUDGET + 3 * _cost(batches)
        self._until = thread_time() + _SECONDS

    def adopt(self, batches: list[Batch], play: Play) -> bool:
        if all(batch.kind is Kind.INSTRUCTIONS for batch in batches[-1:]):
            return False  # No model is called there.
        self._budget -= _cost(batches)
        if self._budget < 0 or thread_time() > self._until:
            raise UnprovokedError
        try:
            play(batches)
        except BreachError as breach:
            if kind_of(breach) == kind_of(self.breach):
                self.batches, self.breach = batches, breach
                return True
        return False

    def drop(self, split: Callable[[list[Batch]], list[list[Batch]]], play: Play) -> bool:
        before, groups = len(self.batches), split(self.batches)
        size = max(len(groups) // 2, 1)
        while size:
            end = len(groups)
            while end > 0:
                start = max(end - size, 0)
                gone = {batch for group in groups[start:end] for batch in group}
                if self.adopt([batch for batch in self.batches if batch not in gone], play):
                    del groups[start:end]
                end = start
            size //= 2
        return len(self.batches) < before


def _cost(batches: list[Batch]) -> int:
    size = sum([batch.size for batch in batches]) // _CHARACTERS_TO_A_MESSAGE
    return _INSTANCE_COST + size + sum([len(batch.messages) for batch in batches])


def transcript(batches: Sequence[Batch]) -> list[str]:
    messages = [message for batch in batches for message in batch.messages]
    left_out = len(messages) - _FIRST_LINES - _LAST_LINES
    if left_out > 1:
        del messages[_FIRST_LINES:-_LAST_LINES]
    lines = [f"a.push({show_message(message)})" for message in messages]
    if left_out > 1:
        lines.insert(_FIRST_LINES, f"... {counted(left_out, 'more message')}")
    return ["a = context()", *lines, "a.messages()"]
