"""The same journal always gives the same view."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise

from haymow.conformance._checks._procedure import check
from haymow.conformance._checks.agents._rules import completed
from haymow.conformance._contract import BreachError
from haymow.conformance._conversations import (
    Batch,
    Dialogue,
    Kind,
    RefusalError,
    View,
    Writer,
    converse,
    moved,
    require,
)
from haymow.conformance._trial import CheckRun
from haymow.host import MovedClock

_LEAST_BATCHES = 60
_START_NS = 1_600_000_000 * 10**9
_PAUSE = 35_000_000  # seconds: over a year, and the hour and the weekday change too
# The last messages are each a piece, so that some end between a call and its result.
_SPREAD, _SINGLE_MESSAGES, _OPEN_QUESTIONS = 6, 6, 2

# What a host does after a piece. It returns the context to go on with, and can start a new one.
Deed = Callable[[Dialogue, Callable[[], Dialogue]], Dialogue]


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


def pieces_of(batches: Sequence[Batch]) -> list[list[Batch]]:
    """Split a conversation where it is to be read, or a checkpoint taken."""
    singles = [
        replace(batch, messages=(it,), origins=()) for batch in batches for it in batch.messages
    ]
    end = len(singles)
    answers = [at for at, batch in enumerate(singles) if batch.kind is Kind.MODEL_HELP]
    cuts = {1, *answers[:_OPEN_QUESTIONS], *range(max(end - _SINGLE_MESSAGES, 0), end + 1)}
    cuts.update(end * share // _SPREAD for share in range(_SPREAD))
    return [singles[start:stop] for start, stop in pairwise(sorted(cuts))]


def walk(
    run: CheckRun, pieces: list[list[Batch]], deed: Deed | None = None, pause: int = 0
) -> list[View]:
    """Start an instance, and read it after each piece. `pause` is the seconds between them."""
    clock, views = MovedClock(_START_NS), []
    with moved(run.stage, clock), ExitStack() as instances:
        dialogue = instances.enter_context(converse(run))
        for piece in pieces:
            clock.advance(pause)
            dialogue.push(piece)
            if deed:
                dialogue = deed(dialogue, lambda: instances.enter_context(converse(run)))
            views.append(dialogue.read())
    return views


def _compare(run: CheckRun, batches: Sequence[Batch], replays: int) -> None:
    """One instance lives through the conversation. Others replay it, as after a restart."""
    pieces = pieces_of(batches)
    live = walk(run, [*pieces, []], pause=_PAUSE)
    for at in [len(pieces), len(pieces) // 4, max(len(pieces) - 3, 0)][:replays]:
        journal = [[batch for piece in pieces[: at + 1] for batch in piece]]
        [replayed] = walk(run, journal)
        if replayed.raws == live[at].raws:
            continue
        if walk(run, journal)[0].raws != replayed.raws:
            cause = "Does it use random numbers?"
        elif walk(run, [*pieces, []])[at].raws != replayed.raws:
            cause = "Reading the view changes later views."
        else:
            cause = "The view depends on the date, or on the time that passes."
        problem = f"A new instance that was given the same pushes had another view. {cause}"
        raise difference(problem, live[at], replayed) or BreachError(problem)


def _share_an_instance(run: CheckRun, batches: Sequence[Batch]) -> None:
    """The `contexts` checks end too soon to see state that is kept only once a policy acts."""
    opening = batches[:_LEAST_BATCHES]
    with moved(run.stage, MovedClock(_START_NS)), run.trial() as trial:
        before, _, after = [Dialogue(run, trial).play(it) for it in (opening, batches, opening)]
    problem = (
        "Once one context had these pushes, a new one in its instance showed another view of the"
        " first of them. Is some state in a global, or on the class?"
    )
    if breach := difference(problem, before, after):
        raise breach


@check(
    "view.replay",
    "MUST",
    "The same pushes give the same view, whenever and however often it is read.",
    "A thread is restored by replaying it in a moment, perhaps next week.",
)
def replay(run: CheckRun) -> None:
    for log, batches in {"": far_enough_to_act(run), **completed(run).logs}.items():
        if batches:
            require(run, batches, partial(_compare, run, replays=3), log)
    secrets = [[Writer(run.seed).request(it)] for it in run.claims.never_contains]
    for batches in (*completed(run).featured, *secrets):
        with suppress(RefusalError):
            require(run, batches, partial(_compare, run, replays=1))
    require(run, far_enough_to_act(run), partial(_share_an_instance, run))
