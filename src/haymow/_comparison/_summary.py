"""A comparison as a table and a few sentences, for the terminal and the report alike."""

from haymow._comparison._results import Comparison, Measures, Totals

_HEADINGS = ["Policy", "Tokens", "Cached", "Cost", "Peak", "Recall", "Quotes", "Task", "Repairs"]


def table(comparison: Comparison) -> list[list[str]]:
    """The headings, then a row for keeping everything and one for each policy."""
    rows = [_row(it, comparison) for it in (comparison.baseline, *comparison.policies)]
    return [_HEADINGS + ["Input $"] * (comparison.prices is not None), *rows]


def _row(measures: Measures, comparison: Comparison) -> list[str]:
    return [
        measures.name,
        f"{measures.tokens:,}",
        _percent(measures.cached_share),
        f"{measures.relative_cost:.2f}",
        f"{measures.peak_tokens:,}",
        _percent(measures.recall) if comparison.names_needed else "-",
        _percent(measures.quotes) if comparison.quotes_needed else "-",
        _percent(measures.task),
        f"{measures.repairs:,}",
        *([] if measures.usd is None else [f"{measures.usd:,.{2 if measures.usd >= 1 else 4}f}"]),
    ]


def _percent(share: float) -> str:
    """Format a share, never rounding up to 100%, which is for a policy that lost nothing."""
    return "100%" if share == 1 else f"{min(share, 0.999):.1%}"


def notes(comparison: Comparison) -> list[str]:
    """What was replayed, and how to read the table."""
    it = comparison
    counted = "estimated" if it.tokenizer == "estimate" else f"counted with {it.tokenizer}"
    skipped = f" Skipped as unreadable: {len(it.skipped):,}." if it.skipped else ""
    expiry = (
        f" The cache lasts {it.cache_ttl:g} seconds, and had expired before "
        f"{_count(it.expired_calls, 'call')}."
        if it.cache_ttl and it.timed_calls
        else ""
    )
    return [
        f"{_count(it.conversations, 'conversation')}, {_count(it.calls, 'model call')}. "
        f"Tokens are {counted}.{skipped}",
        *_reported(it),
        f"Cost is relative to keeping everything, with cached input at {it.cache_read:g} and new "
        f"input at {it.cache_write:g}{f', as for {it.prices}' if it.prices else ''}.{expiry}",
        f"The agent's tool calls took {_count(it.names_needed, 'name')} and "
        f"{_count(it.quotes_needed, 'whole line')} from earlier messages. Recall and quotes are "
        "the shares of these that the request still held.",
        "Task is the share of requests that held the user's first request. Repairs are requests "
        "that parted a tool call from its result.",
    ]


def _reported(it: Comparison) -> list[str]:
    if not it.counted_tokens:
        return []
    return [
        f"The provider reported {it.reported_tokens:,} input tokens for "
        f"{_count(it.reported_calls, 'call')}: {it.reported_tokens / it.counted_tokens:.2f} times "
        f"the {it.counted_tokens:,} that keeping everything has for them here."
    ]


def caveats(baseline: Totals, cache_ttl: float) -> list[str]:
    """What this replay cannot show."""
    found = [
        "The agent's actions are held fixed, so this does not say whether it would still succeed.",
        "No summariser ran: a policy that can ask a model for help worked without one.",
        "Policies went by their estimates. Live, they can go by the provider's counts.",
    ]
    calls = baseline.calls
    if not cache_ttl:
        found.append("The cache is ideal: it never expires.")
    elif untimed := calls - baseline.timed:
        found.append(f"The cache is ideal for {untimed:,} of {calls:,} calls, which have no time.")
    if bare := calls - baseline.with_tools:
        found.append(
            f"No tools' definitions were recorded for {bare:,} of {calls:,} calls. Any that were "
            "sent add to the cost, and leave less of a budget."
        )
    return found


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
