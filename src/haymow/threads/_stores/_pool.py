"""Connections to PostgreSQL, made and closed in the threads that use them.

psycopg_pool connects in threads of its own. If the process forks while one of them is connecting or
ending, the child can inherit a held lock, and then hangs in libpq whenever it connects.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

MAX_CONNECTIONS = 10


class Pool:
    """For one process. It connects when it has no idle connection to lend."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._idle: deque[psycopg.Connection[Any]] = deque()
        self._slots = threading.Semaphore(MAX_CONNECTIONS)
        self._queue = threading.Lock()
        self._closed = False

    @contextmanager
    def connection(self, timeout: float) -> Iterator[psycopg.Connection[Any]]:
        if not self._take_slot(timeout):
            raise psycopg.OperationalError(f"all {MAX_CONNECTIONS} connections stayed busy")
        try:
            connection = self._take_idle() or psycopg.connect(**self._settings)
            try:
                yield connection
            finally:
                self._take_back(connection)
        finally:
            self._slots.release()

    def close(self) -> None:
        """Close the idle connections now, and each of the others when it comes back."""
        self._closed = True
        while connection := self._take_idle():
            connection.close()

    def _take_slot(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        # Without the queue, a busy thread would take its slot again before any waiter woke.
        if not self._queue.acquire(timeout=timeout):
            return False
        try:
            return self._slots.acquire(timeout=max(0, deadline - time.monotonic()))
        finally:
            self._queue.release()

    def _take_idle(self) -> psycopg.Connection[Any] | None:
        try:
            return self._idle.pop()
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
        self._idle.append(connection)
        if self._closed:
            self.close()
