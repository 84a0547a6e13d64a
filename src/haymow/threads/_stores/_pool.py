"""Connections to PostgreSQL, made in the threads that use them.

psycopg_pool connects in threads of its own. If the process forks while one of them is connecting or
ending, the child can inherit a held lock, and then hangs in libpq whenever it connects.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from haymow.threads._background import Periodic, no_fork


class Pool:
    """For one process. It connects when it has no idle connection to lend."""

    def __init__(self, settings: dict[str, Any], size: int, idle_seconds: float) -> None:
        self._settings = settings
        self._size = size
        self._idle_seconds = idle_seconds
        # Each with the time at which it came back. The newest is lent first, so that the rest age.
        self._idle: deque[tuple[psycopg.Connection[Any], float]] = deque()
        self._slots = threading.Semaphore(size)
        self._queue = threading.Lock()
        self._returns = 0  # How many times a slot has been given back.
        self._closed = False
        self._trimming = Periodic("haymow-pool", self._trim, idle_seconds / 4)

    @contextmanager
    def connection(self, timeout: float) -> Iterator[psycopg.Connection[Any]]:
        """Queue for as long as others are served, and wait `timeout` for them or for the server."""
        if not self._take_slot(timeout):
            raise psycopg.OperationalError(
                f"all {self._size} connections stayed busy (the URL's pool_size sets how many)"
            )
        try:
            connection = self._take_idle() or self._connect(timeout)
            try:
                yield connection
            finally:
                self._take_back(connection)
        finally:
            self._returns += 1
            self._slots.release()

    def close(self) -> None:
        """Close the idle connections now, and each of the others when it comes back."""
        self._closed = True
        self._trimming.stop()
        self.close_idle()

    def close_idle(self) -> None:
        while connection := self._take_idle():
            connection.close()

    def _connect(self, timeout: float) -> psycopg.Connection[Any]:
        left = max(math.ceil(timeout), 1)
        stated = int(self._settings["connect_timeout"])
        settings = {**self._settings, "connect_timeout": min(stated, left) if stated > 0 else left}
        with no_fork:
            return psycopg.connect(**settings)

    def _trim(self) -> None:
        """Close those that have been idle for too long, but for one."""
        with suppress(IndexError), no_fork:  # A caller may take the last one at any moment.
            while len(self._idle) > 1 and time.monotonic() - self._idle[0][1] > self._idle_seconds:
                self._idle.popleft()[0].close()

    def _take_slot(self, timeout: float) -> bool:
        # Without the queue, a busy thread would take its slot again before any waiter woke.
        if not self._acquire(self._queue, timeout):
            return False
        try:
            return self._acquire(self._slots, timeout)
        finally:
            self._queue.release()

    def _acquire(self, lock: "threading.Lock | threading.Semaphore", timeout: float) -> bool:
        """Give up only when no connection has come back for `timeout` seconds."""
        while True:
            returns = self._returns
            if lock.acquire(timeout=timeout):
                return True
            if returns == self._returns:
                return False

    def _take_idle(self) -> psycopg.Connection[Any] | None:
        try:
            return self._idle.pop()[0]
        except IndexError:
            return None

    def _take_back(self, connection: psycopg.Connection[Any]) -> None:
        status = connection.info.transaction_status
        if status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            with suppress(psycopg.Error):
                connection.rollback()
        if connection.info.transaction_status != TransactionStatus.IDLE:
            connection.close()
            return
        self._idle.append((connection, time.monotonic()))
        if self._closed:
            self.close()
        elif len(self._idle) > 1:
            self._trimming.start()
