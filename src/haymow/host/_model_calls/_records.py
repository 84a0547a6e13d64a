"""What is remembered of a finished call."""

from dataclasses import dataclass
from datetime import UTC, datetime

from _haymow_wire import calls
from haymow.messages import Usage

_LATEST_TIME = 253402300799  # The end of the year 9999.


@dataclass(frozen=True, slots=True, kw_only=True)
class CallRecord:
    """A finished call. Its request was made from the first `at` messages of the history.

    `stack` is the `identity` of the component that served it, and `edits` counts the policy's
    edits since the call before.
    """

    at: int
    time: datetime
    usage: Usage | None
    stack: str
    edits: int


def record_of(end: calls.End, before: calls.End, at: int) -> CallRecord:
    """`end` and the mark `before` it must both have their stack and model filled in."""
    counts = end.input_tokens, end.cached_tokens, end.output_tokens
    return CallRecord(
        at=at,
        time=datetime.fromtimestamp(min(end.time, _LATEST_TIME), UTC),
        usage=Usage(*counts, end.model or None) if any(counts) else None,
        stack=end.stack,
        edits=max(end.edits - before.edits, 0),
    )
