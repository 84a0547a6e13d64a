"""Work that must happen while the program makes no call, and keeping forks out of it."""

import logging
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress

_log = logging.getLogger("haymow.threads")


class Periodic:
    """Calls a method every `seconds` in a daemon thread, from `start` until `stop`.

    It does not keep the method's object alive, and ends when that is collected.
    """

    def __init__(self, name: str, method: Callable[[], None], seconds: float) -> None:
        self._name, self._seconds = name, seconds
        self._stopped = stopped = threading.Event()
        self._method = weakref.WeakMethod(method, lambda _: stopped.set())
        self._unstarted = threading.Lock()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        if self._unstarted.acquire(blocking=False):
            thread = threading.Thread(target=self._run, name=self._name, daemon=True)
            # Some releases of Python 3.12 start no thread from `atexit`.
            with suppress(RuntimeError):
                thread.start()
                self._thread = thread

    def stop(self) -> None:
        self._stopped.set()
        if self._thread is not None and self._thread is not threading.current_thread():
            self._thread.join()

    def _run(self) -> None:
        while not self._stopped.wait(self._seconds) and (method := self._method()):
            try:
                method()
            except Exception as error:
                _log.warning("%s failed, and will try again: %s", self._name, error)
            del method


class _ForkGuard:
    """A fork waits until no thread is within `with no_fork:`.

    Native libraries take process-wide locks, which a child would inherit held, for ever.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._within: list[int] = []

    def __enter__(self) -> None:
        with self._changed:
            self._within.append(threading.get_ident())

    def __exit__(self, *_exception: object) -> None:
        with self._changed, suppress(ValueError):  # A signal handler may have forked meanwhile.
            self._within.remove(threading.get_ident())
            self._changed.notify_all()

    def before_fork(self) -> None:
        self._changed.acquire()
        self._changed.wait_for(lambda: set(self._within) <= {threading.get_ident()})

    def after_fork(self) -> None:
        self._changed.release()


no_fork = _ForkGuard()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=no_fork.before_fork, after_in_parent=no_fork.after_fork, after_in_child=no_fork.reset
    )
