"""Stops guests that have used up their time.

A thread advances wasmtime's epoch by the wall clock. When that reaches a store's deadline, the
guest's own thread looks at the time that the guest has really had, and ends it or lets it go on.
"""

import os
import threading
import time
from ctypes import c_void_p, cast
from typing import Any

from wasmtime import Store, _ffi as ffi

from haymow.host._engine import engines
from haymow.host._sandbox._callbacks import OutOfTimeError, running

_TICK = 0.02
_IDLE_TICKS = 25
NEVER = 1 << 48  # A deadline, in ticks, that is never reached.
# A guest is checked every so many ticks. Most calls are over before the first.
_BETWEEN_CHECKS = 2

# wasmtime-py has no method for this. tests/test_private_apis.py checks the function.
_set_callback = ffi.dll.wasmtime_store_epoch_deadline_callback
_, _Callback, _, _Finalizer = _set_callback.argtypes


@_Callback  # type: ignore[untyped-decorator]
def _at_deadline(_context: Any, _data: Any, more_ticks: Any, _kind: Any) -> int:
    """Return 0 to go on for `more_ticks`, or the address of an error to trap with."""
    call = running.call
    try:
        assert call is not None
        if call.time_left() <= 0:
            raise OutOfTimeError
        call.on_check()
        more_ticks[0] = _BETWEEN_CHECKS
    except BaseException as error:  # ctypes would only print it, and return any address.
        if call is not None:
            call.failure = error
        return cast(ffi.wasmtime_error_new(b"the host ended the call"), c_void_p).value or 0
    return 0


def check_time_at_deadlines(store: Store) -> None:
    _set_callback(store.ptr(), _at_deadline, None, _Finalizer())


class _Watchdog:
    """Advances the engines' epoch while any guest runs, and ends soon after the last one has."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget the thread, which does not survive a fork."""
        self._lock = threading.Lock()
        self._calls: set[Store] = set()
        self._idle = 0
        self._epoch_began: float | None = None  # None while there is no thread.

    def watch(self, store: Store) -> None:
        """Have the guest's time checked soon."""
        with self._lock:
            if self._epoch_began is None:
                self._start_thread()
                self._epoch_began = time.monotonic()
            store.set_epoch_deadline(_BETWEEN_CHECKS)
            self._calls.add(store)
            self._idle = 0

    def _start_thread(self) -> None:
        try:
            threading.Thread(target=self._run, name="haymow-watchdog", daemon=True).start()
        except RuntimeError:
            # Some releases of Python 3.12 start no thread from `atexit`, where a program may be
            # storing its last messages. Only there does a guest run unwatched.
            if threading.main_thread().is_alive():
                raise

    def release(self, store: Store) -> None:
        self._calls.discard(store)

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
                self._idle = 0 if self._calls else self._idle + 1
                if self._idle > _IDLE_TICKS:
                    self._epoch_began = None
                    return


watchdog = _Watchdog()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=watchdog.reset)
