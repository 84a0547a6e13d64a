"""A checkpoint is only a cache, so no view may depend on whether one was taken or restored."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate

from haymow.conformance._checks._procedure import check
from haymow.conformance._checks.agents.questions import with_a_model, with_answers
from haymow.conformance._checks.agents.replays import difference, far_enough_to_act, pieces_of, walk
from haymow.conformance._contract import SkippedError, UnprovokedError
from haymow.conformance._conversations import Batch, Dialogue, require
from haymow.conformance._notation import counted
from haymow.conformance._trial import CheckRun
from haymow.host import NoCheckpointError, Stage


class _Host:
    """Takes a checkpoint after each piece. If it `restores`, it goes on in a new instance."""

    def __init__(self, *, restores: bool) -> None:
        self._restores, self.restored = restores, 0
        self.obstacle = ""  # Why a checkpoint was not given, or not taken back.

    def __call__(self, dialogue: Dialogue, start: Callable[[], Dialogue]) -> Dialogue:
        try:
            saved = dialogue.trial.instance.save()
            if self._restores:
                (successor := start()).trial.instance.restore(saved)
                dialogue.trial.instance.close()
                dialogue, self.restored = successor, self.restored + 1
                if self.restored % 2:  # So one walk shows harm from either deed.
                    dialogue.trial.instance.save()
        except NoCheckpointError as error:
            self.obstacle = str(error).rstrip(".")
        return dialogue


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


def _compare(run: CheckRun, batches: Sequence[Batch]) -> _Host:
    pieces, host = pieces_of(batches), _Host(restores=True)
    plain, restored = walk(run, pieces), walk(run, pieces, host)
    if [it.raws for it in restored] == [it.raws for it in plain]:
        return host
    if [it.raws for it in walk(run, pieces)] != [it.raws for it in plain]:
        raise SkippedError("Its views differ even with no checkpoint: see view.replay.")
    for deed, views in ("taken", walk(run, pieces, _Host(restores=False))), ("restored", restored):
        for count, expected, actual in zip(accumulate(map(len, pieces)), plain, views, strict=True):
            problem = f"The view is another if checkpoints are {deed}: by message {count:,}."
            if breach := difference(problem, expected, actual):
                raise breach
    return host


@check(
    "checkpoints.view",
    "MUST",
    "Taking or restoring a checkpoint changes no view.",
    "A thread is reopened from its latest checkpoint, and nothing compares that with a replay.",
)
def same_view(run: CheckRun) -> str:
    if not run.stage.has_checkpoints:
        raise SkippedError(_why_none(run.stage))
    host = require(run, far_enough_to_act(run), partial(_compare, run))
    if not host.restored:
        raise UnprovokedError(f"No checkpoint was restored, because {host.obstacle}.")
    if pushed := with_answers(run):
        told = with_a_model(run)
        host.restored += require(told, pushed, partial(_compare, told)).restored
    remark = f"It was restored {counted(host.restored, 'time')}."
    return remark + f" At other times {host.obstacle}." * bool(host.obstacle)
