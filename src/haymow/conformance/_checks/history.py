"""Which messages the view holds, and in what order."""

from haymow.conformance._checks._procedure import check
from haymow.conformance._contract import BreachError, Profile, SkippedError, UnprovokedError
from haymow.conformance._trial import CheckRun


@check(
    "history.new",
    "MUST",
    "A new context has a view, which is empty unless under `rewrite`.",
    "An agent may read before it pushes.",
)
def new(run: CheckRun) -> None:
    with run.trial() as trial:
        trial.verify(trial.new())


@check(
    "history.conversation",
    "MUST",
    "It accepts and shows a short conversation with a tool call.",
    "Refusing everything, or showing nothing, would satisfy every other check.",
)
def conversation(run: CheckRun) -> None:
    with run.trial() as trial:
        context = trial.new()
        for raw in run.samples.conversation():
            if refusal := trial.offer(context, raw):
                raise BreachError(f"It refused an ordinary message: {refusal}")
            view = trial.verify(context)
            has_content = any(case != "none" for message in view for case, _ in message[1])
            if raw[0] != "system" and not has_content:
                raise BreachError("The view of an ordinary conversation has nothing in it.")


@check(
    "history.order",
    "MUST",
    "Messages come back in order, repeats included.",
    "A model reads the view as a sequence of events.",
)
def order(run: CheckRun) -> None:
    if run.profile is Profile.REWRITE:
        raise SkippedError("The profile rewrite claims no order.")
    samples = run.samples
    # Sorted neither by text nor by role, and enough of them that "10" could come before "2".
    roles = ["user", "assistant", "user", "assistant", "system", "user", "user", "assistant"] * 5
    with run.trial() as trial:
        context = trial.new()
        for index, role in enumerate(roles):
            text = str(99 - index * 7 % 41) if index % 8 < 5 else "yes"
            trial.offer(context, samples.message(role, samples.text(text)))
            trial.verify(context)
    if len(context.accepted) < 2:
        raise UnprovokedError("It accepted fewer than two messages.")
