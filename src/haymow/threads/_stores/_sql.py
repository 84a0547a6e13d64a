"""The tables and statements that SQLite and PostgreSQL share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from haymow.errors import StoreError
from haymow.threads._format import VERSION, describe_thread, too_new, unescape_name
from haymow.threads._stores._protocol import Change, Snapshot, first_row

T = TypeVar("T")

# How long a call waits for a lock or a server. It outlasts a component's default timeout, since a
# writer may hold a lock while its component runs.
WAIT_SECONDS = 15.0

_PAGE = 200

# `first_revision` is above every number that a deleted thread had. A new thread starts there, so
# revisions never repeat and yet nothing of a deleted thread, not even its id, has to be kept.
_SCHEMA = """
CREATE TABLE haymow_store (
    format {integer} NOT NULL,
    first_revision {integer} NOT NULL
);
CREATE TABLE haymow_threads (
    serial {serial},
    scope {name} NOT NULL,
    id {name} NOT NULL,
    revision {integer} NOT NULL,
    length {integer} NOT NULL,
    header TEXT NOT NULL,
    UNIQUE (scope, id)
);
CREATE INDEX haymow_threads_by_age ON haymow_threads (scope, serial);
CREATE TABLE haymow_messages (
    thread {integer} NOT NULL,
    position {integer} NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (thread, position)
);
CREATE TABLE haymow_states (
    thread {integer} PRIMARY KEY,
    version {integer} NOT NULL,
    state TEXT NOT NULL
)
"""


class Session(Protocol):
    """A connection. Statements mark their parameters with `?`."""

    def query(self, sql: str, *values: object) -> Sequence[tuple[Any, ...]]: ...

    def execute(self, sql: str, *values: object) -> int:
        """Return the number of rows that it changed."""

    def add_messages(self, thread: int, start: int, rows: Sequence[str]) -> None: ...


class _Head(NamedTuple):
    serial: int
    revision: int
    length: int
    header: str

    def snapshot(self, rows: Sequence[str] = ()) -> Snapshot:
        return Snapshot(revision=self.revision, header=self.header, length=self.length, rows=rows)


class SqlStore(ABC):
    """A `Store`, given a way to run transactions."""

    name: str
    """What errors call it."""

    _LOCKING: ClassVar[str]
    """The clause with which a SELECT keeps other writers from its rows."""

    @abstractmethod
    def _reading(self, work: Callable[[Session], T], *, snapshot: bool = False) -> T:
        """Run `work`. With `snapshot`, all its statements see the same moment."""

    @abstractmethod
    def _writing(self, work: Callable[[Session], T]) -> T:
        """Run `work` in a transaction, again if need be, and commit exactly one of the runs."""

    @abstractmethod
    def close(self) -> None: ...

    def _create_tables(self, db: Session, *, serial: str, integer: str, name: str) -> None:
        for statement in _SCHEMA.format(serial=serial, integer=integer, name=name).split(";"):
            db.execute(statement.strip())
        db.execute("INSERT INTO haymow_store VALUES (?, 0)", VERSION)

    def _absent(self) -> StoreError:
        return StoreError(f"There is no haymow store at {self.name}. Check the spelling.")

    def _check_format(self, db: Session) -> None:
        match db.query("SELECT format FROM haymow_store"):
            case [(int(version),)] if version > VERSION:
                raise too_new(self.name, version)
            case [(version,)] if version == VERSION:
                return
        raise self._lacks("format")

    def _lacks(self, column: str) -> StoreError:
        return StoreError(
            f"{self.name} is damaged: its table haymow_store states no {column}. Restore a backup."
        )

    def create(
        self, scope: str, id: str, header: str, rows: Sequence[str], state: str | None, /
    ) -> bool:
        def work(db: Session) -> bool:
            if not db.execute(
                "INSERT INTO haymow_threads (scope, id, revision, length, header) "
                "VALUES (?, ?, 0, ?, ?) ON CONFLICT (scope, id) DO NOTHING",
                *(scope, id, len(rows), header),
            ):
                return False
            # Read after the insert, which may have waited for a delete of this id to commit.
            found = db.query(
                "SELECT serial, first_revision FROM haymow_threads, haymow_store "
                "WHERE scope = ? AND id = ?",
                *(scope, id),
            )
            if len(found) != 1 or not isinstance(found[0][1], int):
                raise self._lacks("first_revision")
            [(serial, revision)] = found
            db.execute("UPDATE haymow_threads SET revision = ? WHERE serial = ?", revision, serial)
            if rows:
                db.add_messages(serial, 0, rows)
            if state is not None:
                db.execute(
                    "INSERT INTO haymow_states VALUES (?, ?, ?)", serial, revision + 1, state
                )
            return True

        return self._writing(work)

    def read(self, scope: str, id: str, start: int | None, /) -> Snapshot | None:
        def work(db: Session) -> Snapshot | None:
            head = self._head(db, scope, id)
            return head and head.snapshot(self._rows(db, scope, id, head, start))

        # Most reads find nothing new, and one statement needs no transaction.
        if start is None or start > 0:
            head = self._reading(lambda db: self._head(db, scope, id))
            if head is None or first_row(start, head.length) == head.length:
                return head and head.snapshot()
        return self._reading(work, snapshot=True)

    def update(
        self, scope: str, id: str, start: int | None, decide: Callable[[Snapshot], Change], /
    ) -> int | None:
        def work(db: Session) -> int | None:
            head = self._head(db, scope, id, self._LOCKING)
            if head is None:
                return None
            change = decide(head.snapshot(self._rows(db, scope, id, head, start)))
            if change.keep < head.length or not change.keep:
                db.execute(
                    "DELETE FROM haymow_messages WHERE thread = ? AND position >= ?",
                    *(head.serial, change.keep),
                )
            if change.rows:
                db.add_messages(head.serial, change.keep, change.rows)
            db.execute(
                "UPDATE haymow_threads SET revision = ?, length = ?, header = ? WHERE serial = ?",
                *(head.revision + 1, change.keep + len(change.rows), change.header, head.serial),
            )
            return head.revision + 1

        return self._writing(work)

    def delete(self, scope: str, id: str, /) -> bool:
        def work(db: Session) -> bool:
            head = self._head(db, scope, id, self._LOCKING)
            if head is None:
                return False
            above = max(head.revision, self._state_version(db, scope, id, head)) + 1
            db.execute(
                "UPDATE haymow_store SET first_revision = ? WHERE first_revision < ?", above, above
            )
            db.execute("DELETE FROM haymow_messages WHERE thread = ?", head.serial)
            db.execute("DELETE FROM haymow_states WHERE thread = ?", head.serial)
            db.execute("DELETE FROM haymow_threads WHERE serial = ?", head.serial)
            return True

        return self._writing(work)

    def list(self, scope: str, /) -> Iterator[tuple[str, Snapshot]]:
        before = 2**63 - 1

        def page(db: Session) -> Sequence[tuple[Any, ...]]:
            return db.query(
                "SELECT id, serial, revision, length, header FROM haymow_threads "
                "WHERE scope = ? AND serial < ? ORDER BY serial DESC LIMIT ?",
                *(scope, before, _PAGE),
            )

        # Page by page, so that nothing is held while the caller works, or after it loses interest.
        while found := self._reading(page):
            for id, *columns in found:
                head = self._checked(scope, id, columns)
                before = head.serial
                yield id, head.snapshot()

    def read_state(self, scope: str, id: str, /) -> tuple[int, str] | None:
        found = self._reading(
            lambda db: db.query(
                "SELECT version, state FROM haymow_threads JOIN haymow_states ON thread = serial "
                "WHERE scope = ? AND id = ?",
                *(scope, id),
            )
        )
        return found[0] if found else None

    def write_state(self, scope: str, id: str, state: str, if_version: int, /) -> int | None:
        def work(db: Session) -> int | None:
            head = self._head(db, scope, id, self._LOCKING)
            if head is None or self._state_version(db, scope, id, head) != if_version:
                return None
            # The revision is above every version that an earlier thread with this id had.
            version = (if_version or head.revision) + 1
            db.execute(
                "INSERT INTO haymow_states VALUES (?, ?, ?) ON CONFLICT (thread) "
                "DO UPDATE SET version = excluded.version, state = excluded.state",
                *(head.serial, version, state),
            )
            return version

        return self._writing(work)

    def _head(self, db: Session, scope: str, id: str, locking: str = "") -> _Head | None:
        found = db.query(
            "SELECT serial, revision, length, header FROM haymow_threads "
            f"WHERE scope = ? AND id = ? {locking}",
            *(scope, id),
        )
        return self._checked(scope, id, found[0]) if found else None

    def _checked(self, scope: str, id: str, columns: Sequence[Any]) -> _Head:
        # SQLite lets any column hold any type.
        match columns:
            case [serial, int(revision), int(length), header] if length >= 0:
                return _Head(serial, revision, length, header)
        raise self._damaged(scope, id, "its revision or length in haymow_threads is not a count")

    def _rows(
        self, db: Session, scope: str, id: str, head: _Head, start: int | None
    ) -> Sequence[str]:
        first = first_row(start, head.length)
        # A read from row 0 always queries, or a length damaged to 0 would hide every message.
        if first == head.length and start != 0:
            return ()
        found = db.query(
            "SELECT position, message FROM haymow_messages "
            "WHERE thread = ? AND position >= ? ORDER BY position",
            *(head.serial, first),
        )
        if len(found) != head.length - first or (found and found[-1][0] != head.length - 1):
            present = {position for position, _ in found}
            missing = next((n for n in range(first, head.length) if n not in present), None)
            raise self._damaged(
                scope,
                id,
                f"it has more messages than its length, {head.length}"
                if missing is None
                else f"message {missing} is missing from haymow_messages",
            )
        return [row for _, row in found]

    def _state_version(self, db: Session, scope: str, id: str, head: _Head) -> int:
        match db.query("SELECT version FROM haymow_states WHERE thread = ?", head.serial):
            case []:
                return 0
            case [(int(version),)]:
                return version
        raise self._damaged(scope, id, "its version in haymow_states is not a count")

    def _damaged(self, scope: str, id: str, cause: str) -> StoreError:
        return StoreError(
            f"The {describe_thread(unescape_name(scope), unescape_name(id))} in {self.name} is "
            f"damaged: {cause}. Fix the row, or restore a backup."
        )
