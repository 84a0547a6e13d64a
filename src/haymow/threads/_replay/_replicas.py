"""The instances that are alive: who may use each, and which are dropped."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from haymow.errors import ClosedError, HaymowError
from haymow.host import Component
from haymow.threads._replay._replica import Replica


class Key(NamedTuple):
    scope: str
    id: str
    component: Component
    caller: Hashable
    """Set for a `CallbackStore`, which may show each caller other messages under one id."""


@dataclass(slots=True)
class _Slot:
    replica: Replica
    lock: threading.RLock = field(default_factory=threading.RLock)
    in_call: bool = False
    users: int = 0


class Replicas:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._closed = False
        self.reset()
        _all.add(self)

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._entries: OrderedDict[Key, _Slot] = OrderedDict()

    def check_open(self) -> None:
        if self._closed:
            raise ClosedError("These threads were closed. Open a new Threads on the same store.")

    @contextmanager
    def use(self, key: Key) -> Iterator[Replica]:
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                entry = self._entries[key] = _Slot(Replica(key.component))
            self._entries.move_to_end(key)
            entry.users += 1
        try:
            with entry.lock:
                if entry.in_call:
                    raise HaymowError(
                        f"A signal handler, log handler or callback used thread {key.id!r} in the "
                        "middle of a call to it. Do that after the call has returned."
                    )
                try:
                    entry.in_call = True
                    yield entry.replica
                finally:
                    entry.in_call = False
        finally:
            with self._lock:
                entry.users -= 1
            if len(self._entries) > self._limit:
                self._evict()

    def forget(self, scope: str, id: str) -> None:
        """Free the idle instances of a thread whose messages are gone."""
        with self._lock:
            keys = [k for k, e in self._entries.items() if k[:2] == (scope, id) and not e.users]
            dropped = [self._entries.pop(key) for key in keys]
        for entry in dropped:
            entry.replica.discard()

    def close(self) -> None:
        """Free the idle instances now, and each of the others when its call ends."""
        self._limit, self._closed = 0, True
        self._evict()

    def _evict(self) -> None:
        while True:
            with self._lock:
                idle = next((key for key, e in self._entries.items() if not e.users), None)
                if idle is None or len(self._entries) <= self._limit:
                    return
                entry = self._entries.pop(idle)
            entry.replica.discard()


_all: weakref.WeakSet[Replicas] = weakref.WeakSet()


def _after_fork() -> None:
    # A lock that another thread held at the fork is held for ever, over a half-made change.
    for replicas in _all:
        replicas.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
