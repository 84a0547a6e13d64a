import asyncio
import contextvars
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from haymow import BusyError, ClosedError, StoreError, ThreadNotFoundError, Threads
from haymow.threads import _locks, aacquire_lock, acquire_lock, bound_to, open_store, write_state
from haymow.threads._stores._sqlite import SQLiteStore
from support import guests
from support.instances import eventually, said
from support.processes import count_under_the_lock, hold_the_lock, processes, receive
from support.stores import DictStore, UserDatabase, run_sql, tables
from support.timing import SOON


@pytest.fixture
def rivals(location):
    """One thread, as two processes have it."""
    keeper = guests.keeper()
    with Threads(location, component=keeper) as one, Threads(location, component=keeper) as other:
        yield one.open("a", create=True), other.open("a")


def is_free(thread):
    def attempt():
        with thread.lock(wait=0):
            return True

    try:
        return contextvars.Context().run(attempt)
    except BusyError:
        return False


def lose(location):
    """As when a holder was suspended, and another run came and went."""
    run_sql(location, "DELETE FROM haymow_locks")


@pytest.mark.slow
def test_processes_take_turns(location, start):
    with Threads(location) as threads:
        thread = threads.open("a", create=True)
        barrier = processes.Barrier(3)
        for _, pipe in [start(count_under_the_lock, location, 15, barrier) for _ in range(3)][::-1]:
            receive(pipe)
        assert thread.history() == said(*map(str, range(45)))


def test_python_threads_that_share_one_object_take_turns(rivals):
    thread = rivals[0]

    def count(_):
        with thread.lock(wait=100):
            thread.extend(said(str(len(thread.history()))))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(count, range(30)))
    assert thread.history() == said(*map(str, range(30)))


def test_a_wait_ends_in_busy_error_and_leaves_no_trace(rivals, location):
    ours, theirs = rivals
    with ours.lock():
        began = time.monotonic()
        with pytest.raises(BusyError, match=r"thread 'a'.*within 0.3 s"), theirs.lock(wait=0.3):
            pass
        assert 0.3 <= time.monotonic() - began < SOON
        assert not is_free(ours)
        assert is_free(ours.fork())
        theirs.extend(said("A writer that does not ask is not kept out."))
    assert tables(location)["haymow_locks"] == []


def test_a_wait_ends_on_time_even_if_the_file_is_locked(threads, path):
    thread = threads.create()
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        began = time.monotonic()
        with pytest.raises(StoreError, match="has been locked"), thread.lock(wait=0):
            pass
        assert time.monotonic() - began < SOON
    assert is_free(thread)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_wait_ends_on_time_if_the_file_is_locked_once_it_has_begun(threads, path, is_async):
    def wait():
        if is_async:
            asyncio.run(aacquire_lock(theirs, 1))
        else:
            acquire_lock(theirs, 1)

    ours = threads.open("a", create=True)
    with Threads(path) as rival, ours.lock(), ThreadPoolExecutor(1) as pool:
        theirs = rival.open("a")
        waiting = pool.submit(wait)
        eventually(lambda: len(tables(str(path))["haymow_locks"]) == 2)
        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert isinstance(waiting.exception(SOON), BusyError)


def test_closing_waits_for_a_locked_file_once_however_many_locks_it_holds(path):
    with closing(SQLiteStore(str(path), wait=1)) as store, Threads(store) as threads:
        holds = [acquire_lock(threads.create()) for _ in range(12)]
        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            began = time.monotonic()
            threads.close()
            assert time.monotonic() - began < SOON
    assert not any(hold.is_active for hold in holds)


def test_a_holder_that_asks_again_at_once_goes_behind_those_who_wait(rivals, location):
    ours, theirs = rivals

    def wait_and_write():
        with theirs.lock(wait=100):
            theirs.extend(said("theirs"))

    with ThreadPoolExecutor(1) as pool:
        with ours.lock():
            pool.submit(wait_and_write)
            eventually(lambda: len(tables(location)["haymow_locks"]) == 2)
        with ours.lock(wait=100):
            assert ours.history() == said("theirs")


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_exception_frees_it(rivals, error):
    with pytest.raises(error), rivals[0].lock():
        raise error
    assert is_free(rivals[1])


@pytest.mark.slow
def test_it_outlasts_its_lease_while_its_holder_lives_and_is_freed_by_kill_9(location, start):
    with Threads(location) as threads:
        thread = threads.open("a", create=True)
        process, pipe = start(hold_the_lock, location, 2)
        receive(pipe)
        with pytest.raises(BusyError), thread.lock(wait=3):
            pass
        process.kill()
        with thread.lock(wait=60):
            thread.clear()


def test_a_holder_that_lost_it_can_write_nothing(rivals, location):
    ours, theirs = rivals
    ours.extend(said("old"))
    with Threads(location) as threads, threads.open("a").lock():
        again = threads.open("a")
        run_sql(location, "UPDATE haymow_locks SET holder = 'stopped', expires = 0")
        with theirs.lock(wait=0):
            for write in (
                lambda: again.extend(said("stale")),
                lambda: again.replace(said("stale")),
                lambda: write_state(again, 1, if_version=0),
                lambda: threads.delete("a"),
                again.pop,
                again.clear,
            ):
                with pytest.raises(BusyError, match="lost the lock"):
                    write()
            theirs.extend(said("new"))
        with pytest.raises(BusyError):
            again.clear()
        assert again.history() == said("old", "new")


def test_a_lease_that_expired_with_no_rival_is_still_good(rivals, location):
    with rivals[0].lock():
        run_sql(location, "UPDATE haymow_locks SET expires = 0")
        rivals[0].extend(said("slow"))
    assert rivals[1].history() == said("slow")


def test_a_generator_whose_steps_run_in_other_contexts_is_fenced_and_frees_it(rivals, location):
    ours, theirs = rivals

    def stream():
        with ours.lock():
            yield
            with pytest.raises(BusyError):
                ours.clear()
        yield ours.clear()

    steps = stream()
    contextvars.Context().run(next, steps)
    lose(location)
    contextvars.Context().run(next, steps)
    assert is_free(ours)
    assert is_free(theirs)


def test_a_nested_run_shares_the_lock_and_may_outlast_the_outer_one(rivals):
    ours, theirs = rivals
    with ours.lock():
        with ours.lock(wait=0):
            ours.extend(said("nested"))
        assert not is_free(theirs)
        straggler = acquire_lock(ours, 0)
    assert not is_free(theirs)
    bound_to(ours, straggler).extend(said("late"))
    straggler.release()
    assert is_free(theirs)


def test_runs_that_are_nested_in_one_take_turns(rivals):
    outer = acquire_lock(rivals[0])
    within = bound_to(rivals[0], outer)
    first = acquire_lock(within, 0)
    with pytest.raises(BusyError):
        acquire_lock(within, 0)
    first.release()
    acquire_lock(within, 0).release()


def test_a_hold_goes_from_one_task_to_a_worker_thread_and_then_fences_for_good(rivals):
    ours, theirs = rivals
    hold = asyncio.run(aacquire_lock(ours))
    bound = bound_to(ours, hold)
    bound.extend(said("held"))
    assert not is_free(theirs)
    for _ in range(2):
        releaser = threading.Thread(target=hold.release)
        releaser.start()
        releaser.join()
    assert is_free(theirs)
    with pytest.raises(BusyError):
        bound.clear()


def test_a_hold_that_is_dropped_frees_itself(location, monkeypatch):
    monkeypatch.setattr(_locks, "_RENEWALS_PER_LEASE", 200)
    with Threads(location) as threads:
        thread = threads.create()
        acquire_lock(thread)
        with thread.lock(wait=SOON):
            thread.clear()


@pytest.mark.slow
@pytest.mark.parametrize("is_abandoned", [False, True])
def test_a_transaction_on_one_thread_costs_no_other_its_lease(url, monkeypatch, is_abandoned):
    import psycopg

    def expiry():
        mine = "SELECT expires FROM haymow_locks JOIN haymow_threads ON thread = serial"
        return run_sql(url, f"{mine} WHERE id = 'other'", fetch=True)

    monkeypatch.setattr(_locks, "_RENEWALS_PER_LEASE", 100)
    monkeypatch.setattr(_locks, "_STORE_WAIT_SECONDS", 0.2)
    with closing(open_store(url)) as store, Threads(store) as threads:
        store._wait.seconds = 600
        holds = [acquire_lock(threads.open(id, create=True)) for id in ("other", "jammed")]
        with psycopg.connect(url) as operator:
            operator.execute("DELETE FROM haymow_threads WHERE id = 'jammed'")
            if is_abandoned:
                holds.pop()
            for _ in range(3):
                before = expiry()
                eventually(lambda before=before: expiry() > before)


def test_closing_frees_it(location, rivals):
    threads = Threads(location)
    with threads.open("a").lock():
        threads.close()
        assert is_free(rivals[1])


def test_closing_ends_a_wait(threads):
    thread = threads.create()
    with ThreadPoolExecutor(1) as pool, thread.lock():
        waiter = pool.submit(acquire_lock, thread, 60)
        eventually(lambda: len(threads._locks._own()._claims) == 2)
        threads.close()
        assert isinstance(waiter.exception(SOON), ClosedError)


def test_a_thread_that_is_deleted_under_its_lock_stays_deleted(rivals, location):
    ours, _ = rivals
    with Threads(location) as eraser:
        with ours.lock():
            eraser.delete("a")
            assert tables(location)["haymow_locks"] == []
            with pytest.raises(ThreadNotFoundError):
                ours.extend(said("erased"))
            reborn = eraser.open("a", create=True)
            with pytest.raises(BusyError):
                ours.extend(said("erased"))
        assert reborn.history() == []
        eraser.delete("a")
    with pytest.raises(ThreadNotFoundError), ours.lock():
        pass


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_forked_child_neither_has_nor_frees_its_parents_lock(rivals, start):
    ours, theirs = rivals
    hold = acquire_lock(ours)

    def child(pipe):
        hold.release()
        with pytest.raises(BusyError):
            acquire_lock(ours, 0)
        pipe.send("kept out")

    with hold.current():
        assert receive(start(child)[1]) == "kept out"
    assert not is_free(theirs)


@pytest.mark.parametrize("store", [DictStore, lambda: UserDatabase().store()])
def test_a_store_without_locks_says_so_and_runs_still_take_turns_within_one_threads(store):
    with Threads(store(), component=guests.keeper()) as threads:
        thread = threads.create()
        with pytest.raises(StoreError, match="cannot lock a thread"), thread.lock():
            pass
        hold = acquire_lock(thread)
        bound_to(thread, hold).extend(said("held"))
        with pytest.raises(BusyError):
            acquire_lock(threads.open(thread.id), 0)
        hold.release()
        acquire_lock(thread, 0).release()
