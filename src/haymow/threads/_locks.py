"""One run at a time on a thread.

A run first waits for the others of its `Threads`, in memory. Then it takes a lease in the store,
which a background thread renews, and which each of its writes must show. A run that starts within
another shares that one's lease, and waits only for the others that started there.
"""

import asyncio
import logging
import math
import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from uuid import uuid4

from haymow._offload import offload
from haymow.errors import BusyError, ClosedError, StoreError
from haymow.threads._background import Periodic
from haymow.threads._journal import Journal
from haymow.threads._queues import Queues
from haymow.threads._stores import LockStore, NoLocksError, queueing, waiting_at_most

_log = logging.getLogger("haymow.threads")

DEFAULT_WAIT = 30.0
LEASE_SECONDS = 10.0
_RENEWALS_PER_LEASE = 5
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.005, 0.1
# Even `wait=0` has to outlast other threads' commits, and so does leaving the store's queue.
_STORE_WAIT_SECONDS = 2.0

_current: ContextVar[tuple["Hold", ...]] = ContextVar("haymow_holds", default=())


def check_wait(wait: object) -> None:
    if isinstance(wait, bool) or not isinstance(wait, int | float):
        raise TypeError(f"wait must be a number of seconds, not {type(wait).__name__}.")
    if wait < 0 or math.isnan(wait):
        raise ValueError(f"wait must be 0 or more seconds, not {wait}.")


class _Claim:
    """One run's place in the queues for a thread. It ends with the last run nested in it."""

    def __init__(
        self, locks: "_ProcessLocks", journal: Journal, outer: "_Claim | None", wait: float
    ) -> None:
        self.locks, self.journal, self.outer = locks, journal, outer
        self.lease: str | None = outer.lease if outer else None
        self._shares_lease = self.lease is not None
        self.is_released = False
        self.nested = 0
        self._wait = wait
        self._began = time.monotonic()
        self.ticket = locks.queues.join(outer or (journal.scope, journal.id))

    @property
    def time_left(self) -> float:
        return max(self._began + self._wait - time.monotonic(), 0)

    def try_lease(self, *, shared_only: bool) -> bool:
        """Ask the store once. Without `shared_only`, one that has no locks is no obstacle."""
        if self.is_released:
            raise ClosedError("These threads were closed while this run waited for a lock.")
        if self._shares_lease or (self.outer and not shared_only):
            return True
        is_new, self.lease = self.lease is None, self.lease or uuid4().hex
        try:
            with waiting_at_most(max(self.time_left, _STORE_WAIT_SECONDS)):
                return self.journal.acquire_lock(self.lease, LEASE_SECONDS)
        except StoreError as error:
            if is_new:  # Releasing would meet the same failure, and a stray lease expires.
                self.lease = None
            if shared_only or not isinstance(error, NoLocksError):
                raise
            return True

    def pause(self) -> float:
        """The seconds until the next try: short at first, since most runs are."""
        if not self.time_left:
            raise self.busy()
        waited = time.monotonic() - self._began
        return min(max(waited / 4, _SHORTEST_PAUSE), _LONGEST_PAUSE, self.time_left)

    def busy(self) -> BusyError:
        return BusyError(
            f"Another run has the lock of {self.journal}, and did not end within {self._wait:g} s. "
            "Try again later, or wait longer."
        )

    def end(self) -> None:
        try:
            if self.lease and not self._shares_lease:
                self.journal.release_lock(self.lease)
        except (StoreError, ClosedError) as error:
            # The run's own result, or its own error, matters more.
            _log.warning("The lock of %s is left to expire. %s", self.journal, error)
        finally:
            self.ticket.leave()


class Hold:
    """A thread's lock, held until `release` or until nothing refers to this object.

    Any task or Python thread may use and release it.
    """

    def __init__(self, claim: _Claim) -> None:
        self._claim = claim

    @property
    def lease(self) -> str | None:
        """What a write shows to the store. None if the lock holds only within its `Threads`."""
        return self._claim.lease

    @property
    def is_active(self) -> bool:
        """Whether it is unreleased, and this process's. The store may have taken it even so."""
        return not self._claim.is_released and self._claim.locks.process == os.getpid()

    @contextmanager
    def current(self) -> Iterator[None]:
        """Within this, and in tasks started there, writes are fenced and a new run is nested."""
        _current.set((*(hold for hold in _current.get() if hold.is_active), self))
        try:
            yield
        finally:
            # Not `reset`: a generator's steps may each run in a context of their own.
            holds = list(_current.get())
            if self in holds:
                holds.remove(self)
                _current.set(tuple(holds))

    def release(self) -> None:
        """It raises nothing, and does nothing the second time."""
        if self.is_active:
            self._claim.locks.release(self._claim)

    async def arelease(self) -> None:
        if self.is_active:
            await offload(self.release)


class _ProcessLocks:
    """The claims that one process has made through one `Threads`."""

    def __init__(self) -> None:
        self.process = os.getpid()
        self.queues = Queues()
        self._lock = threading.Lock()
        self._claims: dict[_Claim, weakref.ref[Hold]] = {}
        self._renewing = Periodic("haymow-locks", self._renew, LEASE_SECONDS / _RENEWALS_PER_LEASE)

    def innermost(self, journal: Journal, within: Hold | None = None) -> Hold | None:
        for hold in reversed((*_current.get(), within)):
            if hold is not None and hold.is_active:
                claim = hold._claim
                is_same = (claim.journal.scope, claim.journal.id) == (journal.scope, journal.id)
                if claim.locks is self and is_same:
                    return hold
        return None

    def claim(self, journal: Journal, wait: float, within: Hold | None) -> tuple[_Claim, Hold]:
        check_wait(wait)
        with self._lock:
            outer = self.innermost(journal, within)
            claim = _Claim(self, journal, outer._claim if outer else None, wait)
            if claim.outer:
                claim.outer.nested += 1
            hold = Hold(claim)
            self._claims[claim] = weakref.ref(hold)
        self._renewing.start()
        return claim, hold

    def release(self, claim: _Claim) -> None:
        ended = []
        with self._lock:
            if claim.is_released:
                return
            claim.is_released = True
            while claim.is_released and not claim.nested:
                ended.append(claim)
                del self._claims[claim]
                if claim.outer is None:
                    break
                claim = claim.outer
                claim.nested -= 1
        for claim in ended:
            claim.end()

    def _renew(self) -> None:
        with self._lock:
            claims = dict(self._claims)
        # Briefly, or one thread that is jammed would cost the others their leases.
        with queueing(), waiting_at_most(_STORE_WAIT_SECONDS):
            for claim, hold in claims.items():
                if hold() is None and not claim.is_released:
                    _log.warning("Freeing the lock of %s, which its run abandoned.", claim.journal)
                    self.release(claim)
        if leases := {claim.lease: claim.journal.store for claim in claims if claim.lease}:
            store = next(iter(leases.values()))
            assert isinstance(store, LockStore)
            store.renew_locks(leases.keys(), LEASE_SECONDS)

    def close(self) -> None:
        self._renewing.stop()
        with self._lock:
            claims = list(self._claims)
        for claim in reversed(claims):  # Waiters first, so that none is handed the lock.
            self.release(claim)


class Locks:
    """The locks of one `Threads`. A forked child has none of its parent's."""

    def __init__(self) -> None:
        self._by_process: dict[int, _ProcessLocks] = {}

    def _own(self) -> _ProcessLocks:
        process = os.getpid()
        found = self._by_process.get(process)
        return found or self._by_process.setdefault(process, _ProcessLocks())

    def current(self, journal: Journal) -> Hold | None:
        """The hold on this thread within which the caller runs."""
        return self._own().innermost(journal) if _current.get() else None

    def acquire(
        self, journal: Journal, wait: float, within: Hold | None, *, shared_only: bool
    ) -> Hold:
        claim, hold = self._own().claim(journal, wait, within)
        try:
            if not claim.ticket.wait(claim.time_left):
                raise claim.busy()
            while not claim.try_lease(shared_only=shared_only):
                time.sleep(claim.pause())
        except BaseException:
            with waiting_at_most(_STORE_WAIT_SECONDS):
                hold.release()
            raise
        return hold

    async def aacquire(
        self, journal: Journal, wait: float, within: Hold | None, *, shared_only: bool
    ) -> Hold:
        claim, hold = self._own().claim(journal, wait, within)
        try:
            if not await claim.ticket.await_turn(claim.time_left):
                raise claim.busy()
            while not await offload(claim.try_lease, shared_only=shared_only):
                await asyncio.sleep(claim.pause())
        except BaseException:
            with waiting_at_most(_STORE_WAIT_SECONDS):
                await hold.arelease()
            raise
        return hold

    def close(self) -> None:
        self._own().close()
