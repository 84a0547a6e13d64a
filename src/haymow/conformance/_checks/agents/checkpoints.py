"""A checkpoint is only a cache, so no view may depend on whether one was taken or restored."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, pairwise

from haymow.conformance._checks._procedure import check
from haymow.conformance._checks.agents.questions import (
    far_enough_to_ask,
    with_a_model,
    with_answers,
)
from haymow.conformance._checks.agents.replays import difference, far_enough_to_act
from haymow.conformance._contract import BreachError, SkippedError, UnprovokedError
from haymow.conformance._conversations import Batch, Kind, View, converse, require
from haymow.conformance._notation import counted
from haymow.conformance._trial import CheckRun
from haymow.host import NoCheckpointError, Stage

# The last messages each get one, so that some fall between a call and its result.
_SPREAD, _SINGLE_MESSAGES, _OPEN_QUESTIONS = 6, 6, 2


@dataclass
class _Walk:
    views: list[View] = field(default_factory=list)
    restored: int = 0
    obstacle: str = ""  # Why a checkpoint was not given, or not taken back.


def _why_none(stage: Stage) -> str:
    lacking = next(it for it in stage.stack if not _offers(it))
    if not lacking.is_sandboxed:
        return "It needs the sandbox."
    if lacking.grants.mounts:
        return "No checkpoint is taken of a component with a mount."
    if lacking is stage:
        return "It offers no checkpoints."
    return f"{lacking.name}, behind it, offers no checkpoints. Try window there."


def _offers(stage: Stage) -> bool:
    return getattr(stage.program, "has_checkpoints", False) and not stage.grants.mounts


def _pieces(batches: Sequence[Batch]) -> list[list[Batch]]:
    """What is pushed between two checkpoints. A thread may take one in the middle of a batch."""
    singles = [
        replace(batch, messages=(it,), origins=()) for batch in batches for it in batch.messages
    ]
    end = len(singles)
    answers = [at for at, batch in enumerate(singles) if batch.kind is Kind.MODEL_HELP]
    cuts = {1, *answers[:_OPEN_QUESTIONS], *range(max(end - _SINGLE_MESSAGES, 0), end + 1)}
    cuts.update(end * share // _SPREAD for share in range(_SPREAD))
    return [singles[start:stop] for start, stop in pairwise(sorted(cuts))]


def _walk(
    run: CheckRun, pieces: list[list[Batch]], *, saves: bool = False, restores: bool = False
) -> _Walk:
    """Read after each piece. With `restores`, each read is of a new instance.

    Every second of those gives a checkpoint too, so that one walk shows harm from either deed.
    """
    walk = _Walk()
    with ExitStack() as instances:
        dialogue = instances.enter_context(converse(run))
        for piece in pieces:
            dialogue.push(piece)
            try:
                saved = dialogue.save() if saves else b""
                if restores:
                    restored = instances.enter_context(converse(run))
                    restored.restore(saved)
                    dialogue.close()
                    dialogue, walk.restored = restored, walk.restored + 1
                    if walk.restored % 2:
                        dialogue.save()
            except NoCheckpointError as error:
                walk.obstacle = str(error).rstrip(".")
            walk.views.append(dialogue.read())
    return walk


def _compare(run: CheckRun, batches: Sequence[Batch]) -> _Walk:
    pieces = _pieces(batches)
    plain, walk = _walk(run, pieces), _walk(run, pieces, saves=True, restores=True)
    if _raws(walk) == _raws(plain):
        return walk
    if _raws(_walk(run, pieces)) != _raws(plain):
        raise SkippedError("Its views differ even with no checkpoint: see view.replay.")
    for deed, other in (("taken", _walk(run, pieces, saves=True)), ("restored", walk)):
        counts = accumulate(map(len, pieces))
        for count, expected, actual in zip(counts, plain.views, other.views, strict=True):
            problem = (
                f"The view is another if checkpoints are {deed} on the way: by message {count:,}."
            )
            if breach := difference(problem, expected, actual):
                raise breach
    return walk


def _raws(walk: _Walk) -> list[object]:
    return [view.raws for view in walk.views]


def _compare_with_answers(run: CheckRun, batches: Sequence[Batch]) -> int:
    """How many were restored, of a component that asks questions."""
    try:
        pushed = with_answers(run, batches)
    except BreachError:
        return 0  # That is for questions.end to report.
    has_asked = any(batch.kind is Kind.MODEL_HELP for batch in pushed)
    return _compare(run, pushed).restored if has_asked else 0


@check(
    "checkpoints.view",
    "MUST",
    "agents",
    "Taking a checkpoint changes no view, and a restored one gives the same views from then on.",
    "A thread is reopened from its latest checkpoint, and nothing compares that with a replay.",
)
def same_view(run: CheckRun) -> str:
    if not run.stage.has_checkpoints:
        raise SkippedError(_why_none(run.stage))
    walk = require(run, far_enough_to_act(run), partial(_compare, run))
    if not walk.restored:
        raise UnprovokedError(f"No checkpoint was restored, because {walk.obstacle}.")
    told = with_a_model(run)
    more = require(told, far_enough_to_ask(run), partial(_compare_with_answers, told))
    remark = f"It was restored {counted(walk.restored + more, 'time')}."
    return remark + f" At other times {walk.obstacle}." * bool(walk.obstacle)
