"""What replays cost, and when they happen."""

import logging
import random
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import haymow
from haymow import ConflictError, Message, PushError, StoreError, Threads, TrapError
from haymow.threads import open_store
from haymow.threads._replay import _rebuilding
from haymow.threads._stores import _sql
from support import guests
from support.instances import alive, eventually, load, said
from support.stores import run_sql

MIB = 1 << 20


@pytest.fixture
def store(location, monkeypatch):
    """Its pages have 10 rows."""
    monkeypatch.setattr(_sql, "PAGE_ROWS", 10)
    with closing(open_store(location)) as store:
        yield store


@pytest.fixture
def rival(store):
    """Another process's handle on a thread of 35 messages."""
    with Threads(store, component=guests.keeper()) as threads:
        thread = threads.open("a", create=True)
        thread.extend(said(*map(str, range(35))))
        yield thread


def before_each(store, method, action):
    """Run `action` before each call of the store's method, but for those that it makes itself."""
    original = getattr(store, method)

    def patched(*arguments):
        setattr(store, method, original)
        try:
            action()
        finally:
            setattr(store, method, patched)
        return original(*arguments)

    setattr(store, method, patched)


@pytest.fixture
def replays(caplog):
    caplog.set_level(logging.INFO, "haymow.threads")
    return lambda: [record.replay for record in caplog.records if hasattr(record, "replay")]


@pytest.mark.slow
def test_a_replay_holds_a_few_pages_and_not_the_journal(location):
    forgetful = haymow.load(guests.keeper(push="(return (call $ok (i32.const 0) (i32.const 0)))"))
    with Threads(location, component=forgetful, max_open=0) as threads:
        thread = threads.create()
        thread.extend(said("x" * (MIB // 2)) * 160)
        tracemalloc.start()
        try:
            assert thread.messages() == []
            assert tracemalloc.get_traced_memory()[1] < 40 * MIB
        finally:
            tracemalloc.stop()


def test_a_read_that_spans_pages_shows_one_moment_whatever_others_do(store, rival):
    chance, moments = random.Random(6), []

    def meddle():
        action = chance.choice(["pop", "pop", "pop many", "add", "add", "replace"])
        if action == "replace":
            rival.replace(said(*(str(chance.random()) for _ in range(35))))
        for _ in range({"pop": 1, "pop many": 12}.get(action, 0)):
            rival.pop()
        if action != "pop":
            rival.extend(said(*(str(chance.random()) for _ in range(chance.randrange(14)))))
        moments.append(rival.history())

    before_each(store, "read_page", meddle)
    thread = Threads(store, component=guests.keeper()).open("a")
    for read in [thread.messages, thread.history] * 12:
        assert read() == moments[-1]
    for limit in [1, 12, 25, 1000] * 6:
        moments.clear()
        assert thread.history(limit=limit) == moments[-1][-limit:]


@pytest.mark.parametrize(("text", "kind"), [("!", PushError), ("#", TrapError)])
def test_a_message_on_a_later_page_is_named_by_its_place_in_the_journal(store, rival, text, kind):
    rival.extend(said(text, "after"))
    with pytest.raises(kind, match="stored message 35 "):
        Threads(store, component=guests.moody()).open("a").messages()


@pytest.mark.parametrize("position", [9, 10, 34])
def test_a_message_that_is_missing_at_a_pages_edge_is_named(rival, location, position):
    run_sql(location, f"DELETE FROM haymow_messages WHERE position = {position}")
    with pytest.raises(StoreError, match=f"message {position} is missing"):
        rival.history()


def test_a_write_gets_past_a_rival_that_keeps_popping_with_no_replay_under_the_lock(
    store, rival, monkeypatch
):
    rival.extend(said("more") * 400)
    locked, taken_locked = [], []
    update, take = store.update, _rebuilding.Follower.take

    def watched_update(scope, id, start, decide):
        def watched(snapshot):
            locked.append(True)
            try:
                return decide(snapshot)
            finally:
                locked.clear()

        return update(scope, id, start, watched)

    def watched_take(follower, journal, page, **options):
        taken_locked.extend(page.rows if locked else ())
        take(follower, journal, page, **options)

    store.update = watched_update
    monkeypatch.setattr(_rebuilding.Follower, "take", watched_take)
    before_each(store, "update", lambda: [rival.pop(), rival.pop()])
    thread = Threads(store, component=guests.keeper()).open("a")
    thread.extend(said("ours"))
    assert 0 < len(taken_locked) <= 16
    assert thread.messages() == rival.history()
    assert thread.history(limit=1) == said("ours")


def test_a_write_gives_up_on_a_long_thread_that_keeps_being_replaced(store, rival):
    before_each(store, "update", lambda: rival.replace(said("theirs") * 300))
    with pytest.raises(ConflictError, match="faster than it could be replayed"):
        Threads(store, component=guests.keeper()).open("a").extend(said("ours"))
    assert rival.history() == said("theirs") * 300


def test_each_replay_is_logged_with_its_reason(threads, path, replays):
    thread = threads.open("a", create=True, component=guests.moody())
    thread.extend(said("a", "b"))
    with Threads(path) as other:
        other.open("a").pop()
    thread.messages()
    with pytest.raises(PushError):
        thread.extend(said("!"))
    thread.messages()
    thread.messages()
    threads.open("a", component=guests.keeper()).messages()
    found = [(replay["id"], replay["messages"], replay["reason"]) for replay in replays()]
    assert found == [("a", 1, reason) for reason in ("rewritten", "write failed", "not open")]


def test_a_view_that_cannot_be_read_names_the_thread_and_the_ways_out(threads):
    thread = threads.open("a", create=True, component=guests.keeper(messages=guests.TRAP))
    thread.extend(said("a", "b"))
    ways = r"view of thread 'a'.*its 2 messages.*Limits\(memory=.*\"window\".*replace\(\).*crashed"
    with pytest.raises(TrapError, match=ways):
        thread.messages()


def test_instances_are_evicted_by_size_but_never_the_last_one_used(path):
    keeper = load(guests.keeper(), memory=1 << 30)
    with Threads(path, component=keeper, max_memory=12 * MIB) as threads:
        for _ in range(4):
            threads.create().extend(said("small"))
        assert alive(keeper) == 4
        large = threads.create()
        large.extend(said("x" * 4 * MIB))
        large.messages()
        assert (len(keeper.made), alive(keeper)) == (5, 1)


def test_a_thread_that_is_reopened_only_to_be_written_to_counts_at_its_size(path):
    keeper = load(guests.keeper(), memory=1 << 30)
    with Threads(path, component=keeper, max_open=0) as threads:
        for id in "ab":
            threads.open(id, create=True).extend(said("x" * (MIB // 16)) * 32)
    with Threads(path, component=keeper, max_memory=12 * MIB) as threads:
        for id in "ab":
            threads.open(id).extend(said("small"))
        assert alive(keeper) == 1


def test_a_crowd_builds_no_more_instances_at_once_than_fit(path):
    keeper, most = load(guests.keeper()), []
    with Threads(path, component=keeper) as threads:
        ids = [threads.create().id for _ in range(12)]
    with closing(open_store(path)) as store, ThreadPoolExecutor(len(ids)) as pool:
        update = store.update

        def slow_update(*arguments):
            time.sleep(0.02)
            most.append(alive(keeper))
            return update(*arguments)

        store.update = slow_update
        with Threads(store, component=keeper, max_memory=7 * MIB) as threads:
            list(pool.map(lambda id: threads.open(id).extend(said("a")), ids))
    assert len(most) == len(ids)
    assert max(most) <= 4


def test_the_python_threads_of_a_crowd_count_towards_max_memory(path):
    keeper, together = load(guests.keeper()), threading.Barrier(16)
    with (
        closing(open_store(path)) as store,
        ThreadPoolExecutor(together.parties) as pool,
        Threads(store, component=keeper, max_memory=35 * MIB) as threads,
    ):
        crowd = [threads.create() for _ in range(together.parties)]
        assert [thread.messages() for thread in crowd] == [[]] * alive(keeper)
        read_page = store.read_page
        store.read_page = lambda *place: (together.wait(60), read_page(*place))[1]
        list(pool.map(lambda thread: thread.messages(), crowd))
        assert alive(keeper) == len(crowd) - 1


def test_a_replay_that_runs_out_of_time_blames_the_limit_and_not_the_message(threads):
    threads.open("a", create=True, component=guests.keeper()).extend(said("~"))
    with pytest.raises(TrapError, match=r"higher Limits\(timeout") as raised:
        threads.open("a", component=load(guests.moody(), timeout=0.1)).messages()
    assert "pop()" not in str(raised.value)


def test_an_idle_instance_is_evicted_with_no_further_call(path):
    keeper = load(guests.keeper())
    with Threads(path, component=keeper, max_idle=0.05) as threads:
        thread = threads.create()
        thread.extend(said("a"))
        eventually(lambda: alive(keeper) == 0)
        assert thread.messages() == said("a")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such limit")
def test_instances_leave_half_of_the_file_descriptors_free(path, monkeypatch):
    stack = load([guests.passing_on(), guests.passing_on(), guests.keeper()])
    with monkeypatch.context() as patch:
        patch.setattr("resource.getrlimit", lambda _: (50, 50))
        threads = Threads(path, component=stack)
    with threads:
        for _ in range(10):
            threads.create().messages()
        assert alive(stack) == 4  # Each takes six.


def test_a_swollen_instance_is_replaced_once_and_not_on_every_turn(threads, replays):
    nothing = "(return (call $ok (i32.const 0) (i32.const 0)))"
    blind = load(guests.keeper(messages=nothing), memory=1 << 30)
    thread = threads.create(component=blind)
    thread.push(Message.user("x" * 2 * MIB))
    thread.messages()
    assert alive(blind) == 0
    for text in ("small", "x" * 2 * MIB, "small"):
        thread.extend(said(text))
        thread.messages()
    assert [replay["reason"] for replay in replays()] == ["swollen"]
