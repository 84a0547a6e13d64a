"""Lets only as many guests start at once as there are cores.

The others wait here, asleep. Were they all let in, each would queue for the GIL at every step into
and out of the host, and would find the processor's caches filled by another's instance.
"""

import os
import threading
import time

# A guest gives up its place after this long and runs on, so a slow one holds up nobody.
_TURN_SECONDS = 0.02


class _Cores:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        has_affinity = hasattr(os, "sched_getaffinity")
        self._count = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
        self._door = threading.RLock()  # Only the first in the queue watches the time.
        self._freed = threading.Condition()
        self._ends: dict[object, float] = {}  # When each guest's turn ends, the earliest first.

    def take(self, guest: object) -> None:
        with self._door, self._freed:
            while len(self._ends) >= self._count:
                first, end = next(iter(self._ends.items()))
                if not self._freed.wait(end - time.monotonic()):
                    self._ends.pop(first, None)
            self._ends[guest] = time.monotonic() + _TURN_SECONDS

    def give_back(self, guest: object) -> None:
        with self._freed:
            self._ends.pop(guest, None)
            self._freed.notify()


cores = _Cores()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=cores.reset)
