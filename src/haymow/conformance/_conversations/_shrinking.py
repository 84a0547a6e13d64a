"""Finds the shortest conversation that shows a failure."""

from collections.abc import Callable, Sequence
from itertools import groupby
from time import thread_time
from typing import TypeVar

from haymow.conformance._contract import BreachError, HangError, SkippedError, UnprovokedError
from haymow.conformance._conversations._steps import Kind, Step
from haymow.conformance._notation import counted, show_message
from haymow.conformance._reduction import kind_of
from haymow.conformance._trial import CheckRun

_T = TypeVar("_T")
# Plays a conversation, and raises `BreachError` if it shows a fault.
Play = Callable[[Sequence[Step]], object]

# Counted in messages, so that a busy machine prints the same example. The seconds are a last stop.
_BUDGET, _INSTANCE_COST, _CHARACTERS_TO_A_MESSAGE = 20_000, 10, 1000
_SECONDS = 10
_FIRST_LINES, _LAST_LINES = 6, 10


def require(run: CheckRun, steps: Sequence[Step], play: Callable[[Sequence[Step]], _T]) -> _T:
    """Play a conversation. If it fails, raise the failure of the shortest one that does."""
    try:
        return play(steps)
    except BreachError as breach:
        raise shortest(run, steps, breach, play) from None


def shortest(
    run: CheckRun, steps: Sequence[Step], breach: BreachError, *plays: Play
) -> BreachError:
    """Shrink with the first of `plays` that shows the fault again.

    It leaves out whole turns and then whole rounds, so what is left is still a conversation.
    """
    search = _Search(list(steps), breach)
    if run.wants_example and not isinstance(breach, HangError):  # Each try would take a timeout.
        try:
            play = next((it for it in plays if search.adopt(search.steps, it)), None)
            while play and search.drop(_turns, play) | search.drop(_rounds_and_answer, play):
                pass
        except (UnprovokedError, SkippedError):
            search.breach.problem += " Shrinking was cut short, so fewer messages may show it."
    search.breach.calls, search.breach.script = _transcript(search.steps), ()
    return search.breach


def _turns(steps: list[Step]) -> list[list[Step]]:
    turns = [list(turn) for _, turn in groupby(steps, lambda step: step.turn)]
    return turns[steps[0].kind is Kind.INSTRUCTIONS :]


def _rounds_and_answer(steps: list[Step]) -> list[list[Step]]:
    rounds = [[step] for step in steps if step.kind is Kind.ROUND]
    return rounds + [[steps[-1]]] * (steps[-1].kind is Kind.ANSWER)


class _Search:
    def __init__(self, steps: list[Step], breach: BreachError) -> None:
        self.steps, self.breach = steps, breach
        self._budget = _BUDGET + 3 * _cost(steps)
        self._until = thread_time() + _SECONDS

    def adopt(self, steps: list[Step], play: Play) -> bool:
        if all(step.kind is Kind.INSTRUCTIONS for step in steps[-1:]):
            return False  # No model is called there.
        self._budget -= _cost(steps)
        if self._budget < 0 or thread_time() > self._until:
            raise UnprovokedError
        try:
            play(steps)
        except BreachError as breach:
            if kind_of(breach) == kind_of(self.breach):
                self.steps, self.breach = steps, breach
                return True
        return False

    def drop(self, split: Callable[[list[Step]], list[list[Step]]], play: Play) -> bool:
        before, groups = len(self.steps), split(self.steps)
        size = max(len(groups) // 2, 1)
        while size:
            end = len(groups)
            while end > 0:
                start = max(end - size, 0)
                gone = {step for group in groups[start:end] for step in group}
                if self.adopt([step for step in self.steps if step not in gone], play):
                    del groups[start:end]
                end = start
            size //= 2
        return len(self.steps) < before


def _cost(steps: list[Step]) -> int:
    size = sum([step.size for step in steps]) // _CHARACTERS_TO_A_MESSAGE
    return _INSTANCE_COST + size + sum([len(step.messages) for step in steps])


def _transcript(steps: list[Step]) -> list[str]:
    messages = [message for step in steps for message in step.messages]
    left_out = len(messages) - _FIRST_LINES - _LAST_LINES
    if left_out > 1:
        del messages[_FIRST_LINES:-_LAST_LINES]
    lines = [f"a.push({show_message(message)})" for message in messages]
    if left_out > 1:
        lines.insert(_FIRST_LINES, f"... {counted(left_out, 'more message')}")
    return ["a = context()", *lines, "a.messages()"]
