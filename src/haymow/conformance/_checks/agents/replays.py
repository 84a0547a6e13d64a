"""A view is a function of the pushes, once a policy has begun to act too."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from haymow.conformance._checks._procedure import check
from haymow.conformance._checks.agents._rules import completed
from haymow.conformance._contract import BreachError, SkippedError
from haymow.conformance._conversations import Batch, View, converse, moved, require
from haymow.conformance._trial import CheckRun
from haymow.host import MovedClock

_LEAST_BATCHES, _READS = 100, 12
_START_NS = 1_600_000_000 * 10**9
_PAUSE = 35_000_000  # seconds: over a year, and the hour and the weekday change too
_SINGLE_BATCHES = (
    10  # The last ones each get a pause, so that one falls before every kind of batch.
)


@dataclass(frozen=True)
class _Baseline:
    """The views with the clock standing still, which both checks compare others with."""

    batches: Sequence[Batch]
    views: list[View]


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


def _with_pauses(run: CheckRun, batches: Sequence[Batch], pause: int) -> list[View]:
    clock, views = MovedClock(_START_NS), []
    most, last = batches[:-_SINGLE_BATCHES], batches[-_SINGLE_BATCHES:]
    stride = len(most) // _READS + 1
    pieces = [most[start : start + stride] for start in range(0, len(most) or 1, stride)]
    pieces += [*([batch] for batch in last), []]
    with moved(run.stage, clock), converse(run) as dialogue:
        for piece in pieces:
            clock.advance(pause)
            dialogue.push(piece)
            views.append(dialogue.read())
    return views


def _at_once(run: CheckRun, batches: Sequence[Batch]) -> list[View]:
    baseline: _Baseline | None = run.shared.get(_Baseline)
    if baseline and baseline.batches == batches:
        return baseline.views
    views = _with_pauses(run, batches, 0)
    run.shared.setdefault(_Baseline, _Baseline(batches, views))
    return views


def _compare_times(run: CheckRun, batches: Sequence[Batch]) -> None:
    problem = "The view is another when a year passes before each push, and before the last read."
    at_once, slowly = _at_once(run, batches), _with_pauses(run, batches, _PAUSE)
    for index, (expected, actual) in enumerate(zip(at_once, slowly, strict=True)):
        if breach := difference(problem, expected, actual):
            if _with_pauses(run, batches, 0)[index].raws != expected.raws:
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
    require(run, far_enough_to_act(run), partial(_compare_times, run))


def _compare_replay(run: CheckRun, batches: Sequence[Batch]) -> None:
    live = _at_once(run, batches)[-1]
    with moved(run.stage, MovedClock(_START_NS)), converse(run) as dialogue:
        replayed = dialogue.play(batches)
    problem = "A fresh instance that was given the same pushes, and read once, had another view."
    if breach := difference(problem, live, replayed):
        raise breach


@check(
    "view.replay",
    "SHOULD",
    "agents",
    "Once it has begun to evict, the same pushes give the same view, however often it is read.",
    "A thread is restored by replay. Use no random numbers, and change nothing on a read.",
)
def replay(run: CheckRun) -> None:
    require(run, far_enough_to_act(run), partial(_compare_replay, run))
