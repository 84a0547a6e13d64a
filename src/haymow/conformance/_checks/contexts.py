"""Several contexts in one instance. haymow gives each its own, but Hayride's host does not."""

from haymow.conformance._checks._procedure import check
from haymow.conformance._contract import BreachError, UnprovokedError
from haymow.conformance._notation import diff
from haymow.conformance._trial import CheckRun, Trial, TrialContext
from haymow.host import strings_in


def _tag(context: TrialContext) -> str:
    return f"owner-{context.name}"


def _push_tagged(run: CheckRun, trial: Trial, context: TrialContext, count: int = 1) -> None:
    start = len(context.accepted)
    trial.offer(context, *run.samples.chat(start, start + count, _tag(context)))


def _verify_own(
    run: CheckRun, trial: Trial, context: TrialContext, others: list[TrialContext]
) -> None:
    """Tags show a leak even where the profile allows any view."""
    view = trial.read(context)
    for other in others:
        own = [raw for raw in view if not any(_tag(other) in text for text in strings_in(raw))]
        if other is not context and own != view:
            raise BreachError(
                f"The view of {context.name} has a message that was pushed into {other.name}.",
                diff(run.samples.type, own, view),
            )
    trial.hold_to_profile(context, view)


class _Unmoved:
    """The views of the contexts that the next calls must leave alone."""

    def __init__(self, run: CheckRun, trial: Trial, contexts: list[TrialContext]) -> None:
        self._message, self._trial = run.samples.type, trial
        self._views = {context: trial.read(context) for context in contexts}

    def after(self, action: str) -> None:
        for context, before in self._views.items():
            if (view := self._trial.read(context)) != before:
                changes = diff(self._message, before, view)
                raise BreachError(f"{action} changed the view of {context.name}.", changes)


@check(
    "contexts.interleaved",
    "MUST",
    "agents",
    "Contexts in one instance, used in turn, neither see nor change each other's messages.",
    "State in a global variable shows one user's conversation to another.",
)
def interleaved(run: CheckRun) -> None:
    with run.trial() as trial:
        contexts: list[TrialContext] = []
        for turn in range(30):
            if turn in (0, 1, 4):
                unmoved = _Unmoved(run, trial, contexts)
                contexts.append(trial.new())
                unmoved.after(f"Constructing {contexts[-1].name}")
            context = contexts[turn % len(contexts)]
            unmoved = _Unmoved(run, trial, [other for other in contexts if other is not context])
            _push_tagged(run, trial, context)
            unmoved.after(f"A push into {context.name}")
            _verify_own(run, trial, context, contexts)
    if not all(context.accepted for context in contexts):
        raise UnprovokedError("Not every context accepted a message.")


@check(
    "contexts.dropped",
    "MUST",
    "WIT",
    "A context can be dropped while others live on, and none that comes later inherits from it.",
    "A destructor that frees too much, or a reused handle, corrupts other conversations.",
)
def dropped(run: CheckRun) -> None:
    with run.trial() as trial:
        living = [trial.new(), trial.new()]
        made = living.copy()
        for turn in range(6):
            for context in living:
                _push_tagged(run, trial, context, 1 + 4 * turn)
            doomed = living.pop(turn % 2)
            unmoved = _Unmoved(run, trial, living)
            trial.drop(doomed)
            unmoved.after(f"Dropping {doomed.name}")
            living.append(trial.new())
            made.append(living[-1])
            for context in living:
                _verify_own(run, trial, context, made)
        for context in living:
            trial.drop(context)
    if not made[0].accepted:
        raise UnprovokedError("It accepted no message.")
