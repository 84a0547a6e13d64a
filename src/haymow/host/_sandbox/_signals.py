"""Holds back Python's signal handlers while the main thread is in a guest.

A handler that raised on the way into a host function, as Ctrl-C's does, would return garbage to
wasmtime and crash the process.
"""

import _signal  # type: ignore[import-not-found]  # `signal` wraps each call in slow enum lookups.
import os
import threading
from collections.abc import Callable
from functools import partial
from itertools import compress
from types import FrameType
from typing import Any

_NUMBERS = sorted(_signal.valid_signals())


class _Signals:
    def __init__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._arrived: list[Callable[[], object]] = []
        self._last_seen: list[Any] = []
        self._handled: list[int] = []

    def hold(self) -> bool:
        """Start holding signals back. Return whether the caller must call `release`."""
        if self._handlers or threading.current_thread() is not threading.main_thread():
            return False
        try:
            # This runs on every call into a guest, so the handlers are filtered only if they
            # changed.
            if (seen := list(map(_signal.getsignal, _NUMBERS))) != self._last_seen:
                self._last_seen, self._handled = seen, list(compress(_NUMBERS, map(callable, seen)))
            for number in self._handled:
                self._handlers[number] = _signal.getsignal(number)
                _signal.signal(number, self._note)
        except BaseException:  # A handler that was not yet replaced has raised.
            self.release()
            raise
        return True

    def _note(self, number: int, frame: FrameType | None) -> None:
        self._arrived.append(partial(self._handlers[number], number, frame))

    def deliver(self) -> None:
        """Run the handlers of the signals that have arrived. They may raise."""
        while self._arrived and threading.current_thread() is threading.main_thread():
            self._arrived.pop(0)()

    def release(self) -> None:
        try:
            for number, handler in list(self._handlers.items()):
                if _signal.getsignal(number) == self._note:  # A handler may have installed another.
                    _signal.signal(number, handler)
                self._handlers.pop(number, None)
            while self._arrived:
                self._arrived.pop(0)()
        except BaseException:  # A handler raised. The others must still be restored and run.
            self.release()
            raise

    def after_fork(self) -> None:
        self._arrived.clear()
        self.release()


signals = _Signals()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=signals.after_fork)
