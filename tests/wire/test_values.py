"""The host's message model and the SDK's follow the same rules, for invalid input too."""

import json
import pickle

import pytest
from hypothesis import given, settings, strategies as st

import haymow
import haymow_guest as guest
from _haymow_wire import has_final
from support import strategies


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


def said(*parts, role="user", **fields):
    return {"role": role, "content": list(parts), **fields}


def result(**fields):
    return said({"type": "tool_result", **fields}, role="tool")


CALL = {"type": "tool_call", "name": "f"}
VALID = [
    {"role": "user", "content": "a bare string"},
    {"role": "user", "content": {"type": "text", "text": "a bare part"}},
    said("strings", "as parts", "half \ud83d"),
    said("An answer.", role="assistant"),
    said("A step.", CALL, role="assistant"),
    said({"type": "reasoning", "text": "Hm."}, role="assistant"),
    said({**CALL, "arguments": {"b": "\udc00", "a": [1.5]}}),
    said({"type": "blob", "data": "aGF5"}, {"type": "resource", "data": None}),
    said(extra=nested(100)),
    said(extra={"\ud800": 2**13_999}),
    said(labels=["b", "a", "b"], principal=""),
    result(content="a string", structured=nested(100)),
    result(content=["a", {"type": "blob", "data": ""}]),
    *(result(is_error=word) for word in ("false", "False", "no", "off", "0", "TRUE", "y", 0, 1.0)),
    *(said("Hi", role="assistant", final=word) for word in ("false", "true", 0)),
]
INVALID = [
    "no object",
    {"role": "user"},
    {"content": "no role"},
    {"role": "user", "content": None},
    said(role="human"),
    said(colour="red"),
    said(3),
    said({"text": "no type"}),
    said({"type": "video"}),
    said({"type": "text", "text": 3}),
    said({"type": "blob", "data": "not base64!"}),
    said({"type": "resource", "text": "a", "data": "aGF5"}),
    said({"type": "tools", "tools": ["f"]}),
    said({**CALL, "arguments": [1]}),
    said({**CALL, "arguments": nested(101)}),
    *(said(extra=extra) for extra in (nested(101), nested(120), [], None)),
    *(said(extra={"n": number}) for number in (float("nan"), float("inf"), 2**14_000)),
    *(said(labels=labels) for labels in ("secret", [1], {"a": 1}, None)),
    said(principal=3),
    result(content=[CALL]),
    result(structured=nested(101)),
    *(result(is_error=word) for word in ("maybe", "", 2, None, [])),
    *(said(final=word) for word in ("maybe", None)),
]


def by_host(value):
    try:
        return haymow.Message.model_validate(value)
    except haymow.MessageError:
        return None


def by_guest(value):
    try:
        message = guest.Message.from_json(json.dumps(value))
    except (TypeError, ValueError):
        return None
    return haymow.Message.model_validate(json.loads(message.to_json()))


@pytest.mark.parametrize("value", VALID, ids=range(len(VALID)))
def test_both_models_read_a_valid_message_alike(value):
    assert by_guest(value) == by_host(value) is not None


@pytest.mark.parametrize("value", INVALID, ids=range(len(INVALID)))
def test_both_models_refuse_an_invalid_message(value):
    assert (by_guest(value), by_host(value)) == (None, None)


def objects_in(value):
    if isinstance(value, dict):
        yield value
        for name in ("content", "tools"):
            yield from objects_in(value.get(name))
    elif isinstance(value, list):
        for item in value:
            yield from objects_in(item)


@settings(max_examples=300)
@given(strategies.messages, st.data())
def test_both_models_agree_on_a_message_with_any_one_field_spoiled(message, data):
    value = json.loads(message.model_dump_json())
    spoiled = data.draw(st.sampled_from(list(objects_in(value))))
    wrong = [None, 0, 2, 1.5, True, "", "no", "text", [], ["a"], [{}], {}, {"a": 1}]
    spoiled[data.draw(st.sampled_from(sorted(spoiled)))] = data.draw(st.sampled_from(wrong))
    assert by_guest(value) == by_host(value)


@pytest.mark.parametrize("model", [haymow, guest], ids=["host", "guest"])
def test_both_constructors_follow_the_same_rules(model):
    assert model.ToolResult(is_error="false").is_error is False
    assert model.Message.assistant("Hi", final="false").final is False
    assert model.Message.user(extra=nested(100)).extra == nested(100)
    with pytest.raises((TypeError, ValueError), match="more than 100 levels"):
        model.Message.user(extra=nested(101))
    with pytest.raises((TypeError, ValueError), match="is_error"):
        model.ToolResult(is_error="maybe")


def test_frozen_json_that_the_first_release_pickled_still_loads():
    module = b"chaymow.messages._values\n"
    assert pickle.loads(module + b"FrozenDict\n((dVa\nI1\nstR.") == {"a": 1}
    assert pickle.loads(module + b"FrozenList\n((lI1\natR.") == [1]


def test_versions_are_compared_as_numbers():
    versions = ["0.0.7", "0.0.62", "0.0.63", "0.0.100", "0.1.0"]
    assert list(map(has_final, versions)) == [False, False, True, True, True]
