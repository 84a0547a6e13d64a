import itertools
import time
from contextlib import closing
from datetime import timedelta
from types import SimpleNamespace

import pytest

from haymow import Message, StoreError, ThreadNotFoundError, Threads
from haymow.threads import open_store, purge_each, write_state
from haymow.threads._checkpoints import write_checkpoint
from haymow.threads._journal import Journal
from haymow.threads._stores import _sqlite
from support import guests
from support.instances import alive, load, said
from support.stores import DictStore, UserDatabase, run_sql, tables

DAY = timedelta(days=1)


def backdate(location, *ids):
    header = """replace(header, '"updated":"20', '"updated":"19')"""
    for id in ids:
        run_sql(location, f"UPDATE haymow_threads SET header = {header} WHERE id = '{id}'")


def names(threads):
    return {(scope, info.id) for scope in threads.scopes() for info in threads.list(scope=scope)}


@pytest.fixture
def threads(location):
    with Threads(location, component=guests.keeper()) as threads:
        yield threads


def test_scopes_cross_pages_and_come_back_as_they_were_given():
    scopes = ["", "50%", "\0", "\ud83d", *map(str, range(450))]
    with Threads(":memory:") as threads:
        for scope in scopes * 2:
            threads.create(scope=scope)
        assert sorted(threads.scopes()) == sorted(scopes)
        assert threads.purge(older_than=timedelta(0)) == 2 * len(scopes)


def test_a_purge_takes_only_what_was_named(threads, location):
    for scope, id in itertools.product(["", "ada", "ada2", "eve"], ["old", "new"]):
        threads.open(id, scope=scope, create=True)
    backdate(location, "old")
    assert threads.purge(older_than=timedelta.max) == 0
    assert threads.purge(scope="ada", older_than=DAY) == 1
    assert threads.purge(scope="") == 2
    assert threads.purge(older_than=DAY) == 2
    assert names(threads) == {("ada", "new"), ("ada2", "new"), ("eve", "new")}


def test_a_purge_leaves_nothing_in_any_table_file_or_instance(threads, location, tmp_path):
    keeper = load(guests.keeper())
    thread = threads.open(
        "needle", scope="needle", create=True, metadata={"a": "needle"}, component=keeper
    )
    thread.push(Message.user("needle", labels=["needle"]))
    write_state(thread, "needle", if_version=0)
    journal = thread.fork("needle-2")._stored
    assert write_checkpoint(journal, "stack", journal.read(), 1, b"needle")
    with thread.lock():
        assert threads.purge(scope="needle") == 2
        left = {name for name, rows in tables(location).items() if rows}
        assert left <= {"haymow_store", "haymow_receipts"}
    assert not any(b"needle" in file.read_bytes() for file in tmp_path.iterdir())
    assert alive(keeper) == 0


@pytest.fixture(params=["path", pytest.param("url", marks=pytest.mark.slow), "a user's"])
def any_threads(request):
    store = DictStore() if request.param == "a user's" else request.getfixturevalue(request.param)
    with Threads(store, component=guests.keeper()) as threads:
        yield threads


def test_a_purge_takes_the_forks_that_are_made_while_it_runs(any_threads):
    old, _ = (any_threads.open(id, scope="eve", create=True) for id in ("old", "newer"))
    old.extend(said("needle"))
    purging = purge_each(any_threads, "eve", None)
    assert next(purging) == ("eve", "newer")
    fork, _ = old.fork("fork"), old.fork("another")
    assert [next(purging), next(purging)] == [("eve", "old"), ("eve", "another")]
    fork.fork("fork of a fork")
    any_threads.open("a new start", scope="eve", create=True)
    assert list(purging) == [("eve", "fork"), ("eve", "fork of a fork")]
    assert [info.id for info in any_threads.list(scope="eve")] == ["a new start"]


@pytest.mark.parametrize("made_again", [[], ["a"]])
@pytest.mark.parametrize("after", ["read_state", "read_to_end"])
def test_a_fork_brings_back_nothing_that_was_erased_while_it_read(
    any_threads, monkeypatch, after, made_again
):
    thread = any_threads.open("a", create=True)
    thread.extend(said("needle"))
    write_state(thread, "needle", if_version=0)
    read = getattr(Journal, after)

    def read_and_be_erased(*arguments):
        found = read(*arguments)
        any_threads.purge(scope="")
        for id in made_again:
            any_threads.open(id, create=True)
        return found

    monkeypatch.setattr(Journal, after, read_and_be_erased)
    with pytest.raises(ThreadNotFoundError, match="thread 'a'"):
        thread.fork()
    assert [info.id for info in any_threads.list()] == made_again


def test_a_purge_by_age_spares_what_is_in_use(threads, location):
    written, remembered, locked, _ = (threads.open(id, create=True) for id in "abcd")
    backdate(location, *"abcd")
    write_state(remembered, 1, if_version=0)
    with locked.lock():
        purging = purge_each(threads, None, DAY)
        assert next(purging) == ("", "d")
        written.extend(said("It was listed as old, a moment ago."))
        assert list(purging) == []
    assert names(threads) == {("", id) for id in "abc"}


def test_a_damaged_thread_keeps_no_other_from_being_purged(threads, location):
    for id in "abc":
        threads.open(id, create=True)
    backdate(location, *"abc")
    run_sql(location, "UPDATE haymow_threads SET header = '{' WHERE id = 'b'")
    with pytest.raises(StoreError, match=r"but for 1 whose age.*header of thread 'b'"):
        threads.purge(older_than=DAY)
    assert threads.purge(scope="") == 1


def test_a_late_fork_goes_even_if_its_header_cannot_be_read(threads, location):
    old, _ = (threads.open(id, create=True) for id in ("old", "newer"))
    purging = purge_each(threads, "", None)
    next(purging)
    old.fork("sound"), old.fork("damaged")
    run_sql(location, "UPDATE haymow_threads SET header = '{' WHERE id = 'damaged'")
    assert [id for _, id in purging] == ["old", "damaged", "sound"]


@pytest.fixture
def pauses(path, monkeypatch):
    """Makes a long thread "a". A delete calls what is in this list between its transactions."""
    with Threads(path, component=guests.keeper()) as threads:
        threads.open("a", create=True).extend(said("needle") * 100)
    actions = []
    monkeypatch.setattr(_sqlite, "_DELETE_SECONDS", -1)
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: actions and actions.pop()())
    monkeypatch.setattr(_sqlite, "time", clock)
    return actions


def test_others_write_while_a_long_thread_is_being_deleted(path, pauses):
    def meanwhile():
        assert 0 < len(tables(str(path))["haymow_messages"]) < 100
        assert other.open("a", create=True).history() == []
        other.open("a").extend(said("new"))

    with Threads(path) as threads, Threads(path, component=guests.keeper()) as other:
        pauses.append(meanwhile)
        threads.delete("a")
        assert threads.open("a").history() == said("new")
    assert len(tables(str(path))["haymow_messages"]) == 1


@pytest.mark.parametrize("then", ["purge", "open"])
def test_an_interrupted_purge_is_finished_by_the_next_or_by_opening_the_store(path, pauses, then):
    def interrupt():
        raise KeyboardInterrupt

    with closing(open_store(path)) as store, Threads(store) as threads:
        pauses.append(interrupt)
        with pytest.raises(KeyboardInterrupt):
            threads.purge(scope="")
        assert list(threads.list()) == []
        assert tables(str(path))["haymow_messages"]
        threads.purge(scope="") if then == "purge" else Threads(path).close()
    assert [name for name, rows in tables(str(path)).items() if rows] == ["haymow_store"]


def test_a_users_store_is_asked_for_nothing_but_its_seven_methods():
    class Proxy(DictStore):
        def read_page(self, number):
            raise AssertionError

        def __getattr__(self, name):
            return lambda *_: pytest.fail(f"{name} was called")

    with Threads(Proxy(), component=guests.keeper()) as threads:
        thread = threads.create()
        thread.extend(said("a"))
        assert thread.fork().messages() == said("a")
        with pytest.raises(StoreError, match="cannot lock"), thread.lock():
            pass
        assert threads.purge(scope="") == 2


def test_a_users_store_can_be_purged_by_scope_and_says_what_it_cannot():
    with Threads(DictStore()) as threads:
        for scope in ("ada", "ada", "eve"):
            threads.create(scope=scope)
        assert threads.purge(scope="ada", older_than=DAY) == 0
        assert threads.purge(scope="ada", older_than=timedelta(0)) == 2
        assert threads.purge(scope="eve") == 1
        with pytest.raises(StoreError, match="DictStore cannot list its scopes"):
            threads.purge(older_than=DAY)
    with pytest.raises(StoreError, match="A CallbackStore cannot"):
        Threads(UserDatabase().store()).purge(scope="ada")
