import copy
import json
import pickle
import re

import pytest
from hypothesis import given

import haymow
from haymow import (
    Blob,
    Message,
    MessageError,
    Reasoning,
    Resource,
    Role,
    Text,
    ToolCall,
    ToolResult,
)
from haymow.messages._message import text_message
from haymow.messages._model import compact
from support.strategies import messages


@given(messages)
def test_any_message_survives_json_and_pickle(message):
    assert Message.model_validate_json(message.model_dump_json()) == message
    assert Message.model_validate(message.model_dump()) == message
    assert Message.model_validate(json.loads(json.dumps(compact(message)))) == message
    assert pickle.loads(pickle.dumps(message)) == message
    assert hash(Message.model_validate(message.model_dump())) == hash(message)


def test_a_string_means_one_text():
    assert Message(role="user", content="Hi") == Message.user(Text(text="Hi"))
    assert Message.assistant(Reasoning(text="hm"), "a", "b").text == "ab"


def test_calls_and_results_are_picked_out():
    call, result = ToolCall(name="f"), ToolResult(content="done")
    message = Message.assistant("Hi", call, result)
    assert (message.calls, message.results) == ([call], [result])


@pytest.mark.parametrize(
    ("message", "final"),
    [
        (Message.assistant("Done."), True),
        (Message.assistant("Done.", final=False), False),
        (Message.assistant("Wait.", ToolCall(name="f")), False),
        (Message.assistant(Reasoning(text="hm")), False),
        (Message.user("Hi"), False),
    ],
)
def test_only_an_answer_is_final_by_default(message, final):
    assert message.final is final


def test_a_message_is_frozen_all_the_way_down():
    source = {"a": {"b": [1]}}
    message = Message.user("Hi", extra=source)
    source["a"]["b"].append(2)
    with pytest.raises(ValueError, match="frozen"):
        message.final = True
    with pytest.raises(TypeError, match="frozen"):
        message.extra["a"]["b"].append(3)
    with pytest.raises(TypeError, match="frozen"):
        message.content[0].extra["x"] = 1
    copy.deepcopy(message.extra)["a"]["b"].append(4)
    message.model_dump()["extra"]["a"]["b"].append(5)
    assert message.extra == {"a": {"b": [1]}}


def test_a_changed_copy_is_validated():
    assert Message.user("a").model_copy(update={"content": "b"}) == Message.user("b")
    with pytest.raises(MessageError, match="role"):
        Message.user("a").model_copy(update={"role": "boss"})


def test_half_an_emoji_is_replaced_and_nul_is_kept():
    message = Message.user("a\0\ud83d", labels=["\udc00"], extra={"\ud83d": ["\ud83d"]})
    assert message == Message.user("a\0\ufffd", labels=["\ufffd"], extra={"\ufffd": ["\ufffd"]})


def test_arguments_keep_their_spelling_and_parse_on_demand():
    assert ToolCall(name="f", arguments='{"a":  1.50}').arguments == '{"a":  1.50}'
    assert ToolCall(name="f", arguments={"a": [1]}).args == {"a": [1]}
    assert ToolCall(name="f", arguments="").args == {}
    for text in ('{"a": "cut', "[1]", "[" * 100_000):
        with pytest.raises(MessageError, match="'f'"):
            _ = ToolCall(name="f", arguments=text).args


def _nested(depth):
    value = {}
    for _ in range(depth):
        value = {"a": value}
    return value


@pytest.mark.parametrize(
    ("make", "field"),
    [
        (lambda: Message(role="boss", content="x"), "role:"),
        (lambda: Message(role="user"), "content: Field required"),
        (lambda: Message(role="user", content=None), "content:"),
        (lambda: Message(role="user", content=[{"type": "text", "text": 3}]), "content[0].text:"),
        (lambda: Message(role="user", content=[{"type": "video"}]), "content[0]:"),
        (lambda: Message.user("x", colour="red"), "colour: no such field"),
        (lambda: Message.assistant("x", tool_calls=[]), "openai_chat.decode"),
        (lambda: Message(role="tool", content="x", tool_call_id="c"), "openai_chat.decode"),
        (lambda: Message.user("x", labels="outside"), "labels:"),
        (lambda: Message.user("x", extra={"a": float("nan")}), "extra: nan"),
        (lambda: Message.user("x", extra={"a": b""}), "extra: a value of type bytes"),
        (lambda: Message.user("x", extra={1: 2}), "extra: the keys"),
        (lambda: Message.user("x", extra=_nested(100_000)), "extra: JSON is nested"),
        (lambda: ToolCall(name="f", arguments=_nested(100_000)), "arguments: JSON is nested"),
        (lambda: Blob(data="not base64!"), "data:"),
        (lambda: Resource(text="a", data=b"b"), "text or data"),
        (lambda: ToolResult(content=[ToolCall(name="f")]), "content[0]:"),
        (lambda: Message.model_validate_json("{"), "Invalid JSON"),
    ],
)
def test_an_invalid_message_names_the_field(make, field):
    with pytest.raises(MessageError, match=re.escape(field)):
        make()


def test_the_short_cut_for_plain_text_builds_an_ordinary_message():
    quick, usual = text_message("assistant", "Hi", True), Message.assistant("Hi")
    assert (quick, hash(quick), repr(quick)) == (usual, hash(usual), repr(usual))
    assert quick.model_dump_json() == usual.model_dump_json()
    assert quick.role is Role.ASSISTANT
    assert pickle.loads(pickle.dumps(quick)) == usual


@pytest.mark.filterwarnings("error")
def test_a_message_has_a_json_schema():
    assert Message.model_json_schema()["required"] == ["role", "content"]


@pytest.mark.parametrize(
    "error",
    [
        haymow.LoadError("a"),
        haymow.PushError("a", data="b", accepted=3),
        haymow.LimitError("a", limit="memory", stderr="b"),
    ],
)
def test_errors_can_be_pickled(error):
    copied = pickle.loads(pickle.dumps(error))
    assert (type(copied), str(copied), vars(copied)) == (type(error), "a", vars(error))


@pytest.mark.parametrize(
    ("message", "update", "final"),
    [
        (Message.assistant("Done."), {"content": ToolCall(name="f")}, False),
        (Message.assistant("Done."), {"role": "user"}, False),
        (Message.user("Done."), {"role": "assistant"}, True),
        (Message.assistant("Wait.", ToolCall(name="f")), {"content": "Done."}, True),
        (Message.assistant("Done.", final=True), {"content": ToolCall(name="f")}, False),
        (Message.assistant("Looking.", final=False), {"content": "Still looking."}, False),
        (Message.assistant(ToolCall(name="f"), final=True), {"role": "user"}, True),
        (Message.assistant("Done."), {"content": ToolCall(name="f"), "final": True}, True),
        (Message.assistant("Looking.", final=False), {"labels": ["a"]}, False),
    ],
)
def test_a_default_final_follows_a_copys_content_and_a_chosen_one_stays(message, update, final):
    for source in message, Message.model_validate_json(message.model_dump_json()):
        assert source.model_copy(update=update).final is final
