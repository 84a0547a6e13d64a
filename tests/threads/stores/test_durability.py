import random
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from haymow import ConflictError, Message, StoreError
from haymow.threads import Change, Threads
from haymow.threads._stores._sqlite import SQLiteStore
from support.crash import kill_writers
from support.processes import (
    BATCH,
    batch,
    processes,
    receive,
    write_in_step,
    write_past_a_size_limit,
    write_until_killed,
)
from support.timing import SOON


@pytest.mark.slow
def test_kill_9_loses_no_acknowledged_batch_and_leaves_no_half(location, start):
    is_sqlite = not location.startswith("postgresql://")
    chance = random.Random(6)
    expected = {}
    for run in range(50 if is_sqlite else 15):
        id = f"thread-{run // 5}"
        process, pipe = start(write_until_killed, location, id, run)
        acknowledged = 0
        # Most die among their writes, and the rest while they open, or recover, the store.
        if run % 5:
            assert receive(pipe) == "ready"
        if run % 5 > 2:  # However slow the machine, these have something to lose.
            acknowledged = receive(pipe) + 1
        time.sleep(chance.uniform(0, 0.02))
        process.kill()
        process.join()
        with pipe, pytest.raises((EOFError, OSError)):  # noqa: PT012
            while True:
                acknowledged += pipe.recv() != "ready"

        with Threads(location) as threads:
            thread = threads.open(id, create=True)
            # A server may still be at the last commit. A refused write waits for its lock.
            with pytest.raises(ConflictError):
                thread.clear(if_revision=-1)
            history = thread.history()
        before = expected.get(id, [])
        stored = (len(history) - len(before)) // BATCH
        assert stored in (acknowledged, acknowledged + 1)
        added = [m for n in range(stored) for m in batch(f"{run}.{n}", size=n % 4 * 3000)]
        assert history == before + added
        expected[id] = history

    if is_sqlite:
        with closing(sqlite3.connect(location)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
def test_a_few_rounds_of_make_crash_lose_nothing(location):
    assert kill_writers(location, 5).total() == 5


@pytest.mark.slow
def test_four_processes_lose_nothing_and_agree_on_the_order(location, start):
    count, barrier = 100, processes.Barrier(4)
    pipes = [start(write_in_step, location, worker, count, barrier)[1] for worker in range(4)]
    results = [receive(pipe) for pipe in pipes]

    names = {
        revision: f"{worker}.{n}"
        for worker, (revisions, _) in enumerate(results)
        for n, revision in enumerate(revisions)
    }
    assert len(names) == 4 * count
    order = [message.text for revision in sorted(names) for message in batch(names[revision])]
    with Threads(location) as threads:
        assert [message.text for message in threads.open("shared").history()] == order
    for revisions, view in results:
        assert revisions == sorted(revisions)
        assert view == order


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
def test_a_forked_child_goes_on_with_the_threads_that_it_inherits(location, start):
    threads = Threads(location)
    thread = threads.open("a", create=True)
    thread.push(Message.user("parent"))
    go = processes.Event()

    def child(pipe):
        pipe.send(thread.push(Message.user("child")))
        go.wait(60)
        pipe.send(thread.push(Message.user("orphan")))

    process, pipe = start(child)
    receive(pipe)
    thread.push(Message.user("parent again"))
    # If the child held no lock of its own, this would delete the log that it goes on writing to.
    threads.close()
    go.set()
    receive(pipe)
    process.join()
    with Threads(location) as again:
        texts = [message.text for message in again.open("a").history()]
    assert texts == ["parent", "child", "parent again", "orphan"]


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("in_memory", [False, True])
def test_a_fork_in_the_middle_of_a_write_does_not_hang_the_child(path, start, in_memory):
    writing = threading.Event()

    def decide(snapshot):
        writing.set()
        time.sleep(0.1)
        return Change(header=snapshot.header, keep=0)

    def child(pipe):
        thread.push(Message.user("child"))
        pipe.send(thread.messages())

    with Threads(":memory:" if in_memory else path) as threads:
        thread = threads.open("a", create=True)
        writer = threading.Thread(target=threads._store.update, args=("", "a", None, decide))
        writer.start()
        writing.wait(60)
        _, pipe = start(child)
        writer.join()
        assert pipe.poll(20), "the child hangs"
        assert pipe.recv() == [Message.user("child")]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_write_that_the_system_refuses_stores_nothing(path, start):
    _, pipe = start(write_past_a_size_limit, path)
    error = receive(pipe)
    assert isinstance(error, StoreError)
    assert str(path) in str(error)
    assert receive(pipe) == batch("before") + batch("after")


def test_a_full_disk_stores_nothing_and_says_so(path):
    with closing(SQLiteStore(str(path))) as store, Threads(store) as threads:
        thread = threads.create()
        thread.extend(batch("before"))
        store._writer.query("PRAGMA max_page_count = 50")
        with pytest.raises(StoreError, match=r"agent\.db.*disk is full.*Free some"):
            thread.extend(batch("lost", size=100_000))
        assert thread.messages() == thread.history() == batch("before")


def test_a_locked_database_refuses_writes_and_still_serves_reads(path):
    with closing(SQLiteStore(str(path), wait=0.2)) as store, Threads(store) as threads:
        thread = threads.create()
        thread.extend(batch("before"))
        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(StoreError, match=r"agent\.db has been locked"):
                thread.extend(batch("lost"))
            assert thread.messages() == batch("before")
        thread.extend(batch("after"))
        assert thread.messages() == thread.history() == batch("before") + batch("after")


@pytest.mark.slow
def test_the_file_grows_with_the_messages_and_not_with_their_square(path):
    sizes, written = [], 0
    for half in range(2):
        with closing(SQLiteStore(str(path))) as store, Threads(store) as threads:
            store._writer.query("PRAGMA synchronous = OFF")  # It has no bearing on the size.
            thread = threads.open("long", create=True)
            for turn in range(5000):
                text = f"Turn {half}.{turn}: how much hay is left in the north barn?"
                thread.extend([Message.user(text), Message.assistant(text)])
                written += 2 * len(f'{{"role":"user","content":"{text}"}}')
        sizes.append(path.stat().st_size)
    assert sizes[1] < 2.1 * sizes[0]
    assert sizes[1] < 2 * written


@pytest.mark.parametrize("one_thread", [True, False])
def test_callers_who_queue_for_a_locked_file_each_wait_only_as_long_as_one(path, one_thread):
    with closing(SQLiteStore(str(path), wait=1)) as store, Threads(store) as threads:
        queued = [threads.open("a" if one_thread else str(n), create=True) for n in range(12)]
        for thread in queued:
            thread.messages()
        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            began = time.monotonic()
            with ThreadPoolExecutor(len(queued)) as pool:
                writes = [pool.submit(thread.extend, batch("lost")) for thread in queued]
            assert time.monotonic() - began < SOON
    assert all("has been locked" in str(write.exception()) for write in writes)


def test_a_write_waits_for_those_of_its_own_process_however_slow_they_are(path):
    entered = threading.Event()

    def decide(snapshot):
        entered.set()
        time.sleep(0.3)
        return Change(header=snapshot.header, keep=0)

    with closing(SQLiteStore(str(path), wait=0.05)) as store, Threads(store) as threads:
        thread = threads.open("a", create=True)
        thread.messages()
        with ThreadPoolExecutor() as pool:
            pool.submit(store.update, "", "a", None, decide)
            entered.wait(60)
            thread.extend(batch("queued"))
        assert thread.history() == batch("queued")


def test_a_write_from_within_another_is_refused_and_does_not_hang(path):
    with closing(SQLiteStore(str(path))) as store, Threads(store) as threads:
        thread = threads.open("a", create=True)
        with pytest.raises(StoreError, match="in the middle of a call"):
            store.update("", "a", None, lambda _: thread.clear())
