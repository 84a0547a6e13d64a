"""The time that guests are told. A test can move it, for the calls that its own thread makes."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

# By name, since a test with no sandbox replaces the module's own with the two below.
from time import monotonic_ns, time_ns


@dataclass
class MovedClock:
    """The date stands still. The monotonic clock runs on, so that a guest's timers end."""

    date_ns: int
    ahead_ns: int = 0

    def advance(self, seconds: int) -> None:
        self.ahead_ns += seconds * 10**9

    @contextmanager
    def shown_to_guests(self) -> Iterator[None]:
        before, _moved.clock = _moved.clock, self
        try:
            yield
        finally:
            _moved.clock = before


class _Moved(threading.local):
    clock: MovedClock | None = None


_moved = _Moved()


def guest_date_ns() -> int:
    return clock.date_ns + clock.ahead_ns if (clock := _moved.clock) else time_ns()


def guest_monotonic_ns() -> int:
    return monotonic_ns() + (clock.ahead_ns if (clock := _moved.clock) else 0)
