import json
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import haymow
from haymow import (
    ClosedError,
    ConflictError,
    LimitError,
    LoadError,
    Message,
    MessageError,
    Mount,
    PushError,
    StoreError,
    ThreadNotFoundError,
    Threads,
    TrapError,
)
from haymow.threads._thread import read_since, write_state
from support import guests
from support.instances import alive, load, said
from support.stores import DictStore
from support.timing import ROOMY


def counting(limit, instructions):
    """Runs `instructions` from the call after the `limit`th on. Needs `module=COUNTER`."""
    return (
        "(global.set $calls (i32.add (global.get $calls) (i32.const 1)))"
        f"(if (i32.gt_u (global.get $calls) (i32.const {limit})) (then {instructions}))"
    )


COUNTER = "(global $calls (mut i32) (i32.const 0))"


@pytest.fixture
def moody():
    return load(guests.moody())


@pytest.fixture
def thread(threads, moody):
    thread = threads.open("a", create=True, component=moody)
    thread.extend(said("one", "two"))
    return thread


def test_a_thread_outlives_its_threads(location):
    with Threads(location) as threads:
        thread = threads.open("a", create=True, scope="ada", metadata={"title": "Hay"})
        revision = thread.push({"role": "user", "content": "cut \ud83d", "labels": ["outside"]})
    with Threads(location) as threads:
        thread = threads.open("a", create=True, scope="ada", metadata={"title": "ignored"})
        assert thread.messages() == [Message.user("cut \ufffd", labels=["outside"])]
        assert (thread.revision, thread.labels()) == (revision, ["outside"])
        assert thread.metadata == {"title": "Hay"}


def test_the_view_is_the_components_and_the_history_is_whole(threads):
    window = haymow.load("window", env={"MAX_MESSAGES": "1"})
    thread = threads.create(component=window)
    thread.extend([Message.user("mail", labels=["outside"]), Message.user("b")])
    assert thread.messages() == thread.fork().messages() == said("b")
    assert (len(thread.history()), thread.labels()) == (2, ["outside"])


def test_a_batch_that_is_refused_part_way_stores_nothing(thread):
    revision = thread.revision
    for write in (thread.extend, thread.replace):
        with pytest.raises(PushError, match=r"Nothing was stored.*not today") as raised:
            write([Message.user("three", labels=["x"]), Message.user("!no")])
        copy = pickle.loads(pickle.dumps(raised.value))
        assert (copy.accepted, copy.data) == (1, "not today")
        assert thread.messages() == thread.history() == said("one", "two")
        assert (thread.revision, thread.labels()) == (revision, [])


@pytest.mark.parametrize(("text", "kind"), [("#", TrapError), ("~", LimitError), ("%", LimitError)])
def test_after_a_trap_the_thread_goes_on_without_the_message(threads, text, kind):
    moody = load(guests.moody(), timeout=ROOMY if text == "~" else 10)
    thread = threads.create(component=moody)
    thread.extend(said("one"))
    thread.messages()
    with pytest.raises(kind):
        thread.extend(said("two", text))
    thread.extend(said("three"))
    assert thread.messages() == thread.history() == said("one", "three")
    assert alive(moody) == 1


def test_an_invalid_or_oversized_message_costs_neither_the_batch_nor_a_replay(threads):
    keeper = load(guests.keeper(), message_size=1000)
    thread = threads.create(component=keeper)
    for bad in ({"role": "goat", "content": "meh"}, Message.user("x" * 2000)):
        with pytest.raises(MessageError):
            thread.extend([Message.user("fine"), bad])
    assert thread.messages() == thread.history() == []
    assert len(keeper.made) == 1


@pytest.mark.parametrize("error", [StoreError("down"), KeyboardInterrupt()])
@pytest.mark.parametrize("landed", [False, True])
def test_after_a_failed_write_the_view_agrees_with_the_store(moody, error, landed):
    class Failing(DictStore):
        def update(self, *arguments):
            if landed:
                super().update(*arguments)
            raise error

    thread = Threads(Failing(), component=moody).create()
    with pytest.raises(type(error)):
        thread.extend(said("a"))
    assert alive(moody) == 0
    assert thread.messages() == said(*"a" * landed)


def test_a_leaking_component_is_replaced_without_an_error(threads, caplog):
    leaky = load(guests.keeper(messages=guests.leak(1 << 20), push=guests.leak(1 << 16)))
    thread = threads.create(component=leaky)
    for turn in range(100):
        thread.push(Message.user(str(turn)))
        assert len(thread.messages()) == turn + 1
    assert len(leaky.made) > 2
    assert alive(leaky) == 1
    assert "again with a fresh instance" in caplog.text


def test_a_leak_that_shows_as_a_crash_in_push_is_survived_too(threads):
    worn = "(if (global.get $calls) (then unreachable))"
    leaky = load(guests.keeper(module=COUNTER, messages=counting(9, ""), push=worn))
    thread = threads.create(component=leaky)
    for text in "abc":
        thread.push(Message.user(text))
        assert thread.messages()[-1].text == text
    assert thread.history() == said(*"abc")


def test_a_read_that_always_runs_out_of_memory_is_tried_twice(threads):
    hoarder = load(guests.keeper(messages=guests.HOARD))
    with pytest.raises(LimitError):
        threads.create(component=hoarder).messages()
    assert len(hoarder.made) == 2


def test_a_read_that_times_out_is_not_tried_again(threads):
    slow = load(guests.keeper(module=COUNTER, messages=counting(1, guests.LOOP)), timeout=ROOMY)
    thread = threads.create(component=slow)
    thread.messages()
    with pytest.raises(LimitError):
        thread.messages()
    assert thread.messages() == []


@pytest.mark.parametrize(("text", "kind"), [("!", PushError), ("#", TrapError), ("~", LimitError)])
@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.slow
def test_a_new_policy_that_fails_on_a_stored_message_names_it(threads, text, kind, warm):
    old = threads.open("a", create=True, component=load(guests.keeper()))
    strict = load(guests.moody(), timeout=ROOMY if text == "~" else 10)
    old.extend(said(*"abc"))
    new = threads.open("a", component=strict)
    if warm:
        new.messages()
    old.extend(said("d", text, "e"))
    for use in (new.messages, lambda: new.push(Message.user("f"))):
        with pytest.raises(kind, match=r"stored message 4 \(role user\) of thread 'a'"):
            use()
    assert alive(strict) == 0
    assert new.history() == said(*"abcd", text, "e")
    assert [new.pop(), new.pop()] == said("e", text)
    assert new.messages() == said(*"abcd")


def test_a_stored_message_over_a_new_size_limit_is_named(threads, thread):
    thread.extend(said("x" * 2000))
    with pytest.raises(MessageError, match="stored message 2"):
        threads.open("a", component=load(guests.keeper(), message_size=1000)).messages()


def test_replace_mends_a_journal_that_cannot_be_replayed(threads, thread):
    threads.open("a", component=load(guests.keeper())).extend(said("#"))
    thread.replace(thread.history()[:-1])
    assert thread.messages() == said("one", "two")


class Interrupted(DictStore):
    """Lets a rival write between a thread's read and its write, `rivals` times."""

    def __init__(self):
        super().__init__()
        self.rivals = []

    def update(self, *arguments):
        if self.rivals:
            rival, rest, self.rivals = self.rivals[0], self.rivals[1:], []
            rival()
            self.rivals = rest
        return super().update(*arguments)


def test_a_lost_race_is_judged_again_in_the_order_that_won():
    store = Interrupted()
    one_only = load(guests.keeper(module=COUNTER, push=counting(1, guests.REFUSE)))
    ours, theirs = (Threads(store, component=one_only).open("a", create=True) for _ in range(2))
    store.rivals = [lambda: theirs.extend(said("theirs"))]
    with pytest.raises(PushError):
        ours.extend(said("ours"))
    assert ours.messages() == ours.history() == said("theirs")


def test_a_write_lands_even_if_a_rival_rewrites_the_thread_before_every_try(moody):
    store = Interrupted()
    ours, theirs = (Threads(store, component=moody).open("a", create=True) for _ in range(2))
    ours.extend(said("old"))
    store.rivals = [lambda: theirs.replace(said("theirs"))] * 100
    ours.extend(said("ours"))
    assert ours.messages() == theirs.messages() == said("theirs", "ours")
    assert len(store.rivals) == 97


def test_racing_appends_cost_one_replay_in_all(moody):
    store = Interrupted()
    ours = Threads(store, component=moody).open("a", create=True)
    theirs = Threads(store, component=load(guests.keeper())).open("a")
    for _ in range(100):
        store.rivals = [lambda: theirs.extend(said("theirs"))]
        ours.extend(said("ours"))
    assert ours.messages() == said("theirs", "ours") * 100
    assert len(moody.made) == 2


def test_a_write_that_lands_during_a_summary_survives(moody):
    store = Interrupted()
    ours, theirs = (Threads(store, component=moody).open("a", create=True) for _ in range(2))
    revision = ours.extend(said("old"))
    store.rivals = [lambda: theirs.extend(said("new"))]
    with pytest.raises(ConflictError, match=f"not {revision}"):
        ours.replace(said("summary"), if_revision=revision)
    assert ours.messages() == said("old", "new")
    assert alive(moody) == 2


def test_a_thread_that_is_deleted_and_made_again_shows_nothing_old(path, thread, moody):
    with Threads(path, component=moody) as other:
        other.delete("a")
        with pytest.raises(ThreadNotFoundError):
            thread.messages()
        other.open("a", create=True).extend(said("x", "y"))
    assert thread.messages() == said("x", "y")


def test_two_processes_agree_with_a_list_whatever_they_do(path, moody):
    chance, model, labels = random.Random(6), [], set()
    with Threads(path, component=moody) as one, Threads(path, component=moody) as other:
        handles = [side.open("a", create=True) for side in (one, other)]
        for step in range(600):
            thread = chance.choice(handles)
            batch = [Message.user(str(step), labels=[str(step % 7)])] * chance.randrange(3)
            action = chance.choice(["extend"] * 4 + ["read"] * 4 + ["pop", "replace", "clear", "!"])
            if action == "extend":
                thread.extend(batch)
                model += batch
            elif action == "replace":
                thread.replace(batch)
                model = batch
            elif action == "pop":
                assert thread.pop() == (model.pop() if model else None)
            elif action == "clear":
                thread.clear()
                model, labels = [], set()
            elif action == "!":
                with pytest.raises(PushError):
                    thread.extend([*batch, Message.user("!")])
            else:
                assert thread.messages() == thread.history() == model
                assert thread.labels() == sorted(labels)
            labels.update(label for message in model for label in message.labels)


def test_threads_opened_again_and_again_share_one_instance(threads, thread, moody):
    for _ in range(5):
        threads.open("a", component=moody).extend(said("more"))
    assert len(thread.messages()) == 7
    assert len(moody.made) == 1


def test_a_component_that_is_loaded_again_finds_its_instance(threads, thread, moody):
    again, other = load(guests.moody()), load(guests.moody(), timeout=9)
    for component in (again, other):
        assert threads.open("a", component=component).messages() == said("one", "two")
    assert (len(moody.made), len(again.made), len(other.made)) == (1, 0, 1)


def test_a_list_is_a_stack(path, tmp_path):
    (tmp_path / "filter.wasm").write_bytes(guests.passing_on())
    stack = [tmp_path / "filter.wasm", guests.moody()]
    with Threads(path, component=stack) as threads, Threads(path) as plain:
        threads.open("a", create=True).extend(said("one"))
        last_is_loaded = [stack[0], haymow.load(guests.moody())]
        for thread in (threads.open("a"), plain.open("a", component=last_is_loaded)):
            with pytest.raises(PushError):
                thread.extend(said("!"))
            assert thread.messages() == said("one")


def test_the_view_at_each_place_is_the_one_that_was_shown_then(threads):
    thread = threads.create(component=haymow.load("window", env={"MAX_MESSAGES": "2"}))
    shown = [thread.messages()]
    for message in said(*"abcde"):
        thread.push(message)
        shown.append(thread.messages())
    assert [thread.messages(at=n) for n in range(6)] == shown
    assert thread.messages() == said("d", "e")


def test_an_earlier_view_needs_no_later_message_and_leaves_no_instance(threads, thread, moody):
    threads.open("a", component="in-memory").extend(said("#"))
    assert thread.messages(at=2) == said("one", "two")
    assert alive(moody) == 1


def test_a_named_fork_records_where_it_came_from(location):
    with Threads(location) as threads:
        first = threads.open("50%\ud83d", scope="ada", create=True, metadata={"title": "Hay"})
        first.replace(said("a", "b"))
        second = first.fork("edit", {}, upto=1)
        assert (second.id, second.history()) == ("edit", said("a"))
        third = first.fork()
        second.extend(said("c"))
        second.pop()
        second.clear()
        found = [(info.id, info.parent, info.metadata) for info in threads.list(scope="ada")]
    title = {"title": "Hay"}
    assert found == [(third.id, first.id, title), ("edit", first.id, {}), (first.id, None, title)]


def test_the_instances_idle_for_longest_are_evicted_and_come_back(path):
    keeper = load(guests.keeper(destructor=guests.TRAP))
    with Threads(path, component=keeper, max_open=2) as threads:
        a, b, c = (threads.open(id, create=True) for id in "abc")
        for thread in (a, b, a, c, a):
            thread.extend(said(thread.id))
        assert (len(keeper.made), alive(keeper)) == (3, 2)
        assert b.messages() == said("b")
        threads.delete("b")
        assert (len(keeper.made), alive(keeper)) == (4, 1)
    assert alive(keeper) == 0


@pytest.mark.parametrize("store", [":memory:", "agent.db"])
def test_many_python_threads_share_few_instances(store, moody, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Threads(store, component=moody, max_open=1) as threads:

        def write(number):
            thread = threads.open(str(number % 3), create=True)
            thread.extend(said(str(number)))
            assert Message.user(str(number)) in thread.messages()

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(write, range(90)))
        assert [info.length for info in threads.list()] == [30, 30, 30]
        assert alive(moody) == 1


def test_a_component_with_a_writable_mount_is_refused(path, threads, tmp_path):
    writer = haymow.load(guests.keeper(), mounts={"/data": Mount(tmp_path, writable=True)})
    for attempt in (
        lambda: Threads(path, component=writer),
        lambda: threads.create(component=writer),
    ):
        with pytest.raises(LoadError, match="writable mount"):
            attempt()
    assert list(threads.list()) == []
    threads.create(component=haymow.load(guests.keeper(), mounts={"/data": tmp_path})).messages()


def test_the_list_crosses_pages_and_tells_when_a_thread_changed():
    began = datetime.now(UTC)
    with Threads(":memory:") as threads:
        ids = [threads.create().id for _ in range(450)]
        threads.open(ids[0]).clear()
        infos = list(threads.list())
    assert [info.id for info in infos] == ids[::-1]
    assert began <= infos[-1].created_at <= infos[0].created_at <= infos[-1].updated_at


def test_an_empty_write_changes_nothing(thread):
    revision = thread.clear()
    assert (thread.extend([]), thread.pop(), thread.revision) == (revision, None, revision)
    with pytest.raises(ConflictError):
        thread.extend([], if_revision=revision - 1)


def test_a_reader_can_ask_only_for_what_is_new(thread):
    tail = read_since(thread, None)
    assert (tail.start, tail.messages) == (0, said("one", "two"))
    assert read_since(thread, tail.cursor) == (2, [], tail.revision, tail.cursor)
    revision = thread.extend(said("three"))
    assert read_since(thread, tail.cursor)[:3] == (2, said("three"), revision)
    thread.replace(said(*"abc"))
    assert read_since(thread, tail.cursor)[:2] == (0, said(*"abc"))


def test_what_a_caller_does_to_a_result_stays_with_the_caller(threads, moody):
    metadata = {"tags": ["a"]}
    thread = threads.create(metadata=metadata, component=moody)
    thread.push(Message.user("a", labels=["x"]))
    for result in (metadata["tags"], thread.messages(), thread.history(), thread.labels()):
        result.clear()
    assert (thread.metadata, len(thread.messages()), thread.labels()) == ({"tags": ["a"]}, 1, ["x"])


def test_closed_threads_say_so(threads, thread):
    listing = threads.list()
    threads.close()
    threads.close()
    for use in (thread.messages, thread.history, thread.clear, threads.create, listing.__next__):
        with pytest.raises(ClosedError):
            use()


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda threads, _: threads.open("", create=True), ValueError, "cannot be empty"),
        (lambda threads, _: threads.open(7), TypeError, "id must be a string"),
        (lambda threads, _: threads.create(scope=None), TypeError, "scope must be a string"),
        (lambda threads, _: threads.open("\xe9" * 600), ValueError, "1,024 bytes"),
        (lambda threads, _: threads.create(metadata={"a": {1}}), ValueError, "must be JSON"),
        (lambda threads, _: threads.create(metadata=[1]), TypeError, "must be a dict"),
        (lambda threads, _: threads.create(callback_args={"a": 1}), ValueError, "CallbackStore"),
        (lambda threads, _: threads.create(callback_args=["a"]), TypeError, "must be a dict"),
        (lambda threads, _: threads.create(component="widnow"), LoadError, "widnow"),
        (lambda _, thread: thread.history(limit=-1), ValueError, "negative"),
        (lambda _, thread: thread.fork(upto=1.5), TypeError, "integer"),
        (lambda _, thread: thread.clear(if_revision="1"), TypeError, "integer"),
        (lambda _, thread: thread.clear(if_revision=False), TypeError, "integer"),
        (lambda _, thread: thread.replace(Message.user("a")), MessageError, "list of messages"),
        (lambda _, thread: write_state(thread, {1}, if_version=0), ValueError, "not JSON"),
        (lambda *_: Threads(object()), TypeError, "lacks create, read"),
        (lambda *_: Threads(":memory:", max_open=-1), ValueError, "max_open"),
        (lambda *_: Threads(":memory:", max_memory="1G"), ValueError, "max_memory"),
        (lambda *_: Threads(":memory:", max_idle=0), ValueError, "max_idle"),
        (lambda *_: Threads(":memory:", component=[]), LoadError, "stack is empty"),
        (lambda _, thread: thread.messages(at=-1), ValueError, "negative"),
        (lambda _, thread: thread.messages(at=3), ValueError, "no view at 3.*has 2 messages"),
        (lambda _, thread: thread.fork("a"), ConflictError, "already is a thread 'a'"),
        (lambda _, thread: thread.fork(""), ValueError, "cannot be empty"),
        (lambda _, thread: thread.fork(1), TypeError, "id must be a string"),
        (lambda _, thread: thread.fork(metadata={"a": {1}}), ValueError, "must be JSON"),
        (lambda threads, _: threads.purge(), ValueError, "never deletes everything"),
        (lambda threads, _: threads.purge(older_than=90), TypeError, "timedelta"),
        (lambda threads, _: threads.purge(older_than=-timedelta(1)), ValueError, "negative"),
        (lambda threads, _: threads.purge(scope=False), TypeError, "scope must be a string"),
        (lambda _, thread: thread.lock(wait=None).__enter__(), TypeError, "number of seconds"),
        (lambda _, thread: thread.lock(wait=-1).__enter__(), ValueError, "0 or more"),
        (lambda *_: Threads(""), StoreError, "names no store"),
        (lambda *_: Threads("sqlite:///a.db"), StoreError, "sqlite:// URL names no store"),
        (lambda *_: Threads("no/such/folder/a.db"), StoreError, "its folder exists"),
        (lambda *_: Threads("."), StoreError, "not a haymow store"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(threads, thread, mistake, kind, words):
    before = list(threads.list())
    with pytest.raises(kind, match=words):
        mistake(threads, thread)
    assert list(threads.list()) == before


@pytest.mark.parametrize(
    "location",
    [
        "postgresql+psycopg://ada:hunter2@db/chats",
        "postgresql:/ada:hunter2@db/chats",
        "postgresql//ada:hunter2@db/chats",
        "jdbc:postgresql://db/chats?user=ada&password=hunter2",
        '"postgresql://db/chats?password=hunter2"',
        '"postgresql://db/chats"',
        Path("postgresql://db/chats?password=hunter2"),
        Path("/srv/postgresql://ada:hunter2@db/chats"),
        "ada:hunter2@db/chats",
        "ada:hunter2@db",
        "host=db password=hunter2",
        "host=db user=ada",
        "Server=db;Password=hunter2",
    ],
)
def test_a_misspelt_connection_string_is_neither_shown_nor_taken_for_a_file(
    location, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StoreError, match="names no store") as raised:
        Threads(location)
    assert "hunter2" not in str(raised.value)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no colons in names")
@pytest.mark.parametrize("folder", ["ada@example.com", "host=barn", "09:30/ada@barn"])
def test_an_unusual_path_is_still_a_path(tmp_path, folder):
    (tmp_path / folder).mkdir(parents=True)
    Threads(tmp_path / folder / "agent.db").close()


def test_the_longest_names_fit_in_every_database(location):
    name = random.Random(6).randbytes(512).hex()
    with Threads(location) as threads:
        threads.open(name, scope=name[::-1], create=True)
        assert [info.id for info in threads.list(scope=name[::-1])] == [name]


def test_psycopg_is_needed_only_for_postgresql():
    script = """
import json, sys
import haymow.threads, haymow.threads.testing
print(json.dumps(sorted({"psycopg", "sqlite3", "pytest"} & sys.modules.keys())))
sys.modules["psycopg"] = None
haymow.Threads("postgresql://127.0.0.1/unused")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert json.loads(done.stdout) == []
    assert "pip install 'haymow[postgres]'" in done.stderr
