"""How long a call may wait for a database that does not answer, or that another has locked."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# It outlasts a component's default timeout, since a writer may run one under a lock.
WAIT_SECONDS = 15.0

_ONE_TRY = 0.05

_called_at: ContextVar[float] = ContextVar("haymow_called_at", default=math.inf)
_longest: ContextVar[float] = ContextVar("haymow_longest_wait", default=math.inf)


@contextmanager
def queueing() -> Iterator[None]:
    """For a call that may queue behind others before it reaches the store."""
    token = _called_at.set(min(_called_at.get(), time.monotonic()))
    try:
        yield
    finally:
        _called_at.reset(token)


@contextmanager
def waiting_at_most(seconds: float) -> Iterator[None]:
    token = _longest.set(min(_longest.get(), seconds))
    try:
        yield
    finally:
        _longest.reset(token)


class WaitLimit:
    """One store's limit."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._expired_at = -math.inf

    def allowed(self) -> float:
        """The seconds for which a call may wait from now."""
        seconds, called_at = min(self.seconds, _longest.get()), _called_at.get()
        # A call that queued behind one that gave up has been waiting for the store all along.
        # Otherwise the tenth in a queue would fail only after ten times the limit.
        if called_at < self._expired_at:
            return max(called_at + seconds - time.monotonic(), _ONE_TRY)
        return seconds

    def expired(self) -> None:
        self._expired_at = time.monotonic()
