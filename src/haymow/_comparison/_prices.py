"""What a provider's prompt cache charges."""

import math
from typing import NamedTuple

from haymow._extras import needs_extra

# Prices are looked up for this many tokens, which is below every surcharge for long requests.
_SAMPLE = 1000


class Prices(NamedTuple):
    """For a token read from the cache and one written to it, where plain input costs 1."""

    read: float = 0.1  # The defaults are those of Anthropic's five-minute cache.
    write: float = 1.25
    model: str | None = None
    usd_per_token: float | None = None
    ttl: float = 300
    """The seconds after which an unused cache expires, or 0 if it never does."""


def choose_prices(
    model: str | None, read: float | None, write: float | None, ttl: float | None = None
) -> Prices:
    """Return the model's prices, or the defaults. `read` and `write` override either."""
    if not isinstance(model, str | None):
        raise TypeError(
            f"prices must be the name of a model, not {type(model).__name__}. "
            "A comparison calls no model."
        )
    prices = Prices() if model is None else _of_model(model)
    if read is not None and not 0 <= read < math.inf:
        raise ValueError(f"The price of reading the cache must be 0 or more, not {read}.")
    if write is not None and not 0 < write < math.inf:
        raise ValueError(f"The price of writing the cache must be more than 0, not {write}.")
    if ttl is not None and not 0 <= ttl < math.inf:
        raise ValueError(f"The cache's lifetime must be 0 seconds or more, not {ttl}.")
    return prices._replace(
        read=prices.read if read is None else read,
        write=prices.write if write is None else write,
        ttl=prices.ttl if ttl is None else ttl,
    )


def _of_model(model: str) -> Prices:
    with needs_extra("compare"):
        from genai_prices import Usage, calc_price

    def price(**cached: int) -> float:
        usage = Usage(input_tokens=_SAMPLE, **cached)
        provider, colon, name = model.partition(":")
        try:
            found = calc_price(usage, name, provider_id=provider) if colon else None
        except LookupError:  # Some models have a colon in their own name.
            found = None
        return float((found or calc_price(usage, model)).input_price) / _SAMPLE

    try:
        plain = price()
    except LookupError:
        plain = 0
    if not plain:
        raise ValueError(
            f"genai-prices has no price for the model {model!r}. Try it as PROVIDER:MODEL, or "
            "give the cache's prices instead."
        )
    read, write = price(cache_read_tokens=_SAMPLE), price(cache_write_tokens=_SAMPLE)
    return Prices(round(read / plain, 6), round(write / plain, 6), model, plain)
