"""Tool calls and their results."""

import re
from collections import deque
from collections.abc import Iterator

from _haymow_wire import WitValue
from haymow.conformance._checks._procedure import check
from haymow.conformance._contract import BreachError, Profile, UnprovokedError
from haymow.conformance._notation import show
from haymow.conformance._samples import Samples, prose
from haymow.conformance._trial import CheckRun
from haymow.host import strings_in

_ROUNDS = 97
_TAG = re.compile(r"plot-\d+-\d\d")


@check(
    "tools.pairs",
    "SHOULD",
    "agents",
    "When it drops messages, a tool call and its result go together.",
    "Providers refuse a request that has one without the other.",
)
def pairs(run: CheckRun) -> None:
    samples, has_dropped = run.samples, False
    with run.trial() as trial:
        context = trial.new()
        trial.offer(context, samples.conversation()[0])
        for round_ in range(_ROUNDS):
            for step in _steps(samples, round_):
                if trial.offer(context, *step):
                    return _conclude(run, has_dropped)  # The script's own pairs may be broken.
                # Until it drops something, each read only costs more than the last.
                if has_dropped or round_ < 6 or round_ % 8 == 0:
                    view = trial.read(context)
                    has_dropped |= len(view) < len(context.accepted)
                    _require_pairs(run, view)
    return _conclude(run, has_dropped)


def _steps(samples: Samples, round_: int) -> Iterator[list[WitValue]]:
    """What an agent pushes before each call of the model.

    Rounds differ in length and size, so that the edge of any window falls at every point.
    """
    answer = [samples.answer(f"Answer {round_}")] if round_ else []
    yield [*answer, samples.user(f"Question {round_}")]
    for step in range(1 + round_ % 3):
        tags = [f"plot-{round_}-{step}{n}" for n in range(1 + ((round_ + step) % 5 == 4))]
        thought = [samples.message("assistant", samples.text("Let me look."))] * (round_ % 4 == 1)
        results = [samples.result(tag, prose(round_ * (step * 40 + 7))) for tag in tags]
        yield [*thought, samples.call(*tags), *results]


def _conclude(run: CheckRun, has_dropped: bool) -> None:
    if not has_dropped and run.profile is not Profile.LOSSLESS:
        raise UnprovokedError(
            "It dropped no message. If it has a budget, test it with a small one."
        )


def _require_pairs(run: CheckRun, view: list[WitValue]) -> None:
    def breach(index: int, problem: str) -> BreachError:
        near = range(max(index - 1, 0), min(index + 2, len(view)))
        lines = [f"{' +'[n == index]} [{n}] {show(run.samples.type, view[n])}" for n in near]
        return BreachError(f"Message [{index}] of the view has {problem}.", lines)

    waiting: deque[tuple[int, str | None]] = deque()
    for index, message in enumerate(view):
        for case, payload in message[1]:
            if case == "tool-input":
                waiting.append((index, _tag_of(payload)))
            elif case == "tool-output":
                if not waiting:
                    raise breach(index, "a result without its call")
                (call, called), answered = waiting.popleft(), _tag_of(payload)
                if called and answered and called != answered:  # Rewriting may remove the tags.
                    raise breach(call, "a call that is followed by another's result")
    if waiting:
        raise breach(waiting[0][0], "a call without its result")


def _tag_of(payload: WitValue) -> str | None:
    return next((found[0] for text in strings_in(payload) if (found := _TAG.match(text))), None)
