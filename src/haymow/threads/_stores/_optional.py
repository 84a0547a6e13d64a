"""What a `Store` may offer besides. `Threads` works without any of it.

A store offers one by inheriting it, since a user's may have a method of the same name by chance.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from haymow.errors import StoreError
from haymow.threads._stores._protocol import Change, Snapshot


class PagedStore(ABC):
    @abstractmethod
    def read_page(self, scope: str, id: str, start: int, /) -> Snapshot | None:
        """Like `read`, but with only as many of the rows as fit in a few megabytes: one or more."""


class KeyStore(ABC):
    @abstractmethod
    def find_keys(
        self, scope: str, id: str | None, rows: Sequence[str], /
    ) -> Sequence[tuple[str, int, str]]:
        """Look rows of keys up by an index, in one thread or with None in all of the scope's.

        Return the thread's id, the position and the row of each that is stored.
        """


class RetentionStore(ABC):
    @abstractmethod
    def list_scopes(self) -> Iterator[str]:
        """Yield each scope that has a thread, once, and allow writes meanwhile."""

    @abstractmethod
    def create_copy(
        self,
        scope: str,
        id: str,
        header: str,
        rows: Sequence[str],
        state: str | None,
        source: str,
        check: Callable[[Snapshot | None], None],
        /,
    ) -> bool:
        """Like `create`, but nothing changes if `check` raises.

        That is given the scope's thread `source`, which cannot be deleted before the commit.
        """

    @abstractmethod
    def delete_unchanged(self, scope: str, id: str, header: str, /) -> bool:
        """Like `delete`, but only if the thread still has this header, and is not locked."""

    @abstractmethod
    def finish_deleting(self) -> None:
        """Remove whatever is left of deleted threads."""

    @abstractmethod
    def overwrite_removed(self) -> None:
        """Take what was removed out of the store's own logs, as soon as other readers allow."""


class NoLocksError(StoreError):
    """This store cannot lock a thread. The text says why."""


class NotHolderError(Exception):
    """A write named a holder that does not have the thread's lock."""


class LockStore(ABC):
    """Inherit this in a `Store` to lock threads across processes.

    Each thread has a queue of leases, and the first has the lock. `holder` is a random token. A
    lease that has expired counts until another holder's `acquire_lock` removes it. Given `holder`,
    a write raises `NotHolderError` unless that one has the lock, which cannot pass on before the
    write commits. `haymow.threads.testing.LockContract` tests this.
    """

    @abstractmethod
    def acquire_lock(self, scope: str, id: str, holder: str, seconds: float, /) -> bool | None:
        """Join the queue if not yet in it. Return whether first, or None if there is no thread."""

    @abstractmethod
    def renew_locks(self, holders: Collection[str], seconds: float, /) -> None:
        """Let those of the leases that still exist run for `seconds` from now."""

    @abstractmethod
    def release_lock(self, scope: str, id: str, holder: str, /) -> None:
        """Leave the queue, if in it."""

    @abstractmethod
    def update(
        self,
        scope: str,
        id: str,
        start: int | None,
        decide: Callable[[Snapshot], Change],
        /,
        holder: str | None = None,
    ) -> int | None: ...

    @abstractmethod
    def write_state(
        self, scope: str, id: str, state: str, if_version: int, /, holder: str | None = None
    ) -> int | None: ...

    @abstractmethod
    def delete(self, scope: str, id: str, /, holder: str | None = None) -> bool: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class Checkpoint:
    """The state of the stack with the identity `stack`, after a thread's first `length` rows."""

    stack: str
    length: int
    checksum: str
    data: bytes


class CheckpointStore(ABC):
    """Inherit this in a `Store` to keep checkpoints. They are a cache, which may lose any.

    The write that removes a row must also remove every checkpoint whose `length` covers that row,
    and so must `delete`. `haymow.threads.testing.CheckpointContract` tests this.
    """

    @abstractmethod
    def read_checkpoint(
        self, scope: str, id: str, stack: str, upto: int | None, /
    ) -> tuple[Snapshot, Checkpoint] | None:
        """The stack's longest checkpoint within `upto` rows, and the thread at the same moment."""

    @abstractmethod
    def write_checkpoint(
        self, scope: str, id: str, checkpoint: Checkpoint, if_revision: int, /
    ) -> bool:
        """Keep it if the thread is at this revision, which stays. Return whether it was kept.

        It replaces one of the same stack and length. Keep a stack's longest two or three, so that
        a `pop` leaves one, and drop the others.
        """
