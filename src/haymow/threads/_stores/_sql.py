"""The statements that SQLite and PostgreSQL share."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from haymow.errors import StoreError
from haymow.threads._format import VERSION, Header, describe_thread, too_new, unescape_name
from haymow.threads._stores._optional import KeyStore, NotHolderError, PagedStore, RetentionStore
from haymow.threads._stores._protocol import Change, Snapshot, first_row
from haymow.threads._stores._schema import IS_KEY
from haymow.threads._stores._waiting import waiting_at_most

T = TypeVar("T")

LARGEST = 2**63 - 1

# A page of messages ends at this many, or with the one that brings it to this size.
PAGE_ROWS = 16_384
PAGE_BYTES = 4 << 20

_LISTED_AT_ONCE = 200

# A migration that waits for a lock makes other writers wait behind it. So it soon gives up.
_MIGRATION_WAIT_SECONDS = 3.0

RUN_MIGRATE = (
    "As the owner of its tables, run `haymow threads migrate --store STORE`. "
    "With --dry-run, that prints the SQL instead."
)


class Session(Protocol):
    """A connection. Statements write their parameters as `?`."""

    def query(self, sql: str, *values: object) -> Sequence[tuple[Any, ...]]: ...

    def execute(self, sql: str, *values: object) -> int:
        """Return the number of rows that it changed."""

    def add_messages(self, thread: int, start: int, rows: Sequence[str]) -> None: ...

    def page(self, thread: int, start: int, stop: int) -> Sequence[tuple[int, str]]:
        """The positions and messages in this range, until they come to `PAGE_BYTES`."""


class Head(NamedTuple):
    serial: int
    revision: int
    length: int
    header: str

    def snapshot(self, rows: Sequence[str] = ()) -> Snapshot:
        return Snapshot(revision=self.revision, header=self.header, length=self.length, rows=rows)


class SqlStore(PagedStore, KeyStore, RetentionStore):
    """A `Store`, given a way to run transactions."""

    name: str
    """What errors call it."""

    _LOCKING: ClassVar[str]
    """The clause with which a SELECT keeps other writers from its rows."""

    _LOCKING_OR_SKIPPING: ClassVar[str]
    """The same, but it leaves out the rows that another writer has."""

    _NOW: ClassVar[str]
    """The database's time, in milliseconds since 1970."""

    _migrated = False

    @abstractmethod
    def _reading(self, work: Callable[[Session], T], *, snapshot: bool = False) -> T:
        """Run `work`. With `snapshot`, all its statements see the same moment."""

    @abstractmethod
    def _writing(self, work: Callable[[Session], T]) -> T:
        """Run `work` in a transaction, again if need be, and commit exactly one of the runs."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def pending_migration(self) -> Sequence[Sequence[str]]:
        """The transactions that `migrate` would run, each as a list of statements."""

    @abstractmethod
    def migrate(self) -> None:
        """Add what the store lacks. It may be interrupted, repeated and raced."""

    @abstractmethod
    def _has_added_tables(self) -> bool: ...

    def _try_to_migrate(self) -> None:
        """Migrate as the store is opened. If that fails it can be read, and a write tries again."""
        with suppress(StoreError), waiting_at_most(_MIGRATION_WAIT_SECONDS):
            self.migrate()

    def _is_migrated(self) -> bool:
        """Whether the added tables can be used. Another process may have made them by now."""
        self._migrated = self._migrated or self._has_added_tables()
        return self._migrated

    def _require_migrated(self) -> None:
        """A writer without the table of locks would ignore the runs that hold them."""
        if self._is_migrated():
            return
        try:
            with waiting_at_most(_MIGRATION_WAIT_SECONDS):
                self.migrate()
        except StoreError as error:
            if not self._is_migrated():
                raise StoreError(
                    f"{self.name} cannot be written until it is migrated. {RUN_MIGRATE} "
                    f"Migrating it from here failed: {error}"
                ) from None

    def _changing(self, work: Callable[[Session], T]) -> T:
        """`_writing`, for work on the threads themselves."""
        self._require_migrated()
        return self._writing(work)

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
        return self._changing(lambda db: self._insert(db, scope, id, header, rows, state))

    def create_copy(
        self,
        scope: str,
        id: str,
        header: str,
        rows: Sequence[str],
        state: str | None,
        source: str,
        check: Callable[[Snapshot | None], None],
        /,
    ) -> bool:
        def work(db: Session) -> bool:
            if not self._insert(db, scope, id, header, rows, state):
                return False
            # Last, so that the source's writers wait only for the commit.
            head = self._head(db, scope, source, self._LOCKING)
            check(head and head.snapshot())
            return True

        return self._changing(work)

    def _insert(
        self, db: Session, scope: str, id: str, header: str, rows: Sequence[str], state: str | None
    ) -> bool:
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
            db.execute("INSERT INTO haymow_states VALUES (?, ?, ?)", serial, revision + 1, state)
        return True

    def read(self, scope: str, id: str, start: int | None, /) -> Snapshot | None:
        return self._read(scope, id, start, paged=False)

    def read_page(self, scope: str, id: str, start: int, /) -> Snapshot | None:
        return self._read(scope, id, start, paged=True)

    def find_keys(
        self, scope: str, id: str | None, rows: Sequence[str], /
    ) -> Sequence[tuple[str, int, str]]:
        # SQLite takes the tables of a CROSS JOIN in the order given, and so starts at the index.
        sql = (
            "SELECT id, position, message FROM haymow_messages CROSS JOIN haymow_threads "
            f"WHERE {IS_KEY} AND message IN ({', '.join('?' * len(rows))}) "
            f"AND thread = serial AND scope = ?{'' if id is None else ' AND id = ?'}"
        )
        names = (scope,) if id is None else (scope, id)
        return self._reading(lambda db: db.query(sql, *rows, *names)) if rows else []

    def _read(self, scope: str, id: str, start: int | None, *, paged: bool) -> Snapshot | None:
        def work(db: Session) -> Snapshot | None:
            head = self._head(db, scope, id)
            return head and head.snapshot(self._rows(db, scope, id, head, start, paged=paged))

        # Most reads find nothing new, and one statement needs no transaction.
        if start is None or start > 0:
            head = self._reading(lambda db: self._head(db, scope, id))
            if head is None or first_row(start, head.length) == head.length:
                return head and head.snapshot()
        return self._reading(work, snapshot=True)

    def update(
        self,
        scope: str,
        id: str,
        start: int | None,
        decide: Callable[[Snapshot], Change],
        /,
        holder: str | None = None,
    ) -> int | None:
        def work(db: Session) -> int | None:
            head = self._head_for_write(db, scope, id, holder)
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

        return self._changing(work)

    def delete(self, scope: str, id: str, /, holder: str | None = None) -> bool:
        return self._delete(scope, id, lambda db: self._head_for_write(db, scope, id, holder))

    def delete_unchanged(self, scope: str, id: str, header: str, /) -> bool:
        def find(db: Session) -> Head | None:
            head = self._head(db, scope, id, self._LOCKING)
            if head is None or head.header != header:
                return None
            live = f"SELECT 1 FROM haymow_locks WHERE thread = ? AND expires >= {self._NOW}"
            return None if db.query(live, head.serial) else head

        return self._delete(scope, id, find)

    def _delete(self, scope: str, id: str, find: Callable[[Session], Head | None]) -> bool:
        def work(db: Session) -> bool:
            if (head := find(db)) is None:
                return False
            db.execute("DELETE FROM haymow_messages WHERE thread = ?", head.serial)
            self._delete_all_but_messages(db, scope, id, head)
            return True

        return self._changing(work)

    def _delete_all_but_messages(self, db: Session, scope: str, id: str, head: Head) -> None:
        above = max(head.revision, self._state_version(db, scope, id, head)) + 1
        db.execute("DELETE FROM haymow_states WHERE thread = ?", head.serial)
        db.execute("DELETE FROM haymow_threads WHERE serial = ?", head.serial)
        # Last, since every other delete may wait for this row.
        db.execute(
            "UPDATE haymow_store SET first_revision = ? WHERE first_revision < ?", above, above
        )

    def list_scopes(self) -> Iterator[str]:
        comparison, last = ">=", ""

        def page(db: Session) -> Sequence[tuple[Any, ...]]:
            return db.query(
                f"SELECT DISTINCT scope FROM haymow_threads WHERE scope {comparison} ? "
                "ORDER BY scope LIMIT ?",
                *(last, _LISTED_AT_ONCE),
            )

        while found := self._reading(page):
            yield from (scope for (scope,) in found)
            comparison, last = ">", found[-1][0]

    def list(self, scope: str, /) -> Iterator[tuple[str, Snapshot]]:
        before = LARGEST

        def page(db: Session) -> Sequence[tuple[Any, ...]]:
            return db.query(
                "SELECT id, serial, revision, length, header FROM haymow_threads "
                "WHERE scope = ? AND serial < ? ORDER BY serial DESC LIMIT ?",
                *(scope, before, _LISTED_AT_ONCE),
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

    def write_state(
        self, scope: str, id: str, state: str, if_version: int, /, holder: str | None = None
    ) -> int | None:
        def work(db: Session) -> int | None:
            head = self._head_for_write(db, scope, id, holder)
            if head is None or self._state_version(db, scope, id, head) != if_version:
                return None
            # The revision is above every version that an earlier thread with this id had.
            version = (if_version or head.revision) + 1
            db.execute(
                "INSERT INTO haymow_states VALUES (?, ?, ?) ON CONFLICT (thread) "
                "DO UPDATE SET version = excluded.version, state = excluded.state",
                *(head.serial, version, state),
            )
            # Or a purge by age would take a workspace whose memory alone is in use.
            with suppress(ValueError):
                header = Header.decode(head.header).appended(labels=()).encode()
                db.execute(
                    "UPDATE haymow_threads SET header = ? WHERE serial = ?", header, head.serial
                )
            return version

        return self._changing(work)

    def _head_for_write(self, db: Session, scope: str, id: str, holder: str | None) -> Head | None:
        head = self._head(db, scope, id, self._LOCKING)
        if head is not None and holder is not None:
            first = "SELECT holder FROM haymow_locks WHERE thread = ? ORDER BY ticket LIMIT 1"
            if db.query(first, head.serial) != [(holder,)]:
                raise NotHolderError
        return head

    def _head(self, db: Session, scope: str, id: str, locking: str = "") -> Head | None:
        found = db.query(
            "SELECT serial, revision, length, header FROM haymow_threads "
            f"WHERE scope = ? AND id = ? {locking}",
            *(scope, id),
        )
        return self._checked(scope, id, found[0]) if found else None

    def _checked(self, scope: str, id: str, columns: Sequence[Any]) -> Head:
        # SQLite lets any column hold any type.
        match columns:
            case [serial, int(revision), int(length), header] if length >= 0:
                return Head(serial, revision, length, header)
        raise self._damaged(scope, id, "its revision or length in haymow_threads is not a count")

    def _rows(
        self,
        db: Session,
        scope: str,
        id: str,
        head: Head,
        start: int | None,
        *,
        paged: bool = False,
    ) -> Sequence[str]:
        first = first_row(start, head.length)
        # A read from row 0 always queries, or a length damaged to 0 would hide every message.
        if first == head.length and start != 0:
            return ()
        end = head.length
        if paged:
            # Always past the end, if that is near, so as to notice a length that is too small.
            stop = first + PAGE_ROWS if end - first > PAGE_ROWS else LARGEST
            found = db.page(head.serial, first, stop)
            # A page that missing rows cut short is no error yet: the next one comes back empty.
            end = min(end, first + max(len(found), 1))
        else:
            found = db.query(
                "SELECT position, message FROM haymow_messages "
                "WHERE thread = ? AND position >= ? ORDER BY position",
                *(head.serial, first),
            )
        if len(found) != end - first or (found and found[-1][0] != end - 1):
            present = {position for position, _ in found}
            missing = next((n for n in range(first, end) if n not in present), None)
            raise self._damaged(
                scope,
                id,
                f"it has more messages than its length, {head.length}"
                if missing is None
                else f"message {missing} is missing from haymow_messages",
            )
        return [row for _, row in found]

    def _state_version(self, db: Session, scope: str, id: str, head: Head) -> int:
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
