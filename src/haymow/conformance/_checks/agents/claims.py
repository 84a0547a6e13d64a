"""What a component promises of its own accord."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

from haymow._metering import estimate
from haymow.conformance._checks._procedure import check
from haymow.conformance._checks.agents._rules import completed, held, register
from haymow.conformance._contract import SkippedError, TooLargeError, UnprovokedError
from haymow.conformance._conversations import (
    Batch,
    Plant,
    RefusalError,
    Rule,
    Shown,
    View,
    Writer,
    converse,
    in_files,
    in_texts,
    require,
    reveals,
)
from haymow.conformance._notation import counted
from haymow.conformance._samples import prose
from haymow.conformance._trial import CheckRun
from haymow.messages import Message, Reasoning, Role

_CHARACTERS_TO_A_TOKEN, _LARGEST_MESSAGE = 5, 2 << 20
_MOST_BATCHES_TO_AGE, _READS = 3000, 30
_DENSE_TURNS, _MOST_DENSE_TURNS, _DENSE_READS = 20, 500, 12
_LARGEST_DENSE = 4000  # tokens


def _must_stay(view: View) -> Iterator[Shown]:
    """The instructions, the latest request, the newest batch, and the reasoning that led to it."""
    request = view.history.request
    batches = {view.newest.number, request.number if request else -1}
    for batch in reversed(view.history.batches):
        if batch is request or any(isinstance(it.part, Reasoning) for it in batch.origins):
            batches.add(batch.number)
            break
    pushed = [
        it for batch in view.history.batches if batch.number in batches for it in batch.messages
    ]
    for shown in view.shown:
        is_needed = any(origin.batch in batches for _, origin in shown.copies)
        if is_needed or shown.message.role is Role.SYSTEM or shown.message in pushed:
            yield shown


def _within_budget(run: CheckRun) -> Rule | None:
    most = run.claims.max_tokens or 0

    def holds(view: View) -> None:
        if (tokens := view.tokens) <= most:
            return
        if run.claims.can_shorten or sum(shown.tokens for shown in _must_stay(view)) <= most:
            largest = max(view, key=lambda item: item[1].tokens)[0]
            problem = f"The view has {tokens:,} tokens, and the claim is {most:,}."
            raise view.wrong(problem, largest)

    return holds if most else None


register("claims.tokens", _within_budget)


def _play(run: CheckRun, holds: Rule, batches: Sequence[Batch], reads: int) -> bool:
    """False if the component, or a limit, keeps a message out. That breaks no claim."""
    with converse(run) as dialogue, suppress(RefusalError, TooLargeError):
        dialogue.play(batches, reads, holds)
        return True
    return False


def _oversized(writer: Writer, most: int) -> Iterator[list[Batch]]:
    """Short conversations, each with one batch that is above the budget by itself."""
    size = min(most * _CHARACTERS_TO_A_TOKEN, _LARGEST_MESSAGE)
    text, half = prose(size), prose(size // 2)
    dense = "\u5e72\u8349\u6536\u5272\u3002" * (size // 20)  # Far more than characters / 4.
    opening, request = writer.instructions(), writer.request()
    long_request, *others = writer.long_turn(text)
    others += [writer.round(text=dense), writer.structured_round(text)]
    others += [writer.parallel_round(half, half, half)]
    for batches in ([long_request], *([request, batch] for batch in others)):
        yield [opening, *batches, writer.request(), writer.round()]


def _dense(writer: Writer, most: int) -> Iterator[list[Batch]]:
    """Conversations of small messages, which pass the budget long before their characters would."""
    tokens = min(max(most // _DENSE_TURNS, 20), _LARGEST_DENSE)
    turns = min(most * 5 // 4 // tokens, _MOST_DENSE_TURNS)
    speech, data = (
        text * (tokens * 100 // estimate(Message.user(text * 100)) + 1)
        for text in ("\u5e72\u8349\u6536\u5272\u3002", "7f,3a;9|")
    )
    chat, work = [writer.instructions()], [writer.instructions()]
    for _ in range(turns // 2 + 1):  # With no calls, whose JSON would thin it out.
        chat += writer.request(speech), writer.answer(speech)
    for _ in range(turns):
        work += writer.request(), writer.round(text=data), writer.answer()
    yield from (chat, work)


@check(
    "claims.tokens",
    "MUST",
    "agents",
    "No view has more tokens than its claim `max-tokens`, by the SDK's estimate.",
    "A request above the model's limit is refused, and so is every retry.",
)
def tokens(run: CheckRun) -> str:
    if not (holds := _within_budget(run)) or not (most := run.claims.max_tokens):
        raise SkippedError("It claims no max-tokens.")
    held(run, "claims.tokens")
    for batches in _oversized(Writer(run.seed), most):
        require(run, batches, partial(_play, run, holds, reads=len(batches)))
    for batches in _dense(Writer(run.seed), most):
        require(run, batches, partial(_play, run, holds, reads=_DENSE_READS))
    if not completed(run).has_changed:
        raise UnprovokedError(f"No conversation reached {most:,} tokens.")
    return f"No view had more than {most:,}."


def _hides(secret: str, place: str) -> Rule:
    clean: set[Shown] = set()

    def holds(view: View) -> None:
        for at, shown in view:
            if shown not in clean and reveals(shown.message, secret):
                raise view.wrong(f"Message [{at}] has {secret!a}, from {place}.", at)
            clean.add(shown)

    return holds


def _plant_each(run: CheckRun, places: Callable[[Writer, str], Iterator[Plant]]) -> str:
    """Each place by itself, then all of them in a conversation that goes on until they are old."""
    if not run.claims.never_contains:
        raise SkippedError("It claims no never-contains.")
    planted = 0
    for secret in run.claims.never_contains:
        survey = completed(run)
        writer = survey.writer()
        opening, taken = writer.instructions(), []
        for place, turn in places(writer, secret):
            planted += 1
            if require(run, [opening, *turn], partial(_play, run, _hides(secret, place), reads=1)):
                taken += turn
        length = min(len(taken) + 2 * survey.acts_within, _MOST_BATCHES_TO_AGE)
        batches = [opening, *taken, *islice(writer.turns(), length)]
        holds = _hides(secret, "a message that has grown old")
        require(run, batches, partial(_play, run, holds, reads=_READS))
    return f"It was planted in {counted(planted, 'place')}."


@check(
    "claims.text",
    "MUST",
    "agents",
    "No view has a text of its claim `never-contains`, wherever in a message it was pushed.",
    "A secret leaks as easily from an argument, a link or a provider's own field as from a text.",
)
def text(run: CheckRun) -> str:
    return _plant_each(run, in_texts)


@check(
    "claims.files",
    "SHOULD",
    "agents",
    "Nor does it have one that was pushed in a text file, or as a bare key or a number in JSON.",
    "A model reads those too. `rewrite(change)` reaches them.",
)
def files(run: CheckRun) -> str:
    return _plant_each(run, in_files)
