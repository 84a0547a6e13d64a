"""Cost that grows faster than the history.

Two histories are timed in turn, in the thread's own CPU time, and only the best of several samples
counts. So a busy machine slows both, and a ratio far from the bound decides.
"""

import sys
import time
from collections.abc import Callable

from haymow.conformance._checks._procedure import check
from haymow.conformance._contract import BreachError, UnprovokedError
from haymow.conformance._trial import CheckRun, Trial, TrialContext

_SHORT, _LONG = 500, 8000
_BOUND = 5  # Linear cost gives a ratio of 1, and quadratic one of 16.
_SAMPLES, _BATCH = 9, 10

# Windows counts a thread's time in steps of 16 ms.
_clock = time.perf_counter if sys.platform == "win32" else time.thread_time


def _pushing(run: CheckRun, trial: Trial, context: TrialContext, count: int = _BATCH) -> float:
    raws = run.samples.chat(len(context.accepted), len(context.accepted) + count)
    began = _clock()
    if trial.offer(context, *raws):
        raise UnprovokedError(f"It refused a message after {len(context.accepted):,}.")
    return (_clock() - began) / count


def _reading(run: CheckRun, trial: Trial, context: TrialContext) -> float:
    began = _clock()
    trial.read(context)
    return (_clock() - began) / len(context.accepted)


def _hold(
    run: CheckRun, measure: Callable[[CheckRun, Trial, TrialContext], float], trifle: float
) -> None:
    """Under `trifle` seconds a message, caches and the host's own work decide the ratio."""
    with run.trial() as small, run.trial() as large:
        short, long = small.new(), large.new()
        _pushing(run, small, short, _SHORT)
        for _ in range(_LONG // _SHORT):
            _pushing(run, large, long, _SHORT)
        cheap = dear = float("inf")
        for sample in range(_SAMPLES):
            cheap = min(cheap, measure(run, small, short))
            dear = min(dear, measure(run, large, long))
            # The first samples are cold, which would flatter the ratio.
            if dear < trifle or (sample > 1 and dear < _BOUND * cheap):
                return
    raise BreachError(
        f"It takes {cheap * 1e6:,.1f} microseconds a message in a history of {_SHORT}, and"
        f" {dear * 1e6:,.1f} in one of {_LONG:,}."
    )


@check(
    "cost.push",
    "SHOULD",
    f"A push costs under {_BOUND} times as much after {_LONG:,} messages as after {_SHORT}.",
    "Otherwise the time to restore a thread grows with the square of its length.",
)
def push(run: CheckRun) -> None:
    _hold(run, _pushing, 50e-6)


@check(
    "cost.read",
    "SHOULD",
    f"A read costs under {_BOUND} times as much for each of {_LONG:,} messages as of {_SHORT}.",
    "Otherwise every turn of a long conversation waits for it.",
)
def read(run: CheckRun) -> None:
    _hold(run, _reading, 5e-6)
