"""The time that guests are told. A test can move it, for the calls that its own thread makes."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

# These are imported by name because the conformance suite, when it runs without the sandbox,
# replaces the `time` module's functions with the two at the end of this file.
from time import monotonic_ns, time_ns


@dataclass
class MovedClock:
    """A fake clock. Its date moves only by `advance`, but monotonic time runs on, so timers end."""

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
