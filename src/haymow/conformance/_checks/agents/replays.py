"""A view is a function of the pushes, once a policy has begun to act too."""

from collections.abc import Sequence
from functools import partial

from haymow.conformance._checks._procedure import check
from haymow.conformance._checks.agents._rules import completed
from haymow.conformance._contract import BreachError, SkippedError
from haymow.conformance._conversations import Step, View, converse, moved, require
from haymow.conformance._trial import CheckRun
from haymow.host import MovedClock

_LEAST_STEPS, _READS = 100, 12
_START_NS = 1_750_000_000 * 10**9
# A second to a year and more, so that the hour, the weekday and the date all change.
_PAUSES = (1, 61, 3_700, 90_000, 700_000, 35_000_000)


def _far_enough_to_act(run: CheckRun) -> list[Step]:
    survey = completed(run)
    return survey.steps[: (survey.acts_within or 0) + _LEAST_STEPS]


def _difference(problem: str, expected: View, actual: View) -> BreachError | None:
    if actual.raws == expected.raws:
        return None
    pairs = zip(expected.raws, actual.raws, strict=False)
    at = next((at for at, (a, b) in enumerate(pairs) if a != b), len(actual.raws))
    breach = actual.wrong(problem, at)
    if at < len(expected.shown):
        breach.diff.insert(0, f"- [{at}] {expected.shown[at]}")
    return breach


def _with_pauses(run: CheckRun, steps: Sequence[Step], pauses: Sequence[int]) -> View:
    clock, stride = MovedClock(_START_NS), -(-len(steps) // len(pauses))
    with moved(run.stage, clock), converse(run) as dialogue:
        for index, pause in enumerate(pauses):
            dialogue.push(steps[index * stride : (index + 1) * stride])
            clock.advance(pause)
        return dialogue.read()


def _compare_times(run: CheckRun, steps: Sequence[Step]) -> None:
    at_once = partial(_with_pauses, run, steps, [0])
    problem = "The view is another when a year passes, between the pushes and before the read."
    if breach := _difference(problem, first := at_once(), _with_pauses(run, steps, _PAUSES)):
        if at_once().raws != first.raws:
            raise SkippedError("Its views differ even when the clock stands: see view.replay.")
        raise breach


@check(
    "view.clock",
    "MUST",
    "agents",
    "The view does not depend on the date, or on how much time passes.",
    "A thread is resumed next week, by replaying it in a moment. Push the time in a message.",
)
def clock(run: CheckRun) -> None:
    require(run, _far_enough_to_act(run), partial(_compare_times, run))


def _compare_replay(run: CheckRun, steps: Sequence[Step]) -> None:
    with converse(run) as dialogue:
        live = dialogue.play(steps, _READS)
    with converse(run) as dialogue:
        replayed = dialogue.play(steps)
    problem = "A fresh instance that was given the same pushes, and read once, had another view."
    if breach := _difference(problem, live, replayed):
        raise breach


@check(
    "view.replay",
    "SHOULD",
    "agents",
    "Once it has begun to evict, the same pushes give the same view, however often it is read.",
    "A thread is restored by replay. Use no random numbers, and change nothing on a read.",
)
def replay(run: CheckRun) -> None:
    require(run, _far_enough_to_act(run), partial(_compare_replay, run))
