"""Keeps a forked child from hanging on a mount.

wasmtime hands file operations to a pool of threads, which stay alive for 10 s after use. A child
forked in that time inherits the pool without its threads, and would wait for them for ever.
"""

import math
import os
import threading
import time

from haymow.errors import LoadError

_LINGER_SECONDS = 12


class _FileThreads:
    def __init__(self) -> None:
        self._callers: list[int] = []
        self._last_used = -math.inf
        self._are_lost = False

    def after_fork(self) -> None:
        if self._callers or time.monotonic() - self._last_used < _LINGER_SECONDS:
            self._are_lost = True

    def claim(self, name: str) -> None:
        if self._are_lost:
            raise LoadError(
                f"{name} cannot use its mounts: this process was forked just after its parent had"
                " used some, which wasmtime does not survive. Fork before any context with mounts"
                ' is opened, or use the start method "spawn" or "forkserver".'
            )
        self._callers.append(threading.get_ident())

    def release(self) -> None:
        self._last_used = time.monotonic()
        self._callers.remove(threading.get_ident())


file_threads = _FileThreads()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=file_threads.after_fork)
