"""How much of each request a provider's prompt cache could reuse."""

from itertools import islice

from haymow._metering import shared_opening
from haymow.conformance._checks._procedure import check
from haymow.conformance._checks.agents._rules import completed
from haymow.conformance._contract import BreachError, UnprovokedError
from haymow.conformance._conversations import SHORT, Batch, Dialogue, Kind, converse
from haymow.conformance._trial import CheckRun

_TURNS, _BATCHES_TO_A_TURN, _LEAST_TURNS = 30, 3, 10
# A request breaks the cache if it gives up more than this share of the one before.
_LOSS = 0.25
_TURNS_TO_A_VIEW = 50  # at least, so that a small budget is not overrun by each turn
_RESULT = 2500  # characters


@check(
    "cache.reuse",
    "SHOULD",
    "Most requests open with three quarters of the one before.",
    "A provider bills a repeated opening at about a tenth. Evict seldom, and much at a time.",
)
def reuse(run: CheckRun) -> str:
    survey = completed(run)
    writer, fill = survey.writer(), _LEAST_TURNS
    size = min(_RESULT, writer.longest)
    # Turns are of one size, or evicting one large message would pay for many small turns.
    if survey.evicts_within:
        size = max(min(size, survey.peak_size // _TURNS_TO_A_VIEW), SHORT // 2)
        fill += max(survey.peak_count // 4, survey.peak_size // size) * 5 // 4
    else:
        fill += sum(batch.size for batch in survey.batches[: survey.acts_within]) // _RESULT
    batches = writer.even_turns(size)
    with converse(run) as dialogue:
        dialogue.push([writer.instructions(), *islice(batches, fill * _BATCHES_TO_A_TURN)])
        share, breaks = _measure(dialogue, list(islice(batches, _TURNS * _BATCHES_TO_A_TURN)))
    figures = (
        f"A cache could reuse {share:.0%} of the tokens sent,"
        f" and breaks on {len(breaks)} of {_TURNS} turns."
    )
    if len(breaks) > _TURNS / 2:
        raise BreachError(figures, breaks[0])
    return figures


def _measure(dialogue: Dialogue, batches: list[Batch]) -> tuple[float, list[list[str]]]:
    """The share of tokens that is reused, and where each turn that breaks the cache does so."""
    before = dialogue.read().shown
    reused = total = 0
    breaks: dict[int, list[str]] = {}
    for batch in batches:
        dialogue.push([batch])
        if batch.kind is Kind.ANSWER:  # No model is called there.
            continue
        view = dialogue.read()
        # Labels and the principal never reach a provider.
        both = ([(it.message.role, it.message.content) for it in s] for s in (view.shown, before))
        count = shared_opening(*both)
        kept, sent = (sum([it.tokens for it in each]) for each in (before[:count], before))
        reused, total = reused + kept, total + view.tokens
        if kept < sent * (1 - _LOSS):
            breaks[batch.turn] = [f"- [{count}] {before[count]}", *view.around(count)]
        before = view.shown
    if not total:
        raise UnprovokedError("Its views have nothing in them.")
    return reused / total, list(breaks.values())
