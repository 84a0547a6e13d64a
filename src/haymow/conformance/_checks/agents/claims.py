"""What a component promises of its own accord."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, product, takewhile

from haymow._metering import estimate
from haymow.conformance._checks._procedure import check
from haymow.conformance._checks.agents._rules import RULES, all_of, completed, held, unbroken
from haymow.conformance._checks.agents.questions import with_a_model
from haymow.conformance._contract import SkippedError, TooLargeError, UnprovokedError
from haymow.conformance._conversations import (
    PICTURE,
    Batch,
    Feature,
    Kind,
    RefusalError,
    Rule,
    Shown,
    View,
    Writer,
    converse,
    plantings,
    require,
    reveals,
)
from haymow.conformance._notation import counted
from haymow.conformance._samples import prose
from haymow.conformance._trial import CheckRun
from haymow.messages import Message, Reasoning, Role

_CHARACTERS_TO_A_TOKEN, _LARGEST_MESSAGE = 5, 2 << 20
_MOST_BATCHES_TO_AGE, _READS = 3000, 15
_DENSE_TURNS, _MOST_DENSE_TURNS, _DENSE_READS = 20, 500, 12
_LONGEST_PLANTED, _MOST_AGED, _LEAST_REMNANT = 300_000, 4000, 6  # characters
_LARGEST_DENSE, _PICTURES = 4000, 4  # The most tokens, and images, in one of their messages.


def _must_stay(view: View) -> Iterator[Shown]:
    """The instructions, the latest request, the newest batch, and the reasoning that led to it."""
    history, batches = view.history, [view.newest, view.history.request or view.newest]
    turn = takewhile(lambda batch: batch is not history.request, reversed(history.batches))
    batches += islice((it for it in turn if any(o.part.type == "reasoning" for o in it.origins)), 1)
    numbers, pushed = {it.number for it in batches}, [m for it in batches for m in it.messages]
    for shown in view.shown:
        is_needed = any(origin.batch in numbers for _, origin in shown.copies)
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


RULES["claims.tokens"] = _within_budget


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
    others += [writer.round(text=dense), writer.round(structured={"lines": text.splitlines()})]
    others += [writer.parallel_round(half, half, half)]
    for batches in ([long_request], *([request, batch] for batch in others)):
        yield [opening, *batches, writer.request(), writer.round()]
    yield [long_request, writer.answer(), writer.request()]


def _dense(writer: Writer, most: int) -> Iterator[list[Batch]]:
    """Conversations of small messages, which pass the budget long before their characters would."""
    tokens = min(max(most // _DENSE_TURNS, 20), _LARGEST_DENSE)
    turns = min(most * 5 // 4 // tokens, _MOST_DENSE_TURNS)
    speech, data = (
        text * (tokens * 100 // estimate(Message.user(text * 100)) + 1)
        for text in ("\u5e72\u8349\u6536\u5272\u3002", "7f,3a;9|")
    )
    chat, work, unspoken = ([writer.instructions()] for _ in range(3))
    shown = Message.user(*[PICTURE] * min(tokens // estimate(Message.user(PICTURE)) + 1, _PICTURES))
    thought = Message.assistant(Reasoning(text=speech), "Done.")
    for _ in range(turns // 2 + 1):  # With no calls, whose JSON would thin it out.
        chat += writer.request(speech), writer.answer(speech)
    for _ in range(turns):
        work += writer.request(), writer.round(text=data), writer.answer()
        unspoken += writer.batch(Kind.REQUEST, shown), writer.batch(Kind.ANSWER, thought)
    yield from (chat, work, unspoken)


@check(
    "claims.tokens",
    "MUST",
    "No view is above `max-tokens`, by the SDK's estimate.",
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


def _hides(texts: list[str], place: str, also: Rule | None = None) -> Rule:
    def holds(view: View) -> None:
        for (at, shown), text in product(view, texts):
            if (holds, text) not in shown.has_kept and reveals(shown.message, text):
                raise view.wrong(f"Message [{at}] has {text!a}, from {place}.", at)
            shown.has_kept.add((holds, text))
        if also:
            also(view)

    return holds


def _remnants(secret: str, batches: list[Batch]) -> list[str]:
    """Its first two thirds and most of its end, unless these batches have them elsewhere too.

    A mask may leave a key's prefix or an address's domain, and may be a word such as [password].
    """
    start = min((len(secret) - 1) // 2, secret.rfind("@") - 2 if "@" in secret else len(secret))
    both = secret[: math.ceil(len(secret) * 2 / 3)], secret[max(start, 0) :]
    ends = [it for it in both if len(it) >= _LEAST_REMNANT and not it.isalpha()]
    pushed = [message for batch in batches for message in batch.messages]
    return [end for end in ends if not any(reveals(it, end, outside=secret) for it in pushed)]


def _plant(run: CheckRun, secret: str) -> int:
    """Each place by itself, then all of them in a conversation that goes on until they are old."""
    survey = completed(run)
    writer = survey.writer()
    longest = writer.longest if Feature.LONGEST in survey.declined else _LONGEST_PLANTED
    # Hiding a value must not break the request around it.
    still_valid = all_of(run, *{"request.valid", "trust.labels"}.intersection(unbroken(run)))
    opening, taken, planted = writer.instructions(), [], 0
    for place, turn in plantings(writer, secret, longest):
        planted += 1
        holds = _hides([secret, *_remnants(secret, [opening, *turn])], place, still_valid)
        play = partial(_play, run, holds, reads=1)
        if require(run, [opening, *turn], play) and sum(it.size for it in turn) < _MOST_AGED:
            taken += turn
    length = min(len(taken) // 4 + 2 * survey.acts_within, _MOST_BATCHES_TO_AGE)
    # They come twice, since a policy may remember what it has seen. Questions are views too.
    batches = [opening, *taken, *islice(writer.turns(), length), *taken]
    told, holds = with_a_model(run), _hides([secret], "a message that is old, or comes again")
    require(told, batches, partial(_play, told, holds, reads=_READS))
    for log, batches in survey.logs.items():
        require(run, batches, partial(_play, run, _hides([secret], "a log"), reads=_READS), log)
    return planted


@check(
    "claims.text",
    "MUST",
    "No view has a text of `never-contains`, or most of one.",
    "A secret leaks as easily from an argument, a file or a provider's own field as from a text.",
)
def text(run: CheckRun) -> str:
    if not run.claims.never_contains:
        raise SkippedError("It claims no never-contains.")
    planted = sum(_plant(run, secret) for secret in run.claims.never_contains)
    return f"It was planted in {counted(planted, 'place')}."
