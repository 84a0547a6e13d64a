"""The store for many machines."""

import math
import os
import re
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import UUID, uuid4

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from haymow.errors import ClosedError, StoreError
from haymow.threads._stores._pool import Pool
from haymow.threads._stores._schema import (
    KEY_INDEX,
    POSTGRES_KEY,
    POSTGRES_MIGRATION,
    POSTGRES_TABLES,
)
from haymow.threads._stores._sql import PAGE_BYTES, RUN_MIGRATE, Session, T
from haymow.threads._stores._sql_checkpoints import SqlCheckpoints
from haymow.threads._stores._sql_locks import SqlLocks
from haymow.threads._stores._waiting import WAIT_SECONDS, WaitLimit, queueing

_RECONNECT_SECONDS = 0.1
# The server's lock_timeout starts again for each lock that a statement meets. So it is kept short,
# and we ask again, which also lets others have the connection in between.
_LOCK_SECONDS = 1.0
_SETUP_LOCK = int.from_bytes(b"haymow")

# The URL overrides these. Without them, a server that vanishes is noticed only after hours.
_DEFAULTS = {
    "fallback_application_name": "haymow",
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}

# Set for each transaction, so as to hold behind a pooler and whatever the server's defaults are.
_BEGIN_WRITE = """
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL idle_in_transaction_session_timeout = '60s';
SELECT set_config('synchronous_commit', 'on', true)
WHERE current_setting('synchronous_commit') = 'off'
"""

_FIXED = {
    "client_encoding": "UTF8",
    "autocommit": True,
    # A pooler may run each transaction on another connection, which lacks a prepared statement.
    "prepare_threshold": None,
}

# Options of the URL that are ours and not libpq's, with their defaults.
_POOL_OPTIONS = {"pool_size": 10, "pool_idle_timeout": 60}

_HAS_ADDED_TABLES = """
SELECT count(*) = 8 FROM unnest(ARRAY['haymow_locks', 'haymow_checkpoints']) AS added,
    unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) AS privilege
WHERE has_table_privilege(to_regclass(added), privilege)
"""
_HAS_KEY = "SELECT 1 FROM pg_index WHERE indrelid = 'haymow_store'::regclass AND indisprimary"
_MAY_MIGRATE = """
SELECT pg_has_role(relowner, 'USAGE') AND has_schema_privilege(relnamespace, 'CREATE')
FROM pg_class WHERE oid = 'haymow_threads'::regclass
"""

_ADVICE = {
    "53100": "Free some disk space on the server, then try again.",
    "55P03": "The thread or a table is locked: find the session that holds it, then try again.",
    "3F000": "Create the schema that the search_path names.",
    "42501": "Grant the role what it lacks.",
    "55000": RUN_MIGRATE,  # A published table has no key.
    "25006": "Connect to the primary server.",
}


class _Session:
    def __init__(self, connection: psycopg.Connection[Any], wait: float) -> None:
        self._connection = connection
        self._lock_timeout = f"SET LOCAL lock_timeout = {max(1, round(wait * 1000))};"

    def _run(self, sql: str, values: tuple[object, ...]) -> psycopg.Cursor[Any]:
        sql = sql.replace("?", "%s")
        if self._connection.info.transaction_status != TransactionStatus.IDLE:
            return self._connection.execute(sql, values or None)
        # Even a read waits for a locked table. Statements that are sent as one text share a
        # transaction, which a BEGIN among them keeps open, so the limit costs no round trip.
        cursor = psycopg.ClientCursor(self._connection)
        cursor.execute(self._lock_timeout + sql, values or None)
        cursor.nextset()
        return cursor

    def query(self, sql: str, *values: object) -> Sequence[tuple[Any, ...]]:
        return self._run(sql, values).fetchall()

    def execute(self, sql: str, *values: object) -> int:
        return self._run(sql, values).rowcount

    def add_messages(self, thread: int, start: int, rows: Sequence[str]) -> None:
        self.execute(
            "INSERT INTO haymow_messages SELECT ?::bigint, ?::bigint + number - 1, message "
            "FROM unnest(%b::text[]) WITH ORDINALITY AS added (message, number)",
            *(thread, start, list(rows)),
        )

    def page(self, thread: int, start: int, stop: int) -> Sequence[tuple[int, str]]:
        # octet_length reads no more of a large message than its size.
        return self.query(
            "SELECT position, message FROM (SELECT position, message, "
            "sum(octet_length(message)) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING) AS total "
            "FROM haymow_messages WHERE thread = ? AND position >= ? AND position < ?) AS sized "
            "WHERE total - octet_length(message) < ? ORDER BY position",
            *(thread, start, stop, PAGE_BYTES),
        )


def _take_pool_options(url: str) -> tuple[str, dict[str, int]]:
    """The URL as libpq should see it, and the options that were taken out."""
    address, separator, query = url.partition("?")
    options, others = dict(_POOL_OPTIONS), []
    for option in query.split("&"):
        name, _, value = option.partition("=")
        if name not in options:
            others.append(option)
        elif re.fullmatch("[1-9][0-9]{0,5}", value):
            options[name] = int(value)
        else:
            raise StoreError(f"The URL's {name} must be a whole number from 1 to 999999.")
    return address + separator + "&".join(others), options


def _parse(url: str) -> dict[str, Any]:
    # A stray @ or / makes libpq take part of the password for the host or the database, which its
    # errors then quote. So do its complaints about the URL itself, which are therefore dropped.
    if re.fullmatch(r"\w+://([^@/]*@)?[^@?\0]*(\?[^\0]*)?", url):
        with suppress(psycopg.Error, UnicodeError):
            settings = conninfo_to_dict(url)
            if re.fullmatch(r"[\d,]*", str(settings.get("port", ""))):
                return settings
    raise StoreError(
        "The PostgreSQL URL is not valid. Write it as postgresql://user:password@host:port/name, "
        "with any of @ / ? % in the password percent-encoded."
    )


def _pending_migration(db: Session) -> Sequence[Sequence[str]]:
    tables = [] if db.query(_HAS_ADDED_TABLES)[0][0] else [POSTGRES_MIGRATION]
    # Keys are found without their index too, only more slowly.
    index = [] if db.query("SELECT to_regclass('haymow_keys')")[0][0] else [[KEY_INDEX]]
    return [*tables, *index] if db.query(_HAS_KEY) else [*tables, *index, POSTGRES_KEY]


class PostgresStore(SqlLocks, SqlCheckpoints):
    _LOCKING = "FOR UPDATE"
    _LOCKING_OR_SKIPPING = "FOR UPDATE SKIP LOCKED"
    _NOW = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint"

    def __init__(self, url: str, *, create: bool = True, wait: float = WAIT_SECONDS) -> None:
        url, options = _take_pool_options(url)
        stated = _parse(url)
        self._settings: dict[str, Any] = {**_DEFAULTS, **stated, **_FIXED}
        self._new_pool = partial(
            Pool, self._settings, options["pool_size"], options["pool_idle_timeout"]
        )
        port = f":{stated['port']}" if "port" in stated else ""
        self.name = f"postgresql://{stated.get('host', '')}{port}/{stated.get('dbname', '')}"
        self._wait = WaitLimit(wait)
        self._spent_receipts: deque[UUID] = deque()
        self._pools: dict[int, Pool] = {}
        self._closed = False
        self._connect_and_set_up(create)
        if create and not self._migrated:
            self._try_to_migrate()

    def _connect_and_set_up(self, create: bool) -> None:
        # Not through `_run`, which would take a wrong password for a reason to keep trying.
        try:
            with psycopg.connect(**self._settings) as connection:
                self._set_up(_Session(connection, self._wait.seconds), create)
            return
        except psycopg.Error as error:
            failure = self._failure(error, "Check the URL, and that the server is running.")
        raise failure  # Outside `except`, since psycopg's error holds the password.

    def _set_up(self, db: Session, create: bool) -> None:
        def is_ready() -> bool:
            return bool(
                db.query(
                    "SELECT 1 FROM pg_tables "
                    "WHERE tablename = 'haymow_store' AND schemaname = ANY(current_schemas(false))"
                )
            )

        [(encoding,)] = db.query("SHOW server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise StoreError(
                f"{self.name} has the encoding {encoding}, which cannot hold every message. "
                "Use a database that was created with ENCODING 'UTF8'."
            )
        if not is_ready():
            if not create:
                raise self._absent()
            db.execute(_BEGIN_WRITE)
            db.query("SELECT pg_advisory_xact_lock(?::bigint)", _SETUP_LOCK)
            if not is_ready():
                self._create_tables(db)
            db.execute("COMMIT")
        self._check_format(db)
        self._migrated = not _pending_migration(db)
        # Each process leaves its last receipt behind. One that only reads need not sweep them up.
        with suppress(psycopg.errors.InsufficientPrivilege, psycopg.errors.ReadOnlySqlTransaction):
            db.execute(
                "DELETE FROM haymow_receipts WHERE token IN (SELECT token FROM haymow_receipts "
                "WHERE issued < now() - interval '1 day' FOR UPDATE SKIP LOCKED)"
            )

    def _create_tables(self, db: Session) -> None:
        with suppress(psycopg.errors.InsufficientPrivilege):
            for statement in (*POSTGRES_TABLES, *POSTGRES_KEY, *POSTGRES_MIGRATION, KEY_INDEX):
                db.execute(statement)
            return
        raise StoreError(
            f"{self.name} has no haymow tables on this role's search_path, and the role may not "
            "create them. Run haymow.Threads(URL).close() once as a role that may, then grant this "
            "one SELECT, INSERT, UPDATE and DELETE on the tables named haymow_*."
        )

    def _has_added_tables(self) -> bool:
        return bool(self._reading(lambda db: db.query(_HAS_ADDED_TABLES))[0][0])

    def pending_migration(self) -> Sequence[Sequence[str]]:
        return self._reading(_pending_migration)

    def migrate(self) -> None:
        def transaction(statements: Sequence[str], db: Session) -> None:
            for statement in (_BEGIN_WRITE, *statements, "COMMIT"):
                db.execute(statement)

        for statements in self.pending_migration():
            # Asked first, since any writer could take the migration's lock, and then only fail.
            if not self._reading(lambda db: db.query(_MAY_MIGRATE))[0][0]:
                raise StoreError(
                    f"This role does not own the tables of {self.name}, so it may not add to them. "
                    "If haymow_locks and haymow_checkpoints exist, grant it what it has on "
                    "haymow_threads."
                )
            self._run(partial(transaction, statements))

    def finish_deleting(self) -> None:
        """A delete is one transaction here, since it locks only its own thread."""

    def overwrite_removed(self) -> None:
        """The server's log and its vacuum are for its operator to manage."""

    def _pool(self) -> Pool:
        # A child must neither use nor close the connections that it shares with its parent.
        process = os.getpid()
        pool = self._pools.get(process) or self._pools.setdefault(process, self._new_pool())
        if self._closed:
            raise ClosedError(f"The store {self.name} is closed. Open a new Threads.")
        return pool

    def _reading(self, work: Callable[[Session], T], *, snapshot: bool = False) -> T:
        def transaction(db: Session) -> T:
            db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            result = work(db)
            db.execute("COMMIT")
            return result

        return self._run(transaction if snapshot else work)

    def _writing(self, work: Callable[[Session], T]) -> T:
        # If the connection breaks during COMMIT, only the database knows what happened. So each
        # write leaves a receipt, and a second try that finds it returns the first one's result.
        token = uuid4()
        in_doubt: list[T] = []
        spent = []
        with suppress(IndexError):
            spent.append(self._spent_receipts.popleft())

        def transaction(db: Session) -> T:
            db.execute(_BEGIN_WRITE)
            # This waits for the first try to end, if the server is still at it.
            if not db.execute(
                "WITH swept AS (DELETE FROM haymow_receipts WHERE token = ANY(?::uuid[])) "
                "INSERT INTO haymow_receipts (token) VALUES (?) ON CONFLICT DO NOTHING",
                *(spent, token),
            ):
                db.execute("ROLLBACK")
                return in_doubt[0]
            in_doubt.clear()
            in_doubt.append(work(db))
            db.execute("COMMIT")
            return in_doubt[0]

        try:
            result = self._run(transaction)
        except BaseException as error:
            self._spent_receipts.extend(spent)
            if not in_doubt or not isinstance(error, StoreError):
                raise
            raise StoreError(
                f"{error} The write may or may not have been stored: read before you repeat it."
            ) from None
        self._spent_receipts.append(token)
        return result

    def _run(self, work: Callable[[Session], T]) -> T:
        """Run `work` on a connection, and again while that breaks, meets a lock or is a standby's.

        The limit runs from the first such try, since a wait in the pool's queue is no failure.
        """
        deadline = math.inf
        with queueing():
            while True:
                pool, connection, may_retry = self._pool(), None, True
                left = max(min(deadline - time.monotonic(), self._wait.allowed()), 0)
                try:
                    # On leaving, this rolls back whatever an exception left open.
                    with pool.connection(left) as connection:
                        deadline = min(deadline, time.monotonic() + self._wait.allowed())
                        try:
                            left = min(deadline - time.monotonic(), _LOCK_SECONDS)
                            return work(_Session(connection, left))
                        except psycopg.errors.ReadOnlySqlTransaction:
                            # After a failover, a new connection may reach the new primary.
                            connection.close()
                            pool.close_idle()
                            raise
                        finally:
                            may_retry = connection.closed
                except psycopg.Error as error:
                    # A server that shuts down says so a moment before it hangs up.
                    may_retry |= error.diag.severity_nonlocalized == "FATAL"
                    is_locked = isinstance(error, psycopg.errors.LockNotAvailable)
                    failure = self._failure(error, "Check the server, then try again.")
                if not (may_retry or is_locked):
                    raise failure
                deadline = min(deadline, time.monotonic() + self._wait.allowed())
                if not is_locked:
                    time.sleep(_RECONNECT_SECONDS)
                if time.monotonic() >= deadline:
                    self._wait.expired()
                    raise failure

    def _failure(self, error: psycopg.Error, advice: str) -> StoreError:
        # The rest of a server's report can quote a message.
        cause = (error.diag.message_primary or str(error)).strip().partition("\n")[0].rstrip(".")
        advice = _ADVICE.get(error.sqlstate or "", advice)
        # libpq never prints a password, but a user's name is often the same word.
        if password := self._settings.get("password"):
            cause = re.sub(rf"(?<!\w){re.escape(str(password))}(?!\w)", "***", cause)
        return StoreError(f"Cannot use the store {self.name}: {cause}. {advice}")

    def close(self) -> None:
        self._closed = True
        if pool := self._pools.get(os.getpid()):
            pool.close()
