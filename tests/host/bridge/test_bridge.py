import logging
import operator

import pytest
from hypothesis import given, settings, strategies as st
from wasmtime import wat2wasm

import haymow
from haymow import Blob, Limits, Message
from haymow.host._component import stage_of
from support import guests
from support.strategies import raw_messages


@pytest.mark.parametrize(
    ("version", "encoding"),
    [("0.0.60", "utf8"), ("0.0.61", "utf16"), ("0.0.65", "utf8"), ("0.0.65", "utf16")],
)
def test_the_bridge_and_the_plain_path_agree(load_plainly, version, encoding):
    binary = guests.keeper(version, encoding=encoding)
    bridged, plain = haymow.load(binary), load_plainly(binary)
    assert stage_of(bridged).program.is_bridged

    @settings(max_examples=50)
    @given(st.lists(raw_messages(version), max_size=3))
    def check(raws):
        for component in (bridged, plain):
            instance = stage_of(component).instantiate()
            handle = instance.new()
            instance.push(handle, raws)
            assert instance.read(handle) == raws

    check()


@pytest.mark.parametrize("version", ["0.0.60", "0.0.65"])
def test_a_read_is_right_whatever_the_last_one_held(version):
    component = haymow.load(guests.keeper(version))
    picks = st.lists(st.integers(0, 3), max_size=12)

    @settings(max_examples=60)
    @given(st.lists(raw_messages(version), min_size=4, max_size=4), st.lists(picks, max_size=5))
    def check(pool, views):
        instance = stage_of(component).instantiate()
        for view in views:
            handle, raws = instance.new(), [pool[index] for index in view]
            instance.push(handle, raws)
            assert instance.read(handle) == raws

    check()


def test_a_change_in_any_one_place_is_noticed():
    def variations(value):
        if isinstance(value, bool):
            yield not value
        elif isinstance(value, bytes):
            yield from (value[:at] + b"?" + value[at + 1 :] for at in range(len(value) + 1))
        elif isinstance(value, str) and value.isupper():
            yield value.lower()
        elif isinstance(value, tuple):
            for at, item in enumerate(value):
                yield from ((*value[:at], other, *value[at + 1 :]) for other in variations(item))

    result = ((("image", ("A", b"x" * 40, "B")),), (("C", "D"),), False, (("E", "F"),))
    raw = ("user", (("text", "G"), ("tool-output", result)), False)
    instance = stage_of(haymow.load(guests.keeper())).instantiate()
    changed = [*variations(raw), ("tool", *raw[1:]), ("user", raw[1][:1], False)]
    assert len(changed) > 50
    for other in changed:
        for view in (raw, other):
            handle = instance.new()
            instance.push(handle, [view])
            assert instance.read(handle) == [view]


def test_unchanged_messages_are_not_built_again():
    with haymow.load("window", env={"MAX_MESSAGES": "5"}).context() as context:
        context.extend([Message.system("Be brief."), *(Message.user(str(n)) for n in range(9))])
        before = context.messages()
        context.extend([Message.user("a"), Message.user("b")])
        after = context.messages()
    survivors = [message for message in before if message in after]
    assert 1 < len(survivors) < len(before)
    assert all(old is new for old, new in zip(survivors, after[:-2], strict=True))


@pytest.mark.parametrize("count", [0, 5, 10_000])
def test_a_replayed_history_is_read_right(count):
    history = [
        Message.user(f"{index} " * 20, labels=["a"] * (index == 1)) for index in range(count)
    ]
    with haymow.load(guests.keeper(), limits=Limits(memory=64 << 20)).context() as context:
        context.push(Message.user("first"))
        context.messages()
        context._live.extend(history, is_history=True)
        for _ in range(2):
            view = context.messages()
            assert view == [Message.user("first"), *history]
        assert count != 5 or all(map(operator.is_, view[1:], history))


def test_a_view_too_large_to_keep_is_still_read_right():
    history = [Message.user(Blob(data=bytes([n]) * 100_000)) for n in range(12)]
    with haymow.load(guests.keeper(), limits=Limits(memory=16 << 20)).context() as context:
        for count, message in enumerate(history, 1):
            context.push(message)
            assert context.messages() == history[:count]


def test_every_size_around_a_page_crosses_whole():
    component = haymow.load(guests.keeper())
    page = stage_of(component).instantiate()._budget.page
    for size in [*range(40), *range(page - 80, page + 20)]:
        message = Message.user(Blob(data=(bytes(range(255, -1, -1)) * 1100)[:size]))
        with component.context() as context:
            context.push(message)
            assert context.messages() == [message]


def test_imports_may_stand_anywhere_in_a_binary():
    scattered = """
      (core module $early (func (export "f")))
      (core instance $early (instantiate $early))
      (alias core export $early "f" (core func))
      (component $first (type $t u8) (export "t" (type $t)))
      (instance $first (instantiate $first))
      (alias export $first "t" (type $local))
      (import "wasi:io/poll@0.2.0" (instance $poll (export "pollable" (type (sub resource)))))
      (instance $empty)
      (alias export $poll "pollable" (type $pollable))
      (type $number u32)
      (import "number" (type (eq $number)))
      (import "wasi:clocks/wall-clock@0.2.0" (instance))
      (import "wasi:clocks/monotonic-clock@0.2.4" (instance
        (export "subscribe-duration" (func (param "when" u64) (result (own $pollable))))))"""
    component = haymow.load(guests.keeper(prelude=scattered))
    assert stage_of(component).program.is_bridged
    with component.context() as context:
        context.push(Message.user("Hi"))
        assert context.messages() == [Message.user("Hi")]


def test_what_cannot_be_wrapped_runs_plainly_with_a_warning(caplog):
    renamed = guests.keeper_text().replace('(param "msg"', '(param "message"')
    with caplog.at_level(logging.WARNING, "haymow"):
        component = haymow.load(wat2wasm(renamed))
    assert "cannot go through the bridge" in caplog.text
    with component.context() as context:
        context.push(Message.user("Hi", labels=["a"]))
        assert context.messages() == [Message.user("Hi", labels=["a"])]
