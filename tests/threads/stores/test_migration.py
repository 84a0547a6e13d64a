import itertools
import logging
import sys
from uuid import uuid4

import pytest

from haymow import StoreError, Threads
from haymow.threads import acquire_lock, bound_to, open_store
from haymow.threads._checkpoints import write_checkpoint
from haymow.threads._stores import _sql
from support.instances import said
from support.postgres import PASSWORD
from support.processes import die_while_migrating, open_and_lock, processes, receive
from support.stores import restore, run_sql, tables

RELEASED = ("haymow_store", "haymow_threads", "haymow_messages", "haymow_states")
ADDED = {"haymow_locks", "haymow_checkpoints"}


def released_rows(location):
    found = tables(location)
    return {name: found[name] for name in RELEASED}


def test_opening_adds_tables_and_changes_nothing_that_the_release_reads(location):
    restore(location)
    before = released_rows(location)
    Threads(location).close()
    assert tables(location).keys() >= ADDED
    assert released_rows(location) == before


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_kill_9_after_any_statement_leaves_a_store_that_the_next_process_migrates(location, start):
    restore(location)
    before = released_rows(location)
    for statements in itertools.count(1):
        process, _ = start(die_while_migrating, location, statements)
        process.join(120)
        assert released_rows(location) == before
        assert ADDED & tables(location).keys() in (set(), ADDED)
        if process.exitcode == 0:
            break
    assert statements > 5
    store = open_store(location, create=False)
    assert not store.pending_migration()
    store.close()


@pytest.mark.slow
def test_workers_that_race_to_migrate_can_all_lock(location, start):
    restore(location)
    barrier = processes.Barrier(4)
    pipes = [start(open_and_lock, location, barrier)[1] for _ in range(4)]
    assert [receive(pipe) for pipe in pipes] == ["locked"] * 4


def test_what_a_worker_of_the_release_removes_leaves_no_checkpoint_or_lock(location):
    restore(location)
    with Threads(location) as threads, (thread := threads.open("50%\0", scope="ada")).lock():
        for length in (4, 8):
            assert write_checkpoint(thread._stored, "s", thread._stored.read(), length, b"")
        # The statements of its pop, and of its delete.
        run_sql(location, "DELETE FROM haymow_messages WHERE thread = 1 AND position >= 7")
        assert len(tables(location)["haymow_checkpoints"]) == 1
        run_sql(location, "DELETE FROM haymow_messages WHERE thread = 1")
        run_sql(location, "DELETE FROM haymow_threads WHERE serial = 1")
        assert [tables(location)[name] for name in ADDED] == [[], []]


@pytest.mark.slow
def test_a_role_that_cannot_migrate_works_on_and_is_told_what_to_run(url, caplog):
    restore(url)
    role = f"agent_{uuid4().hex}"
    run_sql(url, f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    run_sql(url, f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}")
    with Threads(url.replace("//haymow:", f"//{role}:")) as threads:
        thread = threads.create()
        hold = acquire_lock(thread)
        bound_to(thread, hold).replace(said("a"))
        hold.release()
        assert not write_checkpoint(thread._stored, "s", thread._stored.read(), 1, b"")
        assert threads.purge(scope="ada") == 1
        with pytest.raises(StoreError, match="haymow threads migrate"), thread.lock():
            pass
        [warning] = [record for record in caplog.records if record.levelno >= logging.WARNING]
        assert "haymow threads migrate" in warning.message

        run_sql(url, "CREATE PUBLICATION everything FOR ALL TABLES")
        with pytest.raises(StoreError, match="haymow threads migrate"):
            threads.delete(thread.id)

        Threads(url).close()  # As the owner. The role needs neither a grant nor a restart.
        with thread.lock():
            assert write_checkpoint(thread._stored, "s", thread._stored.read(), 1, b"")
            threads.delete(thread.id)


@pytest.mark.slow
def test_the_new_tables_get_the_schema_and_the_owner_of_the_old(url):
    restore(url)
    role = f"owner_{uuid4().hex}"
    run_sql(url, f"CREATE ROLE {role}; ALTER TABLE haymow_threads OWNER TO {role}")
    run_sql(url, "CREATE SCHEMA haymow")  # The search path starts with the user's name.
    Threads(url).close()
    query = "SELECT schemaname, tableowner FROM pg_tables WHERE tablename = 'haymow_locks'"
    assert run_sql(url, query, fetch=True) == [("public", role)]


@pytest.mark.slow
def test_a_migration_that_is_held_up_gives_way_and_is_tried_again(url, monkeypatch):
    import psycopg

    restore(url)
    monkeypatch.setattr(_sql, "_MIGRATION_WAIT_SECONDS", 0.5)
    with psycopg.connect(url) as other:
        other.execute("SELECT FROM haymow_threads FOR UPDATE")
        threads = Threads(url)
        thread = threads.create()
        assert not ADDED & tables(url).keys()
    monkeypatch.undo()
    monkeypatch.setattr(_sql, "_MIGRATION_RETRY_SECONDS", 0)
    with threads, thread.lock():
        assert len(tables(url)["haymow_locks"]) == 1
