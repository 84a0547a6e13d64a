"""The same journal always gives the same view."""

from collections.abc import Sequence
from functools import partial

from haymow.conformance._checks._procedure import check
from haymow.conformance._checks.agents._rules import completed
from haymow.conformance._contract import BreachError
from haymow.conformance._conversations import Batch, View, converse, found_in, moved, require
from haymow.conformance._trial import CheckRun
from haymow.host import MovedClock

_LEAST_BATCHES, _READS = 60, 12
_START_NS = 1_600_000_000 * 10**9
_PAUSE = 35_000_000  # seconds: over a year, and the hour and the weekday change too
_SINGLE_BATCHES = 10  # The last ones are each read, so that a read follows every kind of batch.


def far_enough_to_act(run: CheckRun) -> list[Batch]:
    survey = completed(run)
    return survey.batches[: survey.acts_within + _LEAST_BATCHES]


def difference(problem: str, expected: View, actual: View) -> BreachError | None:
    if actual.raws == expected.raws:
        return None
    pairs = zip(expected.raws, actual.raws, strict=False)
    at = next((at for at, (a, b) in enumerate(pairs) if a != b), len(actual.raws))
    breach = actual.wrong(problem, at)
    if at < len(expected.shown):
        breach.diff.insert(0, f"- [{at}] {expected.shown[at]}")
    return breach


def _views(run: CheckRun, batches: Sequence[Batch], ends: list[int], pause: int) -> list[View]:
    """Start an instance, and read it after each of these numbers of batches."""
    clock, views = MovedClock(_START_NS), []
    with moved(run.stage, clock), converse(run) as dialogue:
        for start, end in zip([0, *ends], ends, strict=False):
            clock.advance(pause)
            dialogue.push(batches[start:end])
            views.append(dialogue.read())
    return views


def _compare(run: CheckRun, batches: Sequence[Batch]) -> None:
    """One instance lives through the conversation. Others replay it, as after a restart."""
    length = len(batches)
    single = range(max(length - _SINGLE_BATCHES, 1), length + 1)
    ends = sorted([*{*range(1, length, length // _READS + 1), *single}, length])
    live = _views(run, batches, ends, _PAUSE)
    for at in sorted({len(ends) // 4, max(len(ends) - 4, 0), len(ends) - 1}):
        [replayed] = _views(run, batches, [ends[at]], 0)
        if replayed.raws == live[at].raws:
            continue
        if _views(run, batches, [ends[at]], 0)[0].raws != replayed.raws:
            cause = "Does it use random numbers?"
        elif _views(run, batches, ends, 0)[at].raws != replayed.raws:
            cause = "Reading the view changes later views."
        else:
            cause = "The view depends on the date, or on the time that passes."
        problem = f"A new instance that was given the same pushes had another view. {cause}"
        raise difference(problem, live[at], replayed) or BreachError(problem)


@check(
    "view.replay",
    "MUST",
    "agents",
    "The same pushes give the same view, in any instance, at any time, however often it is read.",
    "A thread is restored by replaying it in a moment, perhaps next week.",
)
def replay(run: CheckRun) -> None:
    for log, batches in {"": far_enough_to_act(run), **completed(run).logs}.items():
        try:
            if batches:
                require(run, batches, partial(_compare, run))
        except BreachError as breach:
            raise found_in(log, breach) from None
