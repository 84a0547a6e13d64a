"""Which messages the view holds, and in what order."""

from random import Random

from haymow.conformance._checks._procedure import check
from haymow.conformance._contract import BreachError, Profile, SkippedError, UnprovokedError
from haymow.conformance._notation import counted
from haymow.conformance._samples import prose
from haymow.conformance._trial import CheckRun

_LONG = 3000
# There no view is wrong, and the agents' conversations, which can judge one, go further.
_LONG_IF_REWRITTEN = 750


@check(
    "history.new",
    "MUST",
    "agents",
    "A new context gives a list, not an error. It is empty, unless the profile is `rewrite`.",
    "An agent may read before it pushes.",
)
def new(run: CheckRun) -> None:
    with run.trial() as trial:
        trial.verify(trial.new())


@check(
    "history.conversation",
    "MUST",
    "agents",
    "It accepts a short conversation with a tool call, and has a view with content for the model.",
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
    "agents",
    "Messages come back in the order in which they were pushed, whatever their roles and texts.",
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
            trial.offer(context, samples.message(role, samples.text(str(99 - index * 7 % 41))))
            trial.verify(context)
    if len(context.accepted) < 2:
        raise UnprovokedError("It accepted fewer than two messages.")


@check(
    "history.duplicates",
    "MUST",
    "agents",
    "A message that equals an earlier one is a message of its own.",
    'A user says "yes" more than once.',
)
def duplicates(run: CheckRun) -> None:
    yes, question = run.samples.user("yes"), run.samples.answer("Go on?")
    with run.trial() as trial:
        context = trial.new()
        for raw in (yes, yes, question, yes, question, question):
            trial.offer(context, raw)
            trial.verify(context)
    if len(set(context.accepted)) == len(context.accepted):
        raise UnprovokedError("It refused every duplicate.")


@check(
    "history.long",
    "MUST",
    "agents",
    f"The view stays right through {_LONG:,} pushes of varied sizes, with reads between them."
    f" Under `rewrite`, {_LONG_IF_REWRITTEN}.",
    "A garbage collector may free or reuse the arguments that a guest retained.",
)
def long(run: CheckRun) -> str | None:
    samples, random = run.samples, Random(run.seed)
    length = _LONG_IF_REWRITTEN if run.profile is Profile.REWRITE else _LONG
    with run.trial() as trial:
        context = trial.new()
        for index in range(length):
            # Sizes from many of an allocator's classes, and enough in all to make it collect.
            text, tag = prose(random.randrange(12, 16 << random.randrange(10)), index), f"f{index}"
            if index % 4 == 0:
                raw = samples.user(text) if index % 40 else samples.bulky(len(text))
            elif index % 4 == 1:
                raw = samples.call(tag)
            else:
                raw = samples.answer(text) if index % 2 else samples.result(f"f{index - 1}", text)
            trial.offer(context, raw)
            if index < 8 or index % 250 == 249:
                trial.verify(context)
    if len(context.accepted) < length // 3:
        raise UnprovokedError(f"It accepted only {len(context.accepted):,} of {length:,} messages.")
    refused = length - len(context.accepted)
    return f"It refused {counted(refused, 'message')} of {length:,}." if refused else None
