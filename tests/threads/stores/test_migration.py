import itertools
import sys
from contextlib import closing
from uuid import uuid4

import pytest

from haymow import StoreError, Threads
from haymow.threads import acquire_lock, open_store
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


def test_opening_adds_tables_and_changes_no_row(location):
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


def test_a_store_that_was_opened_to_be_read_is_migrated_by_its_first_write(location):
    restore(location)
    with closing(open_store(location, create=False)) as store, Threads(store) as threads:
        assert threads.open("50%\0", scope="ada").messages()
        assert not ADDED & tables(location).keys()
        with threads.create().lock():
            assert len(tables(location)["haymow_locks"]) == 1


@pytest.mark.slow
def test_a_role_that_cannot_migrate_reads_and_is_told_what_to_run_before_it_writes(url):
    restore(url)
    role = f"agent_{uuid4().hex}"
    run_sql(url, f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    run_sql(url, f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}")
    with Threads(url.replace("//haymow:", f"//{role}:")) as threads:
        thread, before = threads.open("50%\0", scope="ada"), released_rows(url)
        assert thread.messages() == thread.history() != []
        for write in (
            threads.create,
            lambda: acquire_lock(thread),
            lambda: thread.replace(said("a")),
            lambda: threads.purge(scope="ada"),
        ):
            with pytest.raises(StoreError, match="haymow threads migrate"):
                write()
        assert released_rows(url) == before

        Threads(url).close()  # As the owner. The role needs neither a grant nor a restart.
        with thread.lock():
            assert write_checkpoint(thread._stored, "s", thread._stored.read(), 1, b"")
            threads.delete(thread.id, scope="ada")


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
        with pytest.raises(StoreError, match="haymow threads migrate"):
            threads.create()
    with threads, threads.create().lock():
        assert len(tables(url)["haymow_locks"]) == 1
