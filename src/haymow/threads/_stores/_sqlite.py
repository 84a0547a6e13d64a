"""The default store: one SQLite file, which any number of processes on a machine may share."""

import contextlib
import math
import os
import sqlite3
import stat
import threading
import time
from collections.abc import Callable, Sequence

from haymow.errors import ClosedError, StoreError
from haymow.threads._background import Periodic, no_fork
from haymow.threads._stores._schema import SQLITE_ADDITIONS, SQLITE_MIGRATION, SQLITE_TABLES
from haymow.threads._stores._sql import Head, Session, T
from haymow.threads._stores._sql_checkpoints import SqlCheckpoints
from haymow.threads._stores._sql_locks import SqlLocks
from haymow.threads._stores._sqlite_connections import (
    BUSY_SECONDS,
    MEMORY,
    Connection,
    FileChangedError,
    ReadOnlyConnection,
    connections,
    files_lock,
    is_read_only,
)
from haymow.threads._stores._waiting import WAIT_SECONDS, WaitLimit

# A delete keeps the file's one write lock for about this long, and then leaves it free as long.
_DELETE_SECONDS = 0.02
_DELETED_AT_ONCE = 16
# How long a removal waits for readers to leave the log, and then how often it is tried again.
_EMPTYING_SECONDS = 1.0

_ADVICE = {
    "SQLITE_FULL": "Free some disk space, then try again.",
    "SQLITE_IOERR": "Check that the disk works and is not full.",
    "SQLITE_CORRUPT": "Restore a backup.",
    "SQLITE_NOTADB": "It is not a haymow store: check the path.",
    "SQLITE_READONLY": "Check the permissions of the file and its folder.",
    "SQLITE_CANTOPEN": "Check the permissions of the file and its folder.",
    "SQLITE_TOOBIG": "Keep data of this size elsewhere, and store a link to it.",
}


class SQLiteStore(SqlLocks, SqlCheckpoints):
    _LOCKING = _LOCKING_OR_SKIPPING = ""  # BEGIN IMMEDIATE has locked the whole file.
    _NOW = "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)"

    def __init__(self, path: str, *, create: bool = True, wait: float = WAIT_SECONDS) -> None:
        self.name = path
        self._wait = WaitLimit(wait)
        self._read_only = False
        self._closed = self._log_holds_removed = False
        self._emptying = Periodic("haymow-log", self._empty_log_if_due, _EMPTYING_SECONDS)
        with files_lock:
            if path == MEMORY:
                self._reader = self._writer = Connection(path)
            else:
                # Absolute, so that it survives a change of folder and is never taken for a URI.
                path = os.path.realpath(os.path.expanduser(path))
                if not create and not (os.path.exists(path) and os.path.getsize(path)):
                    raise self._absent()
                self._make_file(path)
                self._read_only = is_read_only(path)
                kind = ReadOnlyConnection if self._read_only else Connection
                # Two, so that reads go on while a write waits for the disk or for another process.
                self._reader, self._writer = kind(path), kind(path)
            connections.update((self._reader, self._writer))
        try:
            self._set_up()
            if create and not self._read_only:
                self._try_to_migrate()
                if self._is_migrated():
                    self._resume_deletions()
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
                for statement in (*SQLITE_TABLES, *SQLITE_MIGRATION):
                    db.execute(statement)

        # Look before the switch to WAL, which writes to the file.
        ready = self._reading(is_ready, snapshot=True)
        if not self._read_only:
            self._run(self._writer, None, lambda db: db.query("PRAGMA journal_mode = WAL"))
        if not ready:
            self._writing(create)

    def _has_added_tables(self) -> bool:
        found = self._reading(lambda db: db.query("SELECT name FROM sqlite_master"))
        return SQLITE_ADDITIONS.issubset(name for (name,) in found)

    def pending_migration(self) -> Sequence[Sequence[str]]:
        return [] if self._has_added_tables() else [SQLITE_MIGRATION]

    def migrate(self) -> None:
        if not self._has_added_tables():
            self._writing(lambda db: [db.execute(statement) for statement in SQLITE_MIGRATION])

    def _delete(self, scope: str, id: str, find: Callable[[Session], Head | None]) -> bool:
        """The thread goes at once, and a long one's messages follow in further transactions."""

        def work(db: Session) -> tuple[int, bool] | None:
            if (head := find(db)) is None:
                return None
            self._delete_all_but_messages(db, scope, id, head)
            db.execute("INSERT INTO haymow_deletions VALUES (?)", head.serial)
            return head.serial, _delete_some_messages(db, head.serial)

        found = self._changing(work)
        if found is None:
            self._resume_deletions()  # This may be the repeat of one that was interrupted.
            return False
        serial, is_done = found
        if not is_done:
            self._delete_remaining_messages(serial)
        return True

    def _delete_remaining_messages(self, thread: int) -> None:
        while True:
            time.sleep(_DELETE_SECONDS)
            if self._writing(lambda db: _delete_some_messages(db, thread)):
                return

    def _resume_deletions(self) -> None:
        for (thread,) in self._reading(lambda db: db.query("SELECT thread FROM haymow_deletions")):
            self._delete_remaining_messages(thread)
            self.overwrite_removed()

    def finish_deleting(self) -> None:
        if not self._read_only and self._is_migrated():
            self._resume_deletions()
            self.overwrite_removed()

    def overwrite_removed(self) -> None:
        """The write-ahead log holds rows as they were written, until it is emptied."""
        deadline = time.monotonic() + _EMPTYING_SECONDS
        while not self._empty_log():
            if self._log_holds_removed or time.monotonic() > deadline:
                self._log_holds_removed = True
                self._emptying.start()
                return
            time.sleep(BUSY_SECONDS)

    def _empty_log_if_due(self) -> None:
        """Finish what a long reader, such as a backup, kept `overwrite_removed` from doing."""
        if self._log_holds_removed:
            self._log_holds_removed = False  # First, or a removal that comes meanwhile is missed.
            with no_fork:
                if not self._empty_log():
                    self._log_holds_removed = True

    def _empty_log(self) -> bool:
        """False if another connection is using the log."""
        truncate = "PRAGMA wal_checkpoint(TRUNCATE)"
        try:
            [(is_busy, _, _)] = self._run(self._writer, None, lambda db: db.query(truncate))
        except ClosedError:
            return True
        except StoreError:  # The write that removed the rows has succeeded all the same.
            return False
        return not is_busy

    def _reading(self, work: Callable[[Session], T], *, snapshot: bool = False) -> T:
        return self._run(self._reader, "BEGIN" if snapshot else None, work)

    def _writing(self, work: Callable[[Session], T]) -> T:
        if self._read_only:
            raise StoreError(
                f"Cannot write to the store {self.name}: it is read-only. Check the permissions of "
                "the file and its folder, and how they are mounted."
            )
        return self._run(self._writer, "BEGIN IMMEDIATE", work)

    def _run(self, connection: Connection, begin: str | None, work: Callable[[Session], T]) -> T:
        """Only another program's lock is waited for with a limit, and never this process's queue.

        A caller that finds the file locked leaves the connection to the others between its tries.
        """
        if connection.user == threading.get_ident():
            raise StoreError(
                f"A signal handler or log handler used the store {self.name} in the middle of a "
                "call to it. Do that after the call has returned."
            )
        deadline, runs = math.inf, -1
        while True:
            with connection.lock:
                try:
                    connection.user = threading.get_ident()
                    if self._closed:
                        raise ClosedError(f"The store {self.name} is closed. Open a new Threads.")
                    result = connection.run(begin, work)
                    connection.runs += begin is not None
                    return result
                except FileChangedError:
                    pass
                except sqlite3.Error as error:
                    code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
                    if code != "SQLITE_BUSY":
                        advice = _ADVICE.get(code, "If it is damaged, restore a backup.")
                        raise StoreError(
                            f"Cannot use the store {self.name}: {error}. {advice}"
                        ) from error
                finally:
                    connection.user = None
            if runs != connection.runs:  # The file is only busy, if others of ours have got in.
                deadline, runs = time.monotonic() + self._wait.allowed(), connection.runs
            if time.monotonic() > deadline:
                break
            time.sleep(BUSY_SECONDS)  # Some kinds of SQLITE_BUSY come without any wait.
        self._wait.expired()
        raise StoreError(
            f"The store {self.name} has been locked for too long. Nothing was changed. Find the "
            "program that holds a transaction open on it, then try again."
        )

    def close(self) -> None:
        self._emptying.stop()
        self._empty_log_if_due()
        self._closed = True
        for connection in (self._reader, self._writer):
            with connection.lock:
                connection.close()


def _delete_some_messages(db: Session, thread: int) -> bool:
    """Return whether they are all gone."""
    deadline = time.monotonic() + _DELETE_SECONDS
    while db.execute(
        "DELETE FROM haymow_messages WHERE rowid IN "
        "(SELECT rowid FROM haymow_messages WHERE thread = ? LIMIT ?)",
        *(thread, _DELETED_AT_ONCE),
    ):
        if time.monotonic() > deadline:
            return False
    db.execute("DELETE FROM haymow_deletions WHERE thread = ?", thread)
    return True
