"""Leaks. A guest's memory cannot be measured, so they are made to show under a tight limit.

A component passes if it survives with a little more than it needs for one round. If it does not, it
gets more: a garbage collector levels off at some point, and a leak only lasts longer.
"""

from collections.abc import Callable, Iterator

from _haymow_wire import WitValue
from haymow._terminal import size_text
from haymow.conformance._checks._procedure import check
from haymow.conformance._contract import BreachError, CrashError, UnprovokedError
from haymow.conformance._trial import CheckRun, Trial, TrialContext
from haymow.host import Limits, MemoryBudget, Program

_MIB = 1 << 20
_HEADROOMS = (2 * _MIB, 8 * _MIB, 32 * _MIB, 128 * _MIB)
_BULK = 16 << 10

# Yields after each round, for ever.
Work = Callable[[CheckRun, Trial], Iterator[None]]


def _filled(trial: Trial, script: list[WitValue]) -> TrialContext:
    context = trial.new()
    trial.offer(context, *script)
    if not context.accepted:
        raise UnprovokedError("It accepted no message.")
    return context


def _reading(run: CheckRun, trial: Trial) -> Iterator[None]:
    context = _filled(trial, [*run.samples.conversation(), run.samples.bulky(_BULK)])
    while True:
        trial.read(context)
        yield


def _dropping(run: CheckRun, trial: Trial) -> Iterator[None]:
    script = [*run.samples.conversation(), run.samples.bulky(_BULK)]
    while True:
        trial.drop(_filled(trial, script))
        yield


@check(
    "memory.reads",
    "SHOULD",
    "Reads leak no memory.",
    "The history is read on every turn, so a leaked copy of it soon uses up any limit.",
)
def reads(run: CheckRun) -> str | None:
    return _seek_leak(run, _reading, 2000, "read")


@check(
    "memory.dropped",
    "SHOULD",
    "A dropped context's memory is used again.",
    "A host may keep one instance for many conversations.",
)
def dropped(run: CheckRun) -> str | None:
    return _seek_leak(run, _dropping, 500, "dropped context")


def _seek_leak(run: CheckRun, work: Work, rounds: int, noun: str) -> str | None:
    allowed, usual = run.limits.memory, Limits()
    # The guest gets only a share of a limit.
    assert isinstance(run.stage.program, Program)
    per_byte = usual.memory / MemoryBudget.of(usual, run.stage.program.memories, 1).each_memory
    need = _least_memory(run, work)
    deaths: list[tuple[int, int, CrashError]] = []
    for headroom in _HEADROOMS:
        limit = need + int(headroom * per_byte)
        if limit > allowed:
            break
        done, crash = _endure(run, work, limit, rounds)
        if crash is None:
            return f"It levels off within {size_text(headroom)} of growth." if deaths else None
        deaths.append((headroom, done, crash))
        # With four times the room, a leak lasts four times as long. Allow it double that.
        rounds = max(rounds, 8 * done)
    if len(deaths) < len(_HEADROOMS):
        needed = size_text(need + int(_HEADROOMS[-1] * per_byte))
        raise UnprovokedError(f"Telling a leak from garbage takes a memory limit of {needed}.")
    (_, fewest, _), (headroom, most, crash) = deaths[0], deaths[-1]
    if most <= fewest:
        raise crash  # More memory made no difference, so it is not for lack of that.
    raise BreachError(
        f"It grows by about {size_text(headroom // most)} with each {noun}: {most:,} of them used"
        f" up {size_text(headroom)}.",
        calls=crash.calls,
        stderr=crash.stderr,
    )


def _endure(run: CheckRun, work: Work, limit: int, rounds: int) -> tuple[int, CrashError | None]:
    """How many rounds it lasts, and what ends it."""
    done = 0
    try:
        with run.trial(memory=limit) as trial:
            for done, _ in enumerate(work(run, trial), 1):
                if done == rounds:
                    break
    except CrashError as crash:
        return done, crash
    return done, None


def _least_memory(run: CheckRun, work: Work) -> int:
    """The lowest limit, to within 2 MiB, under which it gets through one round."""
    low, high = 0, run.limits.memory
    if crash := _endure(run, work, high, 1)[1]:
        raise crash
    while high - low > 2 * _MIB:
        middle = (low + high) // 2
        try:
            fits = not _endure(run, work, middle, 1)[1]
        except (UnprovokedError, BreachError):  # It may refuse for lack of memory.
            fits = False
        low, high = (low, middle) if fits else (middle, high)
    return high
