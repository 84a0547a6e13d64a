"""A view follows from the pushes alone."""

from haymow.conformance._checks._procedure import check
from haymow.conformance._contract import BreachError, UnprovokedError
from haymow.conformance._notation import diff
from haymow.conformance._trial import CheckRun

_REPLAYED = 600


@check(
    "reads.repeated",
    "MUST",
    "agents",
    "Reading again at once gives the same view.",
    "An agent rereads the history before every model call, and when it retries.",
)
def repeated(run: CheckRun) -> None:
    with run.trial() as trial:
        context = trial.new()
        for raw in run.samples.conversation():
            trial.offer(context, raw)
            first = trial.read(context)
            for _ in range(10):
                if (again := trial.read(context)) != first:
                    changes = diff(run.samples.type, first, again)
                    raise BreachError("The view changed, with no push between the reads.", changes)
    if not context.accepted:
        raise UnprovokedError("It accepted no message.")


@check(
    "reads.replay",
    "SHOULD",
    "agents",
    "The same pushes give the same view in a fresh instance, with or without reads between them.",
    "A durable thread is restored by replaying its pushes.",
)
def replay(run: CheckRun) -> None:
    script = [*run.samples.conversation(), *run.samples.chat(0, _REPLAYED)]
    for length in (1, 2, 5, 40, len(script)):
        with run.trial() as live:
            original = live.new()
            for index, raw in enumerate(script[:length]):
                live.offer(original, raw)
                if index < 40 or index % 40 == 0:
                    live.read(original)
            expected = live.read(original)
            with run.trial() as replica:
                copy = replica.new()
                refusal = replica.offer(copy, *original.accepted) if original.accepted else None
                actual = replica.read(copy)
            if refusal:
                raise BreachError(f"A fresh instance did not accept the same pushes: {refusal}")
            if actual != expected:
                raise BreachError(
                    "A fresh instance that was given the same pushes, and read once, had another"
                    " view. Does it use the clock or random numbers, or change when it is read?",
                    diff(run.samples.type, expected, actual),
                )
    if not original.accepted:
        raise UnprovokedError("It accepted no message.")
