"""The instances that are alive: who may use each, and which are evicted."""

import math
import os
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

from haymow.errors import ClosedError, HaymowError, ThreadNotFoundError
from haymow.host import Component
from haymow.threads._background import Periodic, no_fork
from haymow.threads._replay._replica import Replica
from haymow.threads._replay._sizes import (
    most_stages,
    return_free_memory,
    room_for_instances,
    usual_size,
)
from haymow.threads._stores import queueing

# For how long a `close`, or a sweep of idle instances, goes on taking last checkpoints.
_SAVING_SECONDS = 1.0
# Whatever the limit on memory, so that one long replay holds up no other.
_ALWAYS_BUILT_AT_ONCE = 2
# How often free memory is returned to the system while `max_memory` bytes of instances are evicted.
_RETURNS_PER_FILLING = 8


class _Inside(threading.local):
    depth = 0  # How many replicas this Python thread is using.


_inside = _Inside()


class Key(NamedTuple):
    scope: str
    id: str
    stack: str
    """Its identity, so that a component which is loaded again finds its instance."""
    caller: Hashable
    """Set for a `CallbackStore`, which may show each caller other messages under one id."""


@dataclass(slots=True)
class _Slot:
    replica: Replica
    lock: threading.RLock = field(default_factory=threading.RLock)
    in_call: bool = False
    users: int = 0
    is_forgotten: bool = False
    is_new: bool = False  # Its instance is being built, in room that was set aside.
    size: int = 0  # As of its last call.
    idle_since: float = 0


class Replicas:
    def __init__(self, max_open: int, max_memory: int, max_idle: float) -> None:
        for name, value in (("max_open", max_open), ("max_memory", max_memory)):
            if not isinstance(value, int) or value < 0:
                raise ValueError(f"{name} must be a whole number, 0 or more, not {value!r}.")
        if not isinstance(max_idle, int | float) or not max_idle > 0:
            raise ValueError(f"max_idle must be a number of seconds above 0, not {max_idle!r}.")
        self._max_open, self._max_memory, self._max_idle = max_open, max_memory, max_idle
        self._max_stages = most_stages()
        self._closed = False
        self.reset()
        _all.add(self)

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._slots: OrderedDict[Key, _Slot] = OrderedDict()  # The least recently used first.
        self._freed = threading.Condition(self._lock)
        self._door = threading.Lock()
        self._size = self._stages = self._usual_size = self._callers = 0
        self._room = self._max_memory
        self._evicted_size = 0  # Since free memory was last returned to the system.
        self._aging = Periodic("haymow-eviction", self._evict_saving, min(self._max_idle / 4, 60))

    def check_open(self) -> None:
        if self._closed:
            raise ClosedError("These threads were closed. Open a new Threads on the same store.")

    @contextmanager
    def use(self, key: Key, component: Component) -> Iterator[Replica]:
        with self._lock:
            slot = self._slots.get(key)
            if slot is None:
                slot = self._slots[key] = _Slot(Replica(component))
                self._stages += slot.replica.stages
            slot.users += 1
            self._callers += 1
            self._room = min(self._room, room_for_instances(self._max_memory, self._callers))
        try:
            with queueing(), slot.lock:
                if slot.in_call:
                    raise HaymowError(
                        f"A signal handler, log handler or callback used thread {key.id!r} in the "
                        "middle of a call to it. Do that after the call has returned."
                    )
                try:
                    slot.in_call = True
                    _inside.depth += 1
                    if not slot.replica.size:
                        self._make_room(slot)
                    yield slot.replica
                except ThreadNotFoundError:
                    slot.replica.discard()  # Its messages were erased, so keep none in memory.
                    raise
                finally:
                    slot.in_call = False
                    _inside.depth -= 1
        finally:
            self._give_back(key, slot)

    def _make_room(self, slot: _Slot) -> None:
        """Before an instance is built, wait until it fits beside those that are in use."""
        # One caller waits at a time, so that they go in order. One that is called from within
        # another's call must not wait for that.
        is_nested = _inside.depth > 1
        with nullcontext() if is_nested else self._door, self._lock:
            size = self._usual_size or usual_size(slot.replica.stages)
            while not (is_nested or self._has_room(size)):
                self._freed.wait()
            self._size += size - slot.size
            slot.size, slot.is_new = size, True
        self._evict()

    def _has_room(self, size: int) -> bool:
        if self._size + size <= self._room:
            return True
        busy = [slot for slot in self._slots.values() if slot.users]
        is_few = sum(slot.is_new for slot in busy) < _ALWAYS_BUILT_AT_ONCE
        return is_few or sum(slot.size for slot in busy) + size <= self._room

    def _give_back(self, key: Key, slot: _Slot) -> None:
        with self._lock:
            slot.users -= 1
            if self._slots.get(key) is not slot:  # The process has forked within the call.
                return
            self._callers -= 1
            size = slot.replica.size
            self._size += size - slot.size
            slot.size, slot.idle_since = size, time.monotonic()
            self._slots.move_to_end(key)
            if size:
                usual = self._usual_size or size
                self._usual_size = usual + (size - usual) // 8
            slot.is_new = False
            self._freed.notify()
            if is_dropped := slot.is_forgotten and not slot.users:
                self._remove(key)
        if is_dropped:
            slot.replica.discard()
        if self._is_full():
            self._evict()
        if self._slots and self._max_idle < math.inf:
            self._aging.start()

    def save_for_next(self, key: Key, component: Component) -> None:
        """If the thread has an instance, have it take a checkpoint that is worth its time."""
        if (slot := self._slots.get(key)) and slot.replica.size:
            with self.use(key, component) as replica:
                replica.save_for_next()

    def forget(self, scope: str, id: str) -> None:
        """Free the instances of a thread whose messages are gone, each once it is idle."""
        dropped = []
        with self._lock:
            for key in [key for key in self._slots if key.id == id and key.scope == scope]:
                self._slots[key].is_forgotten = True
                if not self._slots[key].users:
                    dropped.append(self._remove(key))
        for replica in dropped:
            replica.discard()

    def close(self) -> None:
        """Free the idle instances now, and each of the others when its call ends."""
        self._max_open, self._closed = 0, True
        self._aging.stop()
        self._evict_saving()

    def _evict_saving(self) -> None:
        """For when no turn is waiting."""
        self._evict(save_until=time.monotonic() + _SAVING_SECONDS)

    def _evict(self, save_until: float = -math.inf) -> None:
        while True:
            with self._lock:
                key = next((key for key, slot in self._slots.items() if not slot.users), None)
                if key is None or not self._must_go(key):
                    return
                self._evicted_size += self._slots[key].size
                if is_much := self._evicted_size > self._max_memory // _RETURNS_PER_FILLING:
                    self._evicted_size = 0
                replica = self._remove(key)
            with no_fork:
                try:
                    if time.monotonic() < save_until:
                        replica.save_for_next()
                finally:
                    replica.discard()
            if is_much:
                return_free_memory()

    def _is_full(self, *, by_size: bool = True) -> bool:
        has_many = len(self._slots) > self._max_open or self._stages > self._max_stages
        return has_many or (by_size and self._size > self._room)

    def _must_go(self, key: Key) -> bool:
        # The last one used stays whatever its size, or a large thread would replay on every call.
        is_latest = key == next(reversed(self._slots))
        is_old = time.monotonic() - self._slots[key].idle_since > self._max_idle
        return is_old or self._is_full(by_size=not is_latest)

    def _remove(self, key: Key) -> Replica:
        slot = self._slots.pop(key)
        self._size -= slot.size
        self._stages -= slot.replica.stages
        return slot.replica


_all: weakref.WeakSet[Replicas] = weakref.WeakSet()


def _after_fork() -> None:
    # A lock that another thread held at the fork is held for ever, over a half-made change.
    for replicas in _all:
        replicas.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
