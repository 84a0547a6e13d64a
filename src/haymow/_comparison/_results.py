"""What a comparison found."""

from dataclasses import dataclass

from haymow._comparison._prices import Prices
from haymow._comparison._replay import Request


@dataclass(frozen=True, kw_only=True)
class Measures:
    """One policy, over all the conversations. Shares run from 0 to 1."""

    name: str
    tokens: int
    """The input tokens of all requests."""
    cached_share: float
    """The share of those that were read from the prompt cache."""
    relative_cost: float
    """Keeping everything is 1."""
    usd: float | None
    """What the input cost, if a model's prices were named."""
    peak_tokens: int
    """The largest request."""
    recall: float
    """Of the names that the next tool call took from the conversation, the share in the request."""
    quotes: float
    """The same for whole lines."""
    task: float
    """Of the requests after the user gave the task, the share that held its start."""
    repairs: int
    """The requests in which it had parted a tool call from its result."""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """What `haymow.compare` returns. `dataclasses.asdict` gives the command's JSON."""

    policies: list[Measures]
    """In the order given."""
    baseline: Measures
    """Keeping everything."""
    conversations: int
    calls: int
    names_needed: int
    """How many names `recall` rests on. With none, it is 1."""
    quotes_needed: int
    tokenizer: str
    prices: str | None
    """The model whose prices were used."""
    cache_read: float
    cache_write: float
    cache_ttl: float
    timed_calls: int
    """The calls whose time was recorded."""
    expired_calls: int
    """The calls before which the cache had expired."""
    reported_calls: int
    """The calls that sent the whole history, and whose input tokens the provider reported."""
    reported_tokens: int
    counted_tokens: int
    """What `tokenizer` counts for those same calls."""
    skipped: list[str]
    """What could not be read in a folder, each with its cause."""
    caveats: list[str]
    """What a replay cannot show."""


@dataclass
class Totals:
    """One policy's requests so far."""

    calls: int = 0
    tokens: int = 0
    cached: int = 0
    peak: int = 0
    names: int = 0
    lacking_names: int = 0
    lines: int = 0
    lacking_lines: int = 0
    needing_task: int = 0
    lacking_task: int = 0
    repairs: int = 0
    timed: int = 0
    expired: int = 0
    with_tools: int = 0
    reported_calls: int = 0
    reported_tokens: int = 0
    counted_tokens: int = 0

    def add(self, request: Request) -> None:
        self.calls += 1
        self.tokens += request.tokens
        self.cached += request.cached
        self.peak = max(self.peak, request.tokens)
        self.names += len(request.call.names)
        self.lacking_names += len(request.lacking_names)
        self.lines += len(request.call.lines)
        self.lacking_lines += len(request.lacking_lines)
        self.needing_task += request.call.needs_task
        self.lacking_task += not request.has_task
        self.repairs += request.was_repaired
        self.timed += bool(request.call.time)
        self.expired += request.call.is_after_pause
        self.with_tools += bool(request.call.tools)
        if request.call.reported_tokens:
            self.reported_calls += 1
            self.reported_tokens += request.call.reported_tokens
            self.counted_tokens += request.tokens

    def cost(self, prices: Prices) -> float:
        return self.cached * prices.read + (self.tokens - self.cached) * prices.write

    def measures(self, name: str, prices: Prices, baseline: "Totals") -> Measures:
        cost = self.cost(prices)
        return Measures(
            name=name,
            tokens=self.tokens,
            cached_share=self.cached / self.tokens if self.tokens else 0.0,
            relative_cost=cost / baseline.cost(prices),
            usd=None if prices.usd_per_token is None else cost * prices.usd_per_token,
            peak_tokens=self.peak,
            recall=_held(self.names, self.lacking_names),
            quotes=_held(self.lines, self.lacking_lines),
            task=_held(self.needing_task, self.lacking_task),
            repairs=self.repairs,
        )


def _held(needed: int, lacking: int) -> float:
    return (needed - lacking) / needed if needed else 1.0
