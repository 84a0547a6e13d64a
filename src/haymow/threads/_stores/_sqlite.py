"""The default store: one SQLite file, which any number of processes on a machine may share."""

import contextlib
import os
import sqlite3
import stat
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from itertools import count, repeat
from typing import Any

from haymow.errors import ClosedError, StoreError
from haymow.threads._stores._sql import WAIT_SECONDS, Session, SqlStore, T

MEMORY = ":memory:"

# SQLite's own waiting backs off to one try in 100 ms, at which a busy writer starves the others,
# and it cannot be interrupted. So it only waits this long, and we ask again.
_BUSY_SECONDS = 0.003

_PRAGMAS = (
    "synchronous = FULL",
    "fullfsync = ON",  # On macOS, fsync alone leaves the data in the drive's cache.
    "secure_delete = ON",
    "journal_size_limit = 8388608",  # Or one huge batch would leave a huge log behind.
)

_ADVICE = {
    "SQLITE_FULL": "Free some disk space, then try again.",
    "SQLITE_IOERR": "Check that the disk works and is not full.",
    "SQLITE_CORRUPT": "Restore a backup.",
    "SQLITE_NOTADB": "It is not a haymow store: check the path.",
    "SQLITE_READONLY": "Check the permissions of the file and its folder.",
    "SQLITE_CANTOPEN": "Check the permissions of the file and its folder.",
    "SQLITE_TOOBIG": "Keep data of this size elsewhere, and store a link to it.",
}


class _Connection:
    """A connection that opens when it is first needed, for whoever holds `lock`."""

    def __init__(self, path: str) -> None:
        self.lock = threading.Lock()
        self.path = path
        self._db: sqlite3.Connection | None = None

    def _opened(self) -> sqlite3.Connection:
        if self._db is None:
            db = sqlite3.connect(
                self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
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


class SQLiteStore(SqlStore):
    _LOCKING = ""  # BEGIN IMMEDIATE has locked the whole file.

    def __init__(self, path: str, *, create: bool = True, wait: float = WAIT_SECONDS) -> None:
        self.name = path
        self._wait = wait
        self._closed = False
        with _files_lock:
            if path == MEMORY:
                self._reader = self._writer = _Connection(path)
            else:
                # Absolute, so that it survives a change of folder and is never taken for a URI.
                path = os.path.realpath(os.path.expanduser(path))
                if not create and not (os.path.exists(path) and os.path.getsize(path)):
                    raise self._absent()
                self._make_file(path)
                # Two, so that reads go on while a write waits for the disk or for another process.
                self._reader, self._writer = _Connection(path), _Connection(path)
            _connections.update((self._reader, self._writer))
        try:
            self._set_up()
        except BaseException:
            self.close()
            raise

    def _make_file(self, path: str) -> None:
        try:
            # Never open a file that exists: closing it would drop this process's locks on it.
            with contextlib.suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
            found = os.stat(path)
            # SQLite takes a file of one byte for an empty one, and would overwrite it.
            if not stat.S_ISREG(found.st_mode) or found.st_size == 1:
                raise self._not_ours("it is not a database file")
            if found.st_size == 0 and found.st_mode & 0o077:
                os.chmod(path, 0o600)  # SQLite gives its -wal and -shm files the same mode.
        except OSError as error:
            raise StoreError(
                f"Cannot open the store {self.name}: {error.strerror}. "
                "Check that its folder exists and that you may write there."
            ) from None

    def _not_ours(self, cause: str) -> StoreError:
        return StoreError(
            f"{self.name} is not a haymow store: {cause}. Nothing was changed. Choose another path."
        )

    def _set_up(self) -> None:
        def is_ready(db: Session) -> bool:
            names = {name for (name,) in db.query("SELECT name FROM sqlite_master")}
            if "haymow_store" in names:
                self._check_format(db)
            elif names:
                raise self._not_ours("it holds another program's tables")
            return bool(names)

        def create(db: Session) -> None:
            if not is_ready(db):
                # Without AUTOINCREMENT a serial is used again, and with it any rows left under it.
                serial = "INTEGER PRIMARY KEY AUTOINCREMENT"
                self._create_tables(db, serial=serial, integer="INTEGER", name="TEXT")

        # Look before the switch to WAL, which writes to the file.
        ready = self._reading(is_ready, snapshot=True)
        self._run(self._writer, None, lambda db: db.query("PRAGMA journal_mode = WAL"))
        if not ready:
            self._writing(create)

    def _reading(self, work: Callable[[Session], T], *, snapshot: bool = False) -> T:
        return self._run(self._reader, "BEGIN" if snapshot else None, work)

    def _writing(self, work: Callable[[Session], T]) -> T:
        return self._run(self._writer, "BEGIN IMMEDIATE", work)

    def _run(self, connection: _Connection, begin: str | None, work: Callable[[Session], T]) -> T:
        deadline = time.monotonic() + self._wait
        while True:
            with connection.lock:
                if self._closed:
                    raise ClosedError(f"The store {self.name} is closed. Open a new Threads.")
                try:
                    return connection.run(begin, work)
                except sqlite3.Error as error:
                    code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
                    if code != "SQLITE_BUSY":
                        advice = _ADVICE.get(code, "If it is damaged, restore a backup.")
                        raise StoreError(
                            f"Cannot use the store {self.name}: {error}. {advice}"
                        ) from error
            if time.monotonic() > deadline:
                raise StoreError(
                    f"The store {self.name} has been locked for {self._wait:g} s. Nothing was "
                    "changed. Find the program that holds a transaction open on it, then try again."
                )
            time.sleep(_BUSY_SECONDS)  # Some kinds of SQLITE_BUSY come without any wait.

    def close(self) -> None:
        self._closed = True
        for connection in (self._reader, self._writer):
            with connection.lock:
                connection.close()


# SQLite records its file locks in the process's memory. A forked child inherits that record but not
# the locks, so even its new connections to the file would lose writes. Every connection is
# therefore idle and closed during a fork.
_files_lock = threading.Lock()
_connections: weakref.WeakSet[_Connection] = weakref.WeakSet()
_held_for_fork = contextlib.ExitStack()


def _close_for_fork() -> None:
    _files_lock.acquire()
    for connection in list(_connections):
        _held_for_fork.enter_context(connection.lock)
        if connection.path != MEMORY:
            connection.close()


def _resume_after_fork() -> None:
    _held_for_fork.close()
    _files_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_close_for_fork,
        after_in_parent=_resume_after_fork,
        after_in_child=_resume_after_fork,
    )
