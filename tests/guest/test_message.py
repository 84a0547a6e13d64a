"""The SDK's messages and settings as plain Python, held to the host's."""

import copy
import dataclasses
import json
import re

import pytest
from hypothesis import given

import haymow
import haymow_guest as guest
from haymow_guest import Blob, Message, Rejected, Text, ToolCall, ToolResult
from support import strategies


@pytest.mark.parametrize("name", [kind.__name__ for kind in (*haymow.Part.__args__, haymow.Tool)])
def test_each_part_has_the_fields_and_defaults_of_the_hosts(name):
    ours = {f.name: f.default for f in dataclasses.fields(getattr(guest, name))}
    theirs = {
        field: dataclasses.MISSING if info.is_required() else info.default
        for field, info in getattr(haymow, name).model_fields.items()
        if field != "type"
    }
    assert ours == theirs


@given(strategies.messages)
def test_any_message_survives_json_between_host_and_guest(message):
    ours = Message.from_json(message.model_dump_json())
    assert haymow.Message.model_validate_json(ours.to_json()) == message
    assert ours == ours.replace() == copy.deepcopy(ours)
    assert hash(ours) == hash(ours.replace())
    assert ours.text == message.text


def test_a_message_gives_its_text_calls_and_results():
    call, result = ToolCall(name="add", arguments={"a": 1}), ToolResult(content="2")
    message = Message.assistant("One ", call, "moment.", result)
    assert (message.text, message.calls, message.results) == ("One moment.", [call], [result])
    assert (call.args, result.text, message.role) == ({"a": 1}, "2", "assistant")
    assert not message.final
    assert Message.assistant("Done.").final


def test_a_message_is_frozen_all_the_way_down():
    message = Message.user(Text(text="Hi", extra={"a": {"b": [1]}}))
    with pytest.raises(AttributeError, match="replace"):
        message.role = "system"
    with pytest.raises(TypeError, match="frozen"):
        message.content[0].extra["a"]["b"].append(2)
    copy.deepcopy(message.content[0].extra)["a"]["b"].append(2)


def test_a_lone_surrogate_becomes_the_replacement_character():
    assert Message.user("half \ud83d").text == "half \ufffd"


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: Text(text=3), "Text.text: expected a string"),
        (lambda: Blob(data="text"), "Blob.data: expected bytes"),
        (lambda: Text(text="", extra={"a": {1}}), "is not JSON"),
        (lambda: ToolResult(content=[ToolCall(name="a")]), "ToolCall cannot stand here"),
        (lambda: Message(role="human", content=""), "not a role"),
        (lambda: Message.user("", labels="secret"), "labels is a collection"),
        (lambda: ToolCall(name="save", arguments='{"cut').args, "'save' are not a JSON object"),
        (lambda: guest.reject("no", code="teapot"), "teapot"),
    ],
)
def test_a_mistake_is_reported_where_it_is_made(make, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        make()


@pytest.mark.parametrize("sdk", [guest, haymow])
@pytest.mark.parametrize(
    "value", [2, "maybe", [], re.match("a", "a")], ids=lambda it: type(it).__name__
)
def test_a_flag_that_is_only_truthy_or_falsy_is_refused_as_by_the_host(sdk, value):
    with pytest.raises((TypeError, ValueError), match="is_error"):
        sdk.ToolResult(is_error=value)
    with pytest.raises((TypeError, ValueError), match="final"):
        sdk.Message.assistant("Done.", final=value)


def test_a_filter_passes_on_what_it_does_not_override_and_takes_any_inner():
    class Refuse(guest.Context):
        def push(self, message):
            guest.reject("full")

        def messages(self):
            return []

    policy = guest.Filter()
    policy.push(Message.user("Hi"))
    assert policy.messages() == [Message.user("Hi")]
    policy.inner = Refuse()
    with pytest.raises(Rejected, match="full"):
        policy.push(Message.user("Hi"))


@pytest.mark.parametrize(
    ("text", "parse", "expected"),
    [("12", int, 12), ("", int, 7), ("No", bool, False), ("[1]", json.loads, [1]), ("a", str, "a")],
)
def test_a_setting_is_parsed(monkeypatch, text, parse, expected):
    monkeypatch.setenv("SIZE", text)
    assert guest.setting("SIZE", parse, default=7) == expected


@pytest.mark.parametrize(
    ("text", "parse", "complaint"),
    [
        ("8k", int, "SIZE='8k' must be a whole number"),
        ("0", int, "SIZE='0' must be at least 1"),
        ("nan", float, "must be a number"),
        ("maybe", bool, "must be true or false"),
        ("(", re.compile, "is invalid .missing"),
        ("", int, "SIZE is required"),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, text, parse, complaint):
    monkeypatch.setenv("SIZE", text)
    with pytest.raises(Rejected, match=complaint):
        guest.setting("SIZE", parse, minimum=1)


def test_a_final_that_was_only_the_default_follows_new_content():
    answer, step = Message.assistant("Done."), Message.assistant(ToolCall(name="f"))
    assert not answer.replace(content=step.content).final
    assert not answer.replace(role="user").final
    assert step.replace(content="Done.").final
    assert answer.replace(content=step.content, final=True).final
    assert answer.replace(labels=["a"]).final


def test_a_final_that_was_stated_survives_new_content():
    assert not Message.assistant("Let me look.", final=False).replace(content="Looking.").final
    assert Message.user("Go.", final=True).replace(content="Stop.").final
