import logging
import os
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from haymow import StoreError
from haymow.threads import Threads
from haymow.threads._thread import read_state, write_state
from support.instances import eventually
from support.postgres import PASSWORD, PgBouncer, Relay, find_pgbouncer
from support.processes import batch
from support.stores import restore
from support.timing import SOON

psycopg = pytest.importorskip("psycopg")

from haymow.threads._stores._postgres import PostgresStore  # noqa: E402

pytestmark = pytest.mark.slow


@pytest.fixture
def relay(server):
    with closing(Relay(server.port)) as relay:
        yield relay


@pytest.fixture
def admin(url):
    with psycopg.connect(url, autocommit=True) as connection:
        yield connection


def test_writers_ride_out_a_restart_and_a_crash(server, url):
    stop, written, failures = threading.Event(), [0, 0], []
    progress = threading.Semaphore(0)

    def write(threads, worker):
        try:
            thread = threads.open("a")
            while not stop.is_set():
                thread.extend(batch(f"{worker}.{written[worker]}"))
                written[worker] += 1
                progress.release()
        except Exception as error:
            failures.append(error)

    def await_progress():
        while progress.acquire(blocking=False):
            pass
        for _ in range(10):
            assert progress.acquire(timeout=60), failures

    with (
        closing(PostgresStore(url, wait=60)) as store,
        Threads(store) as one,
        Threads(store) as other,
    ):
        thread = one.open("a", create=True)
        writers = [threading.Thread(target=write, args=pair) for pair in [(one, 0), (other, 1)]]
        for writer in writers:
            writer.start()
        try:
            for mode in ("fast", "immediate"):
                await_progress()
                server.stop(mode)
                server.start()
            await_progress()
        finally:
            stop.set()
            for writer in writers:
                writer.join()
        history = thread.history()
        assert thread.messages() == history
    assert not failures
    for worker, count in enumerate(written):
        ours = [message for message in history if message.text.startswith(f"{worker}.")]
        assert ours == [message for n in range(count) for message in batch(f"{worker}.{n}")]


def test_a_server_that_stays_away_gives_an_error_until_it_returns(server, url, caplog):
    caplog.set_level(logging.DEBUG)
    with closing(PostgresStore(url, wait=2)) as store, Threads(store) as threads:
        thread = threads.create()
        thread.extend(batch("before"))
        server.stop()
        try:
            with pytest.raises(StoreError, match=r"127\.0\.0\.1.*connection") as raised:
                thread.extend(batch("lost"))
        finally:
            server.start()
        store._wait.seconds = 60
        thread.extend(batch("after"))
        assert thread.messages() == batch("before") + batch("after")
    assert PASSWORD not in str(raised.value) + caplog.text
    assert not isinstance(raised.value.__context__, psycopg.Error)


@pytest.mark.parametrize("lost", ["request", "answer"])
def test_each_write_happens_once_when_its_commit_is_cut_off(server, database, relay, lost):
    def cut(write, *arguments, **options):
        relay.cut = lost
        result = write(*arguments, **options)
        assert relay.cut is None
        return result

    with Threads(server.url(database, port=relay.port)) as threads:
        thread = cut(threads.create)
        thread.messages()
        first = thread.extend(batch("a"))
        assert cut(thread.extend, batch("b"), if_revision=first) == thread.revision == first + 1
        assert thread.messages() == batch("a") + batch("b")
        assert cut(thread.pop) == batch("b")[-1]
        assert thread.history() == batch("a") + batch("b")[:-1]
        assert (cut(write_state, thread, "x", if_version=0), "x") == read_state(thread)
        cut(threads.delete, thread.id)
        assert list(threads.list()) == []


def test_a_write_whose_fate_is_unknown_says_so(server, database, url, relay):
    through = server.url(database, port=relay.port)
    with closing(PostgresStore(through, wait=2)) as store, Threads(store) as threads:
        thread = threads.open("a", create=True)
        thread.extend(batch("a"))
        relay.cut, relay.refuse_after_cut = "answer", True
        with pytest.raises(StoreError, match="may or may not have been stored"):
            thread.extend(batch("b"))
    with Threads(url) as threads:
        assert threads.open("a").history() == batch("a") + batch("b")


def test_connections_that_reached_a_standby_are_not_kept(url, database, admin):
    with closing(PostgresStore(url, wait=0.3)) as store, Threads(store) as threads:
        thread = threads.open("a", create=True)
        # New sessions now answer a write as a standby's do, for as long as they last.
        admin.execute(f"ALTER DATABASE {database} SET default_transaction_read_only = on")
        store._pool().close_idle()
        with pytest.raises(StoreError, match="Connect to the primary"):
            thread.extend(batch("lost"))
        assert thread.history() == []
        admin.execute(f"ALTER DATABASE {database} RESET default_transaction_read_only")
        store._wait.seconds = 60
        thread.extend(batch("after"))
        assert thread.history() == batch("after")


def test_a_long_queue_for_the_pool_fails_nobody(url):
    def call(_):
        return store._reading(lambda db: db.query("SELECT 1 FROM pg_sleep(0.1)"))

    with closing(PostgresStore(url + "?pool_size=1")) as store, ThreadPoolExecutor(25) as workers:
        store._wait.seconds = 1.5
        assert list(workers.map(call, range(25))) == [[(1,)]] * 25


def test_the_store_starts_no_thread_that_a_fork_could_catch_holding_a_lock(url):
    before = set(threading.enumerate())
    with Threads(url) as threads:
        threads.create().clear()
        assert set(threading.enumerate()) <= before


def test_busy_callers_share_ten_connections_and_close_ends_them(url):
    rounds, used = [0] * 25, set()

    def call(worker):
        deadline = time.monotonic() + 30
        while min(rounds) < 2:  # Nobody makes way until everybody has had a turn.
            assert time.monotonic() < deadline
            with store._pool().connection(30) as connection:
                used.add(connection)
                connection.execute("SELECT pg_sleep(0.01)")
            rounds[worker] += 1

    with closing(PostgresStore(url)) as store, ThreadPoolExecutor(len(rounds)) as workers:
        list(workers.map(call, range(len(rounds))))
        with store._pool().connection(1):
            store.close()
    assert 1 < len(used) <= 10
    assert all(connection.closed for connection in used)


def test_the_url_sets_the_pools_size_and_idle_connections_are_given_back(url, admin):
    def connections():
        query = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pooled'"
        return admin.execute(query).fetchone()[0]

    options = "?pool_size=3&application_name=pooled&pool_idle_timeout=1"
    with closing(PostgresStore(url + options)) as store, Threads(store) as threads:
        with ExitStack() as borrowed:
            for _ in range(3):
                borrowed.enter_context(store._pool().connection(30))
            with pytest.raises(psycopg.OperationalError, match=r"all 3 connections.*pool_size"):
                borrowed.enter_context(store._pool().connection(0))
        eventually(lambda: connections() == 1)
        threads.create()
    eventually(lambda: connections() == 0)


@pytest.mark.parametrize("option", ["pool_size=0", "pool_size=many", "pool_idle_timeout"])
def test_a_wrong_pool_option_is_named(url, option):
    with pytest.raises(StoreError, match=f"{option.split('=')[0]} must be a whole number"):
        Threads(f"{url}?{option}")


def test_everything_works_behind_pgbouncer_in_transaction_mode(server, database, url):
    if not (program := find_pgbouncer()):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs pgbouncer")
    restore(url)

    def work(worker):
        with Threads(server.url(database, port=pooler.port)) as threads:
            thread = threads.open("a", create=True)
            for n in range(10):
                with thread.lock(wait=100):
                    thread.extend(batch(f"{worker}.{n}"), if_revision=thread.revision)
            thread.fork(str(worker)).pop()

    with closing(PgBouncer(program, server)) as pooler:
        with ThreadPoolExecutor(3) as workers:
            list(workers.map(work, range(3)))
        with Threads(server.url(database, port=pooler.port)) as threads:
            assert len(threads.open("a").messages()) == 90
            assert threads.purge(scope="") == 4


@pytest.mark.parametrize("is_old", [False, True])
def test_everything_can_be_removed_in_a_database_that_publishes_all_tables(url, admin, is_old):
    if is_old:
        restore(url)
    admin.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    with Threads(url) as threads:
        thread = threads.open("a", create=True)
        with thread.lock():
            thread.extend(batch("a"))
            write_state(thread, 1, if_version=0)
            thread.pop()
        threads.delete("a")
        assert list(threads.list()) == []


def test_writers_who_wait_for_a_locked_thread_leave_connections_for_the_others(url, admin):
    with closing(PostgresStore(url + "?pool_size=2", wait=60)) as store, Threads(store) as threads:
        locked, free = threads.open("a", create=True), threads.open("b", create=True)
        with ThreadPoolExecutor(2) as pool, admin.transaction():
            admin.execute("SELECT FROM haymow_threads WHERE id = 'a' FOR UPDATE")
            waiting = [pool.submit(locked.clear) for _ in range(2)]
            blocked = "SELECT count(*) FROM pg_locks WHERE NOT granted"
            eventually(lambda: admin.execute(blocked).fetchone() == (2,))
            began = time.monotonic()
            free.clear()
            assert time.monotonic() - began < SOON
        assert len({write.result() for write in waiting}) == 2


def test_receipts_do_not_pile_up(url, admin):
    with Threads(url) as threads:
        thread = threads.create()
        for n in range(20):
            thread.extend(batch(n))
    assert admin.execute("SELECT count(*) FROM haymow_receipts").fetchone() == (1,)
    admin.execute("UPDATE haymow_receipts SET issued = now() - interval '2 days'")
    Threads(url).close()
    assert admin.execute("SELECT count(*) FROM haymow_receipts").fetchone() == (0,)


def test_a_locked_thread_refuses_writes_and_holds_up_no_other(url, admin):
    with closing(PostgresStore(url, wait=1)) as store, Threads(store) as threads:
        locked, free = threads.open("a", create=True), threads.open("b", create=True)
        with admin.transaction():
            admin.execute("SELECT FROM haymow_threads WHERE id = 'a' FOR UPDATE")
            with pytest.raises(StoreError, match="is locked"):
                locked.extend(batch("lost"))
            assert locked.messages() == []
            free.extend(batch("b"))
        locked.extend(batch("a"))
        assert locked.messages() == batch("a")


def test_a_locked_table_gives_an_error_and_not_an_endless_wait(url, admin):
    with closing(PostgresStore(url, wait=60)) as store, Threads(store) as threads:
        threads.open("a", create=True).extend(batch("a"))
        thread = threads.open("a")
        thread.messages()
        store._wait.seconds = 0.05
        # Were there no limit, the wait would end here, and the call succeed.
        admin.execute("SET idle_in_transaction_session_timeout = '10s'")
        with admin.transaction():
            admin.execute("LOCK TABLE haymow_store, haymow_threads")
            for call in (
                thread.messages,
                thread.history,
                thread.clear,
                lambda: thread.extend(batch("lost")),
                lambda: list(threads.list()),
                lambda: PostgresStore(url, wait=0.05),
            ):
                with pytest.raises(StoreError, match="is locked"):
                    call()
        store._wait.seconds = 60
        assert thread.messages() == batch("a")
        # A pooler may hand the connection to another program, so no setting may outlive a call.
        with store._pool().connection(1) as connection:
            assert connection.execute("SHOW lock_timeout").fetchone() == ("0",)


def test_a_full_disk_stores_nothing_and_says_so(url, admin):
    with Threads(url) as threads:
        thread = threads.create()
        admin.execute(
            "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS "
            "$$ BEGIN RAISE disk_full; END $$;"
            "CREATE TRIGGER fail BEFORE UPDATE ON haymow_threads EXECUTE FUNCTION fail()"
        )
        with pytest.raises(StoreError, match="Free some disk space"):
            thread.extend(batch("lost"))
        assert thread.messages() == []
    assert admin.execute("SELECT count(*) FROM haymow_messages").fetchone() == (0,)


def test_the_servers_defaults_do_not_weaken_a_write(url, database, admin):
    admin.execute(f"ALTER DATABASE {database} SET synchronous_commit = off")
    admin.execute(f"ALTER DATABASE {database} SET default_transaction_isolation = serializable")
    with closing(PostgresStore(url)) as store:
        found = store._writing(
            lambda db: db.query("SHOW synchronous_commit") + db.query("SHOW transaction_isolation")
        )
    assert found == [("on",), ("read committed",)]


def test_it_lives_beside_other_tables_in_the_schema_that_the_url_chooses(url, admin):
    with pytest.raises(StoreError, match="Create the schema"):
        Threads(url + "?options=-csearch_path%3Dagents")
    admin.execute("CREATE SCHEMA agents; CREATE TABLE agents.messages (theirs text)")
    with Threads(url + "?options=-csearch_path%3Dagents") as threads:
        threads.create()
    assert admin.execute("SELECT count(*) FROM agents.haymow_threads").fetchone() == (1,)


def test_a_role_needs_only_to_read_and_write_the_tables(url, admin):
    admin.execute(f"CREATE ROLE agent LOGIN PASSWORD '{PASSWORD}'")
    admin.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC")  # The default from version 15.
    with pytest.raises(StoreError, match=r"no haymow tables.*Threads\(URL\).close\(\)"):
        Threads(url.replace("//haymow:", "//agent:"))
    Threads(url).close()
    admin.execute("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO agent")
    with Threads(url.replace("//haymow:", "//agent:")) as threads:
        thread = threads.create()
        thread.extend(batch("a"))
        threads.delete(thread.id)


def test_a_database_that_cannot_hold_unicode_is_refused(server, admin):
    admin.execute("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(StoreError, match="encoding LATIN1"):
        Threads(server.url("latin"))


@pytest.mark.parametrize(
    "pattern",
    [
        "postgresql://haymow:hunter2@{server}/postgres",
        "postgresql://hunter2:hunter2@{server}/postgres",
        "postgres://haymow@{server}/postgres?password=hunter2",
        "postgresql://haymow:hunter2@{server}/postgres?no_such_option=1",
        "postgresql://haymow:%hunter2@{server}/postgres",
        "postgresql://haymow:%ffhunter2@{server}/postgres",
        "postgresql://haymow:x@hunter2@{server}/postgres",
        "postgresql://haymow:x/hunter2@{server}/postgres",
        "postgresql://haymow:hunter2/x@{server}/postgres",
        "postgresql://haymow:hunter2@[{server}/postgres",
    ],
)
def test_no_error_shows_the_password(server, pattern):
    with pytest.raises(StoreError) as raised:
        Threads(pattern.format(server=f"127.0.0.1:{server.port}"))
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))
    assert raised.value.__context__ is None
