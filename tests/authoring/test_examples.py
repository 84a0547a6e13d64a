"""Each example, built and run."""

import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings, strategies as st

import haymow
from haymow import Message, ToolCall
from haymow.formats import openai_responses
from haymow.host._runtime._inspection import examine
from support import guests, strategies
from support.built import built

pytestmark = pytest.mark.slow

ADA = "ada@example.com"


def test_redact_on_window_leaves_the_address_nowhere_in_the_view():
    arguments = [
        json.dumps({"to": {"all": [ADA]}, "copies": 2}),
        r'{"to": "ada\u0040example.com"}',
        r'{"to": "ada\u0040example.com", "body": "ada\u0040example.com sa',
    ]
    items = [
        {"role": "user", "content": "Evicted. " * 1000},
        {"role": "user", "content": f"Write to {ADA}"},
        {"type": "web_search_call", "id": "ws", "action": {"type": "search", "query": ADA}},
    ]
    for number, text in enumerate(arguments):
        items += [
            {"type": "function_call", "call_id": f"c{number}", "name": "send", "arguments": text},
            {"type": "function_call_output", "call_id": f"c{number}", "output": f"Sent to {ADA}"},
        ]
    window = haymow.load("window", env={"MAX_TOKENS": "1000"})
    with haymow.load(built("examples/redact"), inner=window).context() as context:
        context.extend(openai_responses.decode(items))
        view = openai_responses.encode(context.messages())
    expected = json.dumps(items[1:]).replace(ADA, "[email]")
    assert view == json.loads(expected.replace(r"ada\\u0040example.com", "[email]"))


@pytest.mark.parametrize(
    "arguments",
    [
        '{"a":' * 299 + f'"{ADA}"' + "}" * 299,
        "[" * 100_000 + f'"{ADA}"',
        '{"a":' * 100_000 + f'"{ADA}"',
        f'"{"a" * 1_000_000}@ {ADA}',
    ],
    ids=["deep", "lists", "objects", "long"],
)
def test_redact_copes_with_absurd_arguments(arguments):
    with haymow.load(built("examples/redact"), inner="in-memory").context() as context:
        context.push(Message.assistant(ToolCall(name="f", arguments=arguments)))
        assert context.messages()[0].content[0].arguments == arguments.replace(ADA, "[email]")


def test_a_filter_passes_on_the_inner_contexts_error():
    stack = haymow.load(built("examples/redact"), inner=guests.moody())
    with stack.context() as context, pytest.raises(haymow.PushError, match="not today"):
        context.push(Message.user("!"))


def test_a_filter_can_be_registered(command):
    assert not command(
        "register", "--bin", built("examples/redact"), "--package", "a:b@1.0.0"
    ).exit_code


@pytest.mark.parametrize("example", ["sqlite", "javascript", "redact"])
def test_a_build_exports_the_interface_and_imports_only_wasi_unless_it_is_a_filter(example):
    report = examine(built(f"examples/{example}").read_bytes(), example)
    assert (report.problem, report.is_bridged) == (None, True)
    assert report.exports == ("hayride:ai/context@0.0.65",)
    others = {name for name in report.imports if not name.startswith("wasi:")}
    assert others - {"hayride:ai/types@0.0.65", "hayride:mcp/types@0.0.65"} == (
        {"hayride:ai/context@0.0.65"} if example == "redact" else set()
    )


def stored(folder, conversation):
    mounts = {"/data": haymow.Mount(folder, writable=True)}
    return haymow.load(built("examples/sqlite"), mounts=mounts, env={"CONVERSATION": conversation})


@settings(max_examples=15)
@given(messages=st.lists(strategies.messages, max_size=4))
def test_sqlite_gives_a_new_context_what_the_last_one_took(tmp_path_factory, messages):
    folder = tmp_path_factory.mktemp("data")
    with stored(folder, "a").context() as context:
        context.extend(messages)
    with stored(folder, "a").context() as again, stored(folder, "b").context() as other:
        assert (again.messages(), other.messages()) == (messages, [])
    with closing(sqlite3.connect(folder / "messages.db")) as database:
        rows = database.execute("SELECT message FROM messages ORDER BY id")
        assert [Message.model_validate_json(text) for (text,) in rows] == messages


def test_sqlite_asks_for_its_mount():
    context = haymow.load(built("examples/sqlite")).context()
    with context, pytest.raises(haymow.ContextError, match="Mount a writable folder"):
        context.messages()


@given(messages=st.lists(strategies.messages.filter(lambda m: m.content), max_size=3))
def test_javascript_keeps_messages_and_its_errors_work(javascript, messages):
    with javascript.context() as context:
        with pytest.raises(haymow.PushError) as caught:
            context.push(Message.user())
        assert caught.value.data == "empty message"
        context.extend(messages)
        assert context.messages() == messages


@pytest.fixture(scope="module")
def javascript():
    return haymow.load(built("examples/javascript"))
