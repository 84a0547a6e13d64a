"""Connections to an SQLite file: writable or read-only, and safe across a fork."""

import contextlib
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Sequence
from itertools import count, repeat
from pathlib import Path
from typing import Any

from haymow.threads._stores._sql import PAGE_BYTES, Session, T

MEMORY = ":memory:"

# SQLite's own waiting backs off to one try in 100 ms, at which a busy writer starves the others,
# and it cannot be interrupted. So it only waits this long, and we ask again.
BUSY_SECONDS = 0.003

_PRAGMAS = (
    "synchronous = FULL",
    "fullfsync = ON",  # On macOS, fsync alone leaves the data in the drive's cache.
    "secure_delete = ON",
    "journal_size_limit = 8388608",  # Or one huge batch would leave a huge log behind.
)


class Connection:
    """A connection that opens when it is first needed, for whoever holds `lock`."""

    def __init__(self, path: str) -> None:
        self.lock = threading.Lock()
        self.user: int | None = None  # The Python thread that holds the lock to run something.
        self.runs = 0  # How many transactions have succeeded.
        self.path = path
        self._db: sqlite3.Connection | None = None

    def _connect(self) -> sqlite3.Connection:
        return self._connect_to(self.path, uri=False)

    def _connect_to(self, target: str, *, uri: bool) -> sqlite3.Connection:
        return sqlite3.connect(
            target, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=uri
        )

    def _opened(self) -> sqlite3.Connection:
        if self._db is None:
            db = self._connect()
            try:
                # Bytes that are not UTF-8 then fail where the error can name their row.
                db.text_factory = lambda data: data.decode("utf-8", "surrogateescape")
                for pragma in _PRAGMAS:
                    db.execute(f"PRAGMA {pragma}").close()
            except BaseException:
                db.close()
                raise
            self._db = db
        return self._db

    def query(self, sql: str, *values: object) -> Sequence[tuple[Any, ...]]:
        return self._opened().execute(sql, values).fetchall()

    def execute(self, sql: str, *values: object) -> int:
        return self._opened().execute(sql, values).rowcount

    def add_messages(self, thread: int, start: int, rows: Sequence[str]) -> None:
        self._opened().executemany(
            "INSERT INTO haymow_messages VALUES (?, ?, ?)", zip(repeat(thread), count(start), rows)
        )

    def page(self, thread: int, start: int, stop: int) -> Sequence[tuple[int, str]]:
        cursor = self._opened().execute(
            "SELECT position, message FROM haymow_messages "
            "WHERE thread = ? AND position >= ? AND position < ? ORDER BY position",
            (thread, start, stop),
        )
        found, size = [], 0
        with contextlib.closing(cursor):
            for row in cursor:
                found.append(row)
                if (size := size + len(row[1])) >= PAGE_BYTES:
                    break
        return found

    def run(self, begin: str | None, work: Callable[[Session], T]) -> T:
        if begin is None:
            return work(self)
        db = self._opened()
        try:
            db.execute(begin)
            result = work(self)
            db.execute("COMMIT")
        except BaseException:
            try:
                db.rollback()
            except sqlite3.Error:
                self.close()  # Which rolls back too.
            raise
        return result

    def close(self) -> None:
        db, self._db = self._db, None
        if db is not None:
            db.close()


class FileChangedError(Exception):
    """What was just read may be torn. Read it again."""


class ReadOnlyConnection(Connection):
    """For a file that this process may not write, or beside which it may not make a log.

    SQLite shares a file through its -shm file. If there is none, no writer is at work, and the file
    is read without locks. One may start at any moment, through another mount, so such a read
    counts only if the files are the same after it.
    """

    def _connect(self) -> sqlite3.Connection:
        _, log, index = self._files()
        options = "" if log and index else "&vfs=unix-none" if log else "&immutable=1"
        db = self._connect_to(f"{Path(self.path).as_uri()}?mode=ro{options}", uri=True)
        if log and not index:
            db.execute("PRAGMA locking_mode = EXCLUSIVE").close()  # Indexes the log in memory.
        return db

    def _files(self) -> list[tuple[int, int] | None]:
        files: list[tuple[int, int] | None] = []
        for suffix in ("", "-wal", "-shm"):
            try:
                found = os.stat(self.path + suffix)
                files.append((found.st_size, found.st_mtime_ns))
            except OSError:
                files.append(None)
        return files

    def run(self, begin: str | None, work: Callable[[Session], T]) -> T:
        before = self._files()
        try:
            return super().run(begin, work)
        finally:
            self.close()
            if not all(before) and self._files() != before:
                raise FileChangedError


def is_read_only(path: str) -> bool:
    may_log = os.access(os.path.dirname(path), os.W_OK) or os.access(f"{path}-shm", os.W_OK)
    return os.path.isfile(path) and not (os.access(path, os.W_OK) and may_log)


# SQLite records its file locks in the process's memory. A forked child inherits that record but not
# the locks, so even its new connections to the file would lose writes. Every connection is
# therefore idle and closed during a fork.
files_lock = threading.Lock()
connections: weakref.WeakSet[Connection] = weakref.WeakSet()
_held_for_fork = contextlib.ExitStack()


def _close_for_fork() -> None:
    files_lock.acquire()
    for connection in list(connections):
        _held_for_fork.enter_context(connection.lock)
        if connection.path != MEMORY:
            connection.close()


def _resume_after_fork() -> None:
    _held_for_fork.close()
    files_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_close_for_fork,
        after_in_parent=_resume_after_fork,
        after_in_child=_resume_after_fork,
    )
