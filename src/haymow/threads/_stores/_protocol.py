"""What `Threads` asks of a database."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    """A thread at one moment. `length` counts all its rows; `rows` has those asked for."""

    revision: int
    header: str
    length: int
    rows: Sequence[str] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """One write: set the header, keep the first `keep` rows, and add `rows` after them."""

    header: str
    keep: int
    rows: Sequence[str] = ()


@runtime_checkable
class Store(Protocol):
    """For each scope and id: a header, a list of rows, and a state.

    A store never looks inside them. Every string, scopes and ids too, is valid Unicode without
    NUL, and must be kept and compared exactly. Each method is atomic, durable once it returns, and
    safe to call from many threads. Failures are raised as `StoreError`.

    For one scope and id, revisions only grow, and so do the state's versions, even across a
    `delete`. `haymow.threads.testing.StoreContract` tests all of this.
    """

    def create(
        self, scope: str, id: str, header: str, rows: Sequence[str], state: str | None, /
    ) -> bool:
        """Add a thread. If it exists, change nothing and return False."""

    def read(self, scope: str, id: str, start: int | None, /) -> Snapshot | None:
        """Return the thread with `rows[start:]`, or None if it does not exist.

        A negative `start` counts from the end, as in a slice, and None asks for no rows.
        """

    def update(
        self, scope: str, id: str, start: int | None, decide: Callable[[Snapshot], Change], /
    ) -> int | None:
        """Show `decide` what `read` would return, and apply its answer with no write in between.

        Return the new revision, or None if the thread does not exist. If `decide` raises, change
        nothing and let the exception through. A store that retries may call it again.
        """

    def delete(self, scope: str, id: str, /) -> bool:
        """Remove a thread with its rows and state. Return False if it did not exist."""

    def list(self, scope: str, /) -> Iterator[tuple[str, Snapshot]]:
        """Yield the id and the snapshot, without rows, of each thread, the last created first."""

    def read_state(self, scope: str, id: str, /) -> tuple[int, str] | None:
        """Return the state's version, which is above 0, and the state; or None if there is none."""

    def write_state(self, scope: str, id: str, state: str, if_version: int, /) -> int | None:
        """Set the state if its version is `if_version`, where 0 stands for no state.

        Return the new version, or None if it has another or the thread does not exist. The
        thread's revision stays as it is.
        """


def first_row(start: int | None, length: int) -> int:
    """The position at which `rows[start:]` begins."""
    if start is None:
        return length
    return min(start, length) if start >= 0 else max(length + start, 0)
