"""The thread that makes guests' deadlines fire."""

import math
import os
import threading
import time
from collections.abc import Callable

from wasmtime import Store

from haymow.host._engine import engines

_TICK = 0.02
_IDLE_TICKS = 25
NEVER = 1 << 48  # A deadline, in ticks, that is never reached.


class _Watchdog:
    """Advances the engines' epoch while any guest runs, and ends soon after the last one has."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget the thread, which does not survive a fork."""
        self._lock = threading.Lock()
        self._calls: set[Callable[[], None]] = set()
        self._idle = 0
        self._epoch_began: float | None = None  # None while there is no thread.

    def watch(self, store: Store, deadline: float, on_tick: Callable[[], None]) -> None:
        """Interrupt the guest at the monotonic time `deadline`, and call `on_tick` as it runs."""
        with self._lock:
            if self._epoch_began is None:
                self._start_thread()
                self._epoch_began = time.monotonic()
            ticks = math.ceil(min((deadline - self._epoch_began) / _TICK, NEVER))
            store.set_epoch_deadline(max(ticks, 0))
            self._calls.add(on_tick)
            self._idle = 0

    def _start_thread(self) -> None:
        try:
            threading.Thread(target=self._run, name="haymow-watchdog", daemon=True).start()
        except RuntimeError:
            # Some releases of Python 3.12 start no thread from `atexit`, where a program may be
            # storing its last messages. Only there does a guest run unwatched.
            if threading.main_thread().is_alive():
                raise

    def release(self, on_tick: Callable[[], None]) -> None:
        with self._lock:  # The lock ensures that `on_tick` is not running when this returns.
            self._calls.discard(on_tick)

    def _run(self) -> None:
        while True:
            time.sleep(_TICK)
            with self._lock:
                assert self._epoch_began is not None
                # Catch up with the clock, since this thread may have missed ticks waiting for the
                # GIL.
                while self._epoch_began + _TICK <= time.monotonic():
                    self._epoch_began += _TICK
                    for engine in engines.all:
                        engine.increment_epoch()
                for on_tick in self._calls:
                    on_tick()
                self._idle = 0 if self._calls else self._idle + 1
                if self._idle > _IDLE_TICKS:
                    self._epoch_began = None
                    return


watchdog = _Watchdog()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=watchdog.reset)
