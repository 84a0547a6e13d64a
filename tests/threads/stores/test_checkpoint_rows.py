import itertools
import random
from contextlib import closing

import pytest

from haymow import Threads
from haymow.threads import open_store
from haymow.threads._checkpoints import read_checkpoint, write_checkpoint
from haymow.threads._stores import Checkpoint
from support import guests
from support.instances import said
from support.stores import DictStore, run_sql, tables


@pytest.fixture
def threads(location):
    with Threads(location, component=guests.keeper()) as threads:
        yield threads


@pytest.fixture
def thread(threads):
    thread = threads.open("a", create=True)
    thread.extend(said(*"abcd"))
    return thread


def save(thread, length, data=b"state", stack="stack"):
    return write_checkpoint(thread._stored, stack, thread._stored.read(), length, data)


def found(thread, upto=None, stack="stack"):
    restored = read_checkpoint(thread._stored, stack, upto)
    return restored and (restored.length, restored.data)


def test_the_latest_within_a_place_comes_back_exactly_for_its_own_stack(thread):
    revision, data = thread.revision, bytes(range(256)) * 99
    assert save(thread, 2, b"")
    assert save(thread, 4, b"replaced")
    assert save(thread, 4, data)
    assert [found(thread, upto) for upto in (None, 3, 1)] == [(4, data), (2, b""), None]
    assert found(thread, stack="other") is found(thread.fork()) is None
    assert thread.revision == revision


def test_none_ever_holds_a_removed_message(threads, location):
    chance, thread = random.Random(6), threads.open("a", create=True)
    checked = 0
    for step in range(150):
        action = chance.choice([*["add"] * 8, *["pop"] * 5, "clear", "replace", "delete", "purge"])
        if action == "add":
            thread.extend(said(f"{step},"))
            state = "".join(message.text for message in thread.history())
            assert save(thread, len(thread.history()), state.encode(), chance.choice("xy"))
        elif action == "replace":
            thread.replace(said(f"{step},") * 9)
        elif action in ("pop", "clear"):
            getattr(thread, action)()
        else:
            threads.delete("a") if action == "delete" else threads.purge(scope="")
            thread = threads.open("a", create=True)
        history = "".join(message.text for message in thread.history()).encode()
        for (data,) in run_sql(location, "SELECT data FROM haymow_checkpoints", fetch=True):
            assert history.startswith(data)
            checked += 1
    assert checked > 100


def test_a_pop_leaves_those_that_end_before_it(thread):
    save(thread, 3)
    save(thread, 4)
    thread.pop()
    assert found(thread) == (3, b"state")


def test_one_that_was_made_before_a_removal_is_not_stored_after_it(thread):
    journal = thread._stored
    seen = journal.read()
    thread.pop()
    thread.extend(said("other"))
    assert not write_checkpoint(journal, "stack", seen, 4, b"abcd")
    assert write_checkpoint(journal, "stack", seen, 3, b"abc")
    thread.replace(said(*"wxyz"))
    assert not write_checkpoint(journal, "stack", seen, 3, b"abc")
    assert found(thread) is None


def test_the_store_refuses_a_stale_revision_and_a_place_that_is_not_there(thread, location):
    with closing(open_store(location)) as store:
        for id, length, behind in [("a", 4, 1), ("a", 5, 0), ("a", 0, 0), ("b", 4, 0)]:
            checkpoint = Checkpoint(stack="stack", length=length, checksum="", data=b"")
            assert not store.write_checkpoint("", id, checkpoint, thread.revision - behind)


@pytest.mark.parametrize("damage", ["data = 'x'", "checksum = ''", "position = 2"])
def test_a_damaged_one_is_passed_over(thread, location, damage):
    save(thread, 2)
    save(thread, 4)
    run_sql(location, f"UPDATE haymow_checkpoints SET {damage} WHERE position = 3")
    assert found(thread) == (2, b"state")


def test_another_threads_is_not_used(thread, location):
    save(thread, 4)
    fork = thread.fork()
    run_sql(location, "UPDATE haymow_checkpoints SET thread = thread + 1")
    assert found(fork) is None


def test_they_do_not_pile_up(thread, location):
    for length in range(1, 5):
        save(thread, length)
    assert sorted(row[1] for row in tables(location)["haymow_checkpoints"]) == [1, 2, 3]
    for stack in range(20):
        save(thread, 4, stack=str(stack))
    assert len(tables(location)["haymow_checkpoints"]) == 6
    assert found(thread, stack="19")


def test_a_spare_goes_before_another_stacks_only_one(thread):
    save(thread, 1, stack="old")
    for length, stack in itertools.product((2, 3, 4), "xy"):
        save(thread, length, stack=stack)
    assert found(thread, stack="old") == (1, b"state")


def test_a_store_without_them_keeps_none():
    thread = Threads(DictStore(), component=guests.keeper()).create()
    thread.extend(said("a"))
    assert (save(thread, 1), found(thread)) == (False, None)
