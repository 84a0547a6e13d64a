"""What a provider counted for one model call."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Usage:
    """`input_tokens` is the whole prompt, and `cached_tokens` the part that came from the cache."""

    input_tokens: int
    cached_tokens: int = 0
    output_tokens: int = 0
    model: str | None = None
