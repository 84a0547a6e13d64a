"""Cost that grows faster than the history.

Two histories are timed in turn, in the thread's own CPU time, and only the best of several samples
counts. So a busy machine slows both, and a ratio far from the bound decides.
"""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from haymow.conformance._checks._procedure import check
from haymow.conformance._contract import BreachError, UnprovokedError
from haymow.conformance._conversations import Survey
from haymow.conformance._trial import CheckRun, Trial, TrialContext

_SHORT, _LONGER = 500, (4000, 8000)
_BOUND = 5  # Linear cost gives a ratio of 1. Quadratic gives 8 and 16.
_SAMPLES = 9
_BATCH = 10

# Windows counts a thread's time in steps of 16 ms.
_clock = time.perf_counter if sys.platform == "win32" else time.thread_time

# The seconds for one message.
Measure = Callable[[CheckRun, Trial, TrialContext], float]


def _pushing(run: CheckRun, trial: Trial, context: TrialContext) -> float:
    start = len(context.accepted)
    raws = run.samples.chat(start, start + _BATCH)
    began = _clock()
    refusal = trial.offer(context, *raws)
    if refusal:
        raise _full(context)
    return (_clock() - began) / _BATCH


def _reading(run: CheckRun, trial: Trial, context: TrialContext) -> float:
    began = _clock()
    trial.read(context)
    return (_clock() - began) / len(context.accepted)


class _Cost(NamedTuple):
    """One below `trifle` passes whatever the ratio: caches and the host's own work decide it."""

    measure: Measure
    trifle: float
    what: str


_COSTS = {
    "cost.push": _Cost(_pushing, 50e-6, "A push takes"),
    "cost.read": _Cost(_reading, 5e-6, "For each message, a read takes"),
}


@check(
    "cost.push",
    "SHOULD",
    "agents",
    f"A push costs about the same after {_LONGER[-1]:,} messages as after {_SHORT}.",
    "Otherwise the time to restore a thread grows with the square of its length.",
)
def push(run: CheckRun) -> None:
    _hold(run, "cost.push")


@check(
    "cost.read",
    "SHOULD",
    "agents",
    f"A read costs about the same for each of {_LONGER[-1]:,} messages as for each of {_SHORT}.",
    "Otherwise every turn of a long conversation waits for it.",
)
def read(run: CheckRun) -> None:
    _hold(run, "cost.read")


def _hold(run: CheckRun, id: str) -> None:
    """Filling the histories is most of the work, so where both checks are run they share it."""
    if _Cost not in run.shared and all(it in run.planned for it in _COSTS):
        run.shared[_Cost] = {}
        # A crash or a hang is the fault of only one, which then finds it by itself.
        with suppress(BreachError, UnprovokedError):
            run.shared[_Cost] = _compare(run, list(_COSTS))
        run.renew_deadline()
    if problem := (run.shared.get(_Cost) or _compare(run, [id]))[id]:
        raise BreachError(problem)


def _compare(run: CheckRun, ids: list[str]) -> dict[str, str | None]:
    problems: dict[str, str | None] = dict.fromkeys(ids)
    with run.trial() as small, run.trial() as large:
        short, long = small.new(), large.new()
        _fill(run, small, short, _SHORT)
        if _kept_pace(run, ids, small, short):
            return problems
        for length in _LONGER:
            if all(problems.values()):
                break
            _fill(run, large, long, length)
            for id in (id for id in ids if not problems[id]):
                measure, trifle, what = _COSTS[id]
                cheap, dear = float("inf"), float("inf")
                for sample in range(_SAMPLES):
                    cheap = min(cheap, measure(run, small, short))
                    dear = min(dear, measure(run, large, long))
                    # The first samples are cold, which would flatter the ratio.
                    if dear < trifle or (sample > 1 and dear < _BOUND * cheap):
                        break
                else:
                    problems[id] = (
                        f"{what} {cheap * 1e6:,.1f} microseconds in a history of {_SHORT}, and"
                        f" {dear * 1e6:,.1f} in one of {length:,}."
                    )
    return problems


def _kept_pace(run: CheckRun, ids: list[str], small: Trial, short: TrialContext) -> bool:
    """Whether the agents' long conversation has shown it, which saves filling another history.

    That was timed once and earlier, so it has to be well within the bound, and never fails a check.
    """
    survey: Survey | None = run.shared.get(Survey)
    if not survey or not (pace := survey.pace) or pace.length < _LONGER[-1]:
        return False
    for id in ids:
        measure, trifle, _ = _COSTS[id]
        dear = pace.push if measure is _pushing else pace.read
        cheap = min(measure(run, small, short) for _ in range(_SAMPLES))
        if dear >= max(trifle, _BOUND * cheap) / 2:
            return False
    return True


def _fill(run: CheckRun, trial: Trial, context: TrialContext, length: int) -> None:
    for start in range(len(context.accepted), length, _SHORT):
        if trial.offer(context, *run.samples.chat(start, min(start + _SHORT, length))):
            raise _full(context)


def _full(context: TrialContext) -> UnprovokedError:
    return UnprovokedError(f"It refused a message after {len(context.accepted):,}.")
