import gc
import itertools
import logging
import math
import random
import weakref
import zlib
from contextlib import closing

import pytest

import haymow
from haymow import CallbackStore, ContextError, Limits, Message, Threads
from haymow.formats import anthropic, openai_chat, openai_responses
from haymow.host import NoCheckpointError, stage_of
from haymow.threads import open_store
from haymow.threads._checkpoints import Contents, write_checkpoint
from haymow.threads._replay._checkpointing import Checkpointer
from haymow.threads._replay._rebuilding import checkpoint_key
from support import agents, guests
from support.built import built
from support.checkpoints import lengths, once_restored, saver
from support.instances import alive, eventually, load, said
from support.stores import DictStore, FullDictStore, run_sql

TEXTS = [f"bale {number} " * 20 for number in range(6)]


@pytest.fixture
def eager(monkeypatch):
    """A checkpoint after every call that pushed anything, whatever it costs."""
    monkeypatch.setattr(Checkpointer, "is_due", lambda _, it, **__: it.unsaved_seconds > 0)


@pytest.fixture
def replays(caplog):
    """For each replay so far, the messages that were restored and those that were pushed."""
    caplog.set_level(logging.INFO, "haymow.threads")
    return lambda: [
        (record.replay["restored"], record.replay["messages"])
        for record in caplog.records
        if hasattr(record, "replay")
    ]


def fill(location, component, texts=TEXTS):
    with Threads(location, component=component) as threads:
        thread = threads.open("a", create=True)
        for message in said(*texts):
            thread.push(message)
        return thread.messages()


def reopen(location, component, **options):
    with Threads(location, component=component) as threads:
        return threads.open("a").messages(**options)


def replayed(component, messages, secret=None):
    with closing(stage_of(component).open(secret)) as context:
        context.extend(messages)
        return context.messages()


@pytest.mark.slow
@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(
    ("stack", "format"),
    [
        (["window"], openai_responses),
        (["compact"], anthropic),
        (["redact", "window"], anthropic),
        (["redact", "compact"], openai_chat),
        (["redact", "redact", "compact"], openai_responses),
    ],
    ids=lambda it: ",".join(it) if isinstance(it, list) else it.__name__.rpartition(".")[2],
)
def test_a_restored_view_equals_a_replayed_one(path, replays, stack, format):
    component = haymow.load(stack, env={"MAX_TOKENS": "1500"})
    chance = random.Random(str(stack))
    agent = getattr(agents, format.__name__.rpartition(".")[2])(seed=len(stack))
    # With no instance kept, each call restores what the one before it saved.
    with Threads(path, component=component, max_open=0) as threads:
        thread = threads.create()
        secret = thread._stored.read().header.secret
        oracle = stage_of(component).open(secret)
        for items, _ in itertools.islice(agent, 30):
            messages = format.decode(items)
            if chance.random() < 0.2:
                messages += said(f"Write to farmer{chance.randrange(5)}@example.com.")
            thread.extend(messages)
            oracle.extend(messages)
            if chance.random() < 0.1:
                thread.push(Message.user("Tell forgotten@example.com."))
                thread.pop()
            assert thread.messages() == oracle.messages()
        history = thread.history()
        assert len(thread.messages()) < len(history)
        assert thread.messages(at=len(history) - 1) == replayed(component, history[:-1], secret)
    assert sum(restored > 0 for restored, _ in replays()) > 55


@pytest.mark.slow
@pytest.mark.usefixtures("eager")
def test_summaries_are_restored_and_a_worker_without_a_model_sees_the_same(path, replays):
    component = haymow.load("compact", env={"MAX_TOKENS": "1500"})
    numbers = itertools.count()
    with (
        Threads(
            path, component=component, model=lambda _: f"Sum{next(numbers)}", max_open=0
        ) as one,
        Threads(path, component=component, max_open=0) as other,
    ):
        thread = one.open("a", create=True)
        for turn in range(20):
            thread.extend([Message.user(f"Field {turn}? " * 30), Message.assistant("Dry. " * 60)])
            assert thread.messages() == other.open("a").messages()
        view = thread.messages()
        assert any("Sum" in message.text for message in view)
        assert replays()[-1][0] > 40  # The answers are among them.
        run_sql(str(path), "DELETE FROM haymow_checkpoints")
        assert thread.messages() == view
        assert replays()[-1][0] == 0


@pytest.mark.usefixtures("eager")
def test_any_mix_of_writes_by_two_workers_leaves_the_view_that_the_history_gives(location, replays):
    chance, component = random.Random(3), haymow.load(saver())
    with (
        Threads(location, component=component) as staying,
        Threads(location, component=component, max_open=0) as restoring,
    ):
        for step in range(120):
            threads = chance.choice([staying, restoring])
            thread = threads.open("a", create=True)
            action = chance.choice([*["push"] * 9, *["pop"] * 4, "clear", "replace", "delete"])
            if action == "push":
                thread.push(Message.user(f"{step} " * 40))
            elif action == "replace":
                thread.replace(said(*TEXTS))
            else:
                threads.delete("a") if action == "delete" else getattr(thread, action)()
            thread = chance.choice([staying, restoring]).open("a", create=True)
            history = thread.history()
            assert thread.messages() == history
            assert all(length <= len(history) for length in lengths(location))
    assert sum(restored > 0 for restored, _ in replays()) > 40


@pytest.mark.usefixtures("eager")
def test_only_what_came_after_the_checkpoint_is_pushed_again(location, replays):
    fill(location, saver(), TEXTS[:4])
    fill(location, guests.keeper(), TEXTS[4:])
    assert reopen(location, saver(), at=3) == said(*TEXTS[:3])
    assert reopen(location, saver(), at=1) == said(*TEXTS[:1])
    assert reopen(location, saver()) == said(*TEXTS)
    assert replays()[-3:] == [(3, 0), (0, 1), (4, 2)]


@pytest.mark.usefixtures("eager")
def test_a_state_of_many_pages_comes_back_whole(path, replays):
    texts = [random.Random(seed).randbytes(200_000).hex() for seed in range(3)]
    assert fill(path, saver(), texts) == reopen(path, saver())
    assert replays() == [(3, 0)]


@pytest.mark.usefixtures("eager")
def test_other_settings_do_not_take_it(path, replays):
    fill(path, haymow.load(saver(), env={"A": "1"}))
    reopen(path, haymow.load(saver(), env={"A": "2"}))
    assert replays() == [(0, 6)]


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(
    "fault",
    [
        {"restore": "(return (i32.const 0))"},
        {"restore": guests.TRAP},
        {"restore": guests.LOOP},
        {"push": once_restored(guests.TRAP)},
        {"push": once_restored(guests.REFUSE)},
        {"messages": once_restored(guests.TRAP)},
    ],
    ids=str,
)
def test_a_component_that_fails_on_its_checkpoint_is_given_the_whole_journal(path, replays, fault):
    component = haymow.load(saver(**fault), limits=Limits(timeout=1))
    fill(path, component, TEXTS[:5])
    fill(path, "in-memory", TEXTS[5:])
    assert lengths(path) == [3, 4, 5]
    assert reopen(path, component, at=6) == said(*TEXTS)
    assert reopen(path, component) == said(*TEXTS)
    assert replays()[-1] == (0, 6)


@pytest.mark.usefixtures("eager")
def test_a_refusal_after_a_checkpoint_names_the_stored_message(path):
    component = saver(push=guests.when("!", guests.REFUSE))
    fill(path, component)
    fill(path, guests.keeper(), ["!"])
    with pytest.raises(ContextError, match="stored message 6 "):
        reopen(path, component)


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\x02" + Contents(1, b"\0\0\0\0").encode()[1:],
        Contents(1, b"\0\0\0\0").encode()[:-1],
        Contents(1, b"").encode(),
        Contents(1, b"\xff\xff\xff\xff").encode(),
        Contents(1, b"\0\0\0\0and a stage too many").encode(),
        Contents(1, b"").encode()[:9] + zlib.compress(bytes(40 << 20), 1),
    ],
    ids=["empty", "newer", "cut", "no stage", "too short", "too long", "past the memory limit"],
)
def test_one_with_a_sound_checksum_and_unsound_contents_is_ignored(path, replays, data):
    component = haymow.load(saver(), limits=Limits(memory=32 << 20))
    with Threads(path, component=guests.keeper()) as threads:
        journal = threads.open("a", create=True)._stored
        threads.open("a").extend(said(*TEXTS))
        assert write_checkpoint(journal, checkpoint_key(component), journal.read(), 6, data)
    assert reopen(path, component) == said(*TEXTS)
    assert replays() == [(0, 6)]


@pytest.mark.usefixtures("eager")
def test_a_thread_works_on_when_the_table_is_dropped_under_it(location):
    with Threads(location, component=saver(), max_open=0) as threads:
        thread = threads.create()
        thread.extend(said(*TEXTS))
        run_sql(location, "DROP TABLE haymow_checkpoints")
        thread.extend(said(*TEXTS))
        assert thread.messages() == said(*TEXTS) * 2


@pytest.mark.usefixtures("eager")
def test_a_crash_in_save_fails_no_call_and_costs_one_replay(path, replays, caplog):
    assert fill(path, saver(save=guests.TRAP)) == said(*TEXTS)
    assert (replays(), lengths(path)) == ([(0, 1)], [])
    assert "No more checkpoints" in caplog.text


@pytest.mark.usefixtures("eager")
def test_an_export_with_other_types_costs_only_the_checkpoints(path, caplog):
    component = haymow.load(saver(limit_type="s32"))
    assert "with other types" in caplog.text
    assert stage_of(component).program.is_bridged
    assert (fill(path, component), lengths(path)) == (said(*TEXTS), [])


@pytest.mark.usefixtures("eager")
def test_some_stacks_take_none(path, tmp_path):
    (tmp_path / "files").mkdir()
    for component in (
        haymow.load([guests.passing_on(), saver()]),
        haymow.load(saver(), mounts={"/files": tmp_path / "files"}),
        haymow.load("window", sandbox=False),
    ):
        assert fill(path, component)[-6:] == said(*TEXTS)
        assert lengths(path) == []
    assert fill(DictStore(), saver()) == said(*TEXTS)


def test_an_instance_with_two_contexts_is_not_asked():
    with closing(stage_of(haymow.load(saver())).instantiate()) as instance:
        instance.new()
        assert instance.save()
        instance.new()
        with pytest.raises(NoCheckpointError, match="exactly one context"):
            instance.save()


@pytest.mark.usefixtures("eager")
def test_closing_after_the_store_was_closed_raises_nothing(path, monkeypatch):
    store = open_store(path)
    with Threads(store, component=saver()) as threads:
        monkeypatch.setattr(Checkpointer, "is_due", lambda *_, is_eager: is_eager)
        threads.create().extend(said(*TEXTS))
        store.close()
    assert lengths(path) == []


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("max_idle", [0.05, math.inf])
def test_an_instance_leaves_one_when_it_idles_out_or_is_closed(path, monkeypatch, max_idle):
    monkeypatch.setattr(Checkpointer, "is_due", lambda *_, is_eager: is_eager)
    with Threads(path, component=saver(), max_idle=max_idle) as threads:
        threads.create().extend(said(*TEXTS))
        if max_idle < math.inf:
            eventually(lambda: lengths(path))
    assert lengths(path) == [6]


@pytest.mark.slow
@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(
    ("place", "reason"),
    [
        ("object", None),
        ("global", "policy.count has changed"),
        ("generator", "cannot pickle 'generator'"),
        ("random", "random module"),
    ],
)
def test_a_policy_is_restored_only_if_its_pickle_is_all_of_it(path, replays, caplog, place, reason):
    component = haymow.load(built("tests/support/components/tally"), env={"PLACE": place})
    fill(path, component)
    assert fill(path, component) == replayed(component, said(*TEXTS) * 2)
    assert replays() == [(0, 6) if reason else (6, 0)]
    assert (reason or "after a checkpoint of 6") in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("turn", [2, 400], ids=["turn by turn", "imported"])
def test_by_default_a_reopening_a_fork_and_a_pop_replay_only_the_end(path, replays, turn):
    component = haymow.load(["redact", "compact"])
    messages = openai_chat.decode(
        [item for items, _ in itertools.islice(agents.openai_chat(seed=1), 400) for item in items]
    )[:400]
    with Threads(path, component=component) as threads:
        thread = threads.open("a", create=True)
        for start in range(0, 400, turn):
            thread.extend(messages[start : start + turn])
        thread.fork("b")
    with Threads(path, component=component) as threads:
        thread = threads.open("a")
        assert thread.messages() == threads.open("b").messages() == replayed(component, messages)
        thread.pop()
        assert thread.messages() == replayed(component, messages[:-1])
    assert [restored > 200 for restored, _ in replays()] == [True] * 3


@pytest.mark.usefixtures("eager")
def test_a_fork_takes_those_that_fit_it_and_none_is_of_a_later_message(location, replays):
    fill(location, saver())
    with Threads(location, component=saver()) as threads:
        fork = threads.open("a").fork(upto=5)
        threads.delete("a")
        assert lengths(location) == [4, 5]
        assert fork.messages() == said(*TEXTS[:5])
    assert replays() == [(5, 0)]


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("remove", ["pop", "erase"])
def test_neither_one_nor_an_instance_outlives_a_removed_text(path, remove):
    component = load(saver())
    with Threads(path, component=component) as threads:
        thread = threads.create()
        thread.extend(said(*TEXTS))
        thread.extend(said("hunter2"))
        assert lengths(path) == [6, 7]
        thread.pop() if remove == "pop" else thread.erase("hunter2")
        assert (lengths(path), alive(component)) == ([6], 0)


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("write", ["extend", "replace"])
def test_a_long_batch_leaves_one_before_its_end_and_is_still_all_or_nothing(path, write):
    batch = said(*map(str, range(30)))
    with Threads(path, component=saver(push=guests.when("!", guests.REFUSE))) as threads:
        thread = threads.create()
        with pytest.raises(ContextError, match=r"refused messages\[28\]"):
            getattr(thread, write)([*batch[:28], *said("!", "after")])
        assert (thread.messages(), lengths(path)) == ([], [])
        getattr(thread, write)(batch)
        assert lengths(path) == [22]
        crashing = threads.create(component=saver(save=guests.TRAP))
        getattr(crashing, write)(batch)
        assert crashing.messages() == thread.messages() == batch


@pytest.mark.usefixtures("eager")
def test_a_users_store_keeps_them(replays):
    store = FullDictStore()
    assert fill(store, saver()) == reopen(store, saver())
    assert replays() == [(6, 0)]


def test_the_reference_component_does_not_export_them():
    assert not stage_of(haymow.load("in-memory")).has_checkpoints


def test_an_instance_does_not_keep_its_callers_thread_alive(path):
    with Threads(path, component=saver()) as threads:
        thread = threads.create()
        thread.extend(said(*TEXTS))
        gone = weakref.ref(thread)
        del thread
        gc.collect()
        assert gone() is None


def test_an_instance_does_not_keep_its_callers_callback_args_alive():
    class Connection:
        pass

    store = CallbackStore(create_thread=dict, get=lambda **_: [], append_results=lambda **_: None)
    with Threads(store, component=saver()) as threads:
        gone = weakref.ref(db := Connection())
        threads.open("a", callback_args={"db": db}).extend(said("a"))
        del db
        gc.collect()
        assert gone() is None
