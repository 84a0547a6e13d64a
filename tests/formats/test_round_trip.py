"""`encode(decode(x), exact=True) == x`: directly, through a component, and through a thread."""

import copy
import json

import pytest
from hypothesis import given, settings, strategies as st

import haymow
from haymow import Blob, Message, MessageError, ToolCall, ToolResult
from haymow.formats import openai_chat, openai_responses
from support.corpus import (
    CASES,
    FORMATS,
    KEYS,
    PNG,
    PROVIDERS,
    assistant,
    chat_call,
    chat_result,
    turn,
    user,
)

pytestmark = pytest.mark.filterwarnings("error::haymow.formats.FormatWarning")
every_case = pytest.mark.parametrize(("format", "data"), CASES.values(), ids=CASES)


def spelled(data):
    """Unlike ==, this tells 1 from 1.0 and from True."""
    return json.dumps(data, sort_keys=True)


@every_case
def test_a_transcript_comes_back_as_it_was(format, data):
    given = copy.deepcopy(data)
    assert spelled(FORMATS[format].encode(FORMATS[format].decode(given), exact=True)) == spelled(
        data
    )
    assert given == data


@pytest.mark.slow
@pytest.mark.parametrize("source", ["in-memory", "in-memory-0.0.60"])
def test_it_comes_back_through_a_component_of_each_version(source):
    component = haymow.load(source)
    for name, (format, data) in CASES.items():
        with component.context() as context:
            context.extend(FORMATS[format].decode(data))
            assert spelled(FORMATS[format].encode(context.messages(), exact=True)) == spelled(
                data
            ), name


@pytest.mark.slow
def test_it_comes_back_from_a_stored_thread(tmp_path):
    with haymow.Threads(tmp_path / "agent.db") as threads:
        for name, (format, data) in CASES.items():
            threads.open(name, create=True).extend(FORMATS[format].decode(data))
    with haymow.Threads(tmp_path / "agent.db") as threads:
        for name, (format, data) in CASES.items():
            thread = threads.open(name)
            assert spelled(FORMATS[format].encode(thread.messages(), exact=True)) == spelled(
                data
            ), name
            assert spelled(FORMATS[format].encode(thread.history(), exact=True)) == spelled(data), (
                name
            )


def _items(format):
    lists = (d[KEYS[f]] if f in KEYS else d for f, d in CASES.values() if f == format)
    return [item for items in lists for item in items]


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=200)
@given(data=st.data())
def test_messages_in_any_order_come_back_as_they_were(format, data):
    items = data.draw(st.lists(st.sampled_from(_items(format)), max_size=7))
    transcript = {KEYS[format]: items} if format in KEYS else items
    assert FORMATS[format].encode(FORMATS[format].decode(transcript), exact=True) == transcript


def test_a_responses_item_is_one_message_that_can_be_encoded_alone():
    for format, data in CASES.values():
        if format == "openai_responses":
            alone = [
                openai_responses.encode([m], exact=True) for m in openai_responses.decode(data)
            ]
            assert alone == [[item] for item in data]


def test_a_conversation_may_be_decoded_a_message_at_a_time():
    _, data = CASES["openai_chat: parallel results out of order"]
    assert [m for item in data for m in openai_chat.decode([item])] == openai_chat.decode(data)


def test_ordinary_messages_are_the_ones_that_you_would_write():
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
    assert openai_chat.decode(
        [
            user([{"type": "text", "text": "This?"}, image]),
            assistant(None, tool_calls=[chat_call("a", arguments='{"n": 1}')]),
            chat_result("a"),
            assistant("Hay."),
        ]
    ) == [
        Message.user("This?", Blob(data=PNG, mime_type="image/png")),
        Message.assistant(ToolCall(id="a", name="find", arguments='{"n": 1}')),
        Message.tool(ToolResult(call_id="a", content="ok")),
        Message.assistant("Hay."),
    ]


@pytest.mark.parametrize("format", PROVIDERS)
def test_ordinary_messages_need_no_extra_in_any_format(format):
    messages = [
        Message.system("Be brief."),
        Message.user("This?", Blob(data=PNG, mime_type="image/png")),
        Message.assistant(ToolCall(id="a", name="find", arguments={"n": 1})),
        # Gemini's results always have a name.
        Message.tool(ToolResult(call_id="a", name="find" * (format == "gemini"), content="ok")),
        Message.user("Well?"),
        Message.assistant("Hay."),
    ]
    assert FORMATS[format].decode(FORMATS[format].encode(messages, exact=True)) == messages


@every_case
def test_what_encode_returns_is_the_callers_to_change(format, data):
    def empty(value):
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                empty(item)
            value.clear()

    messages = FORMATS[format].decode(data)
    empty(FORMATS[format].encode(messages, exact=True))
    assert FORMATS[format].encode(messages, exact=True) == data


@pytest.mark.parametrize("format", PROVIDERS)
def test_half_an_emoji_costs_only_itself(format):
    given = turn("user", "Hi \ud83d") if format == "gemini" else user("Hi \ud83d")
    assert FORMATS[format].decode([given]) == [Message.user("Hi \ufffd")]


def paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from paths(item, (*path, key))


@pytest.mark.parametrize("format", FORMATS)
def test_a_damaged_message_is_refused_or_else_comes_back_as_it_was(format):
    gone = object()
    for item in _items(format):
        for *way, last in filter(None, paths(item)):
            for damage in (gone, None, "", 7, [], {}):
                holder = damaged = copy.deepcopy(item)
                for key in way:
                    holder = holder[key]
                if damage is gone:
                    del holder[last]
                else:
                    holder[last] = damage
                transcript = {KEYS[format]: [damaged]} if format in KEYS else [damaged]
                try:
                    messages = FORMATS[format].decode(transcript)
                except MessageError:
                    continue
                assert FORMATS[format].encode(messages, exact=True) == transcript
