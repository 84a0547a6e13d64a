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
    """What the input cost, if a model was named."""
    peak_tokens: int
    """The largest request."""
    recall: float
    """Of the names that the next tool call took from the conversation, the share in the request."""
    quotes: float
    """The same for whole lines."""
    task: float
    """The share of requests that held the start of the first user message."""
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
    model: str | None
    cache_read: float
    cache_write: float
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
    with_task: int = 0
    repairs: int = 0

    def add(self, request: Request) -> None:
        self.calls += 1
        self.tokens += request.tokens
        self.cached += request.cached
        self.peak = max(self.peak, request.tokens)
        self.names += len(request.call.names)
        self.lacking_names += len(request.lacking_names)
        self.lines += len(request.call.lines)
        self.lacking_lines += len(request.lacking_lines)
        self.with_task += request.has_task
        self.repairs += request.was_repaired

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
            task=self.with_task / self.calls,
            repairs=self.repairs,
        )


def _held(needed: int, lacking: int) -> float:
    return (needed - lacking) / needed if needed else 1.0
