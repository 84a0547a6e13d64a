"""The files that people have: each is read as the conversation that it holds, or refused."""

import gzip
import io
import json
import re

import pytest
from hypothesis import given, settings, strategies as st
from langchain_core import messages as lc
from langchain_core.load import dumpd
from pydantic.alias_generators import to_camel, to_pascal

from haymow import Blob, MessageError, Reasoning
from haymow._transcripts import _json_values, _size, read_path, read_stream
from haymow.formats import openai_chat
from support import logs
from support.corpus import PNG, assistant, text, turn, user
from support.logs import ANSWER, CHAT, QUESTION, claude, codex, codex_says, lines, said

LANGCHAIN = [
    lc.HumanMessage(QUESTION),
    lc.AIMessage(
        [*said("Checking."), *logs.tool_use("call_1")],
        tool_calls=[{"id": "call_1", "name": "probe", "args": {"field": "fld_204"}}],
    ),
    lc.ToolMessage("14%", tool_call_id="call_1"),
    lc.AIMessageChunk(ANSWER),
]
SHAPES = {
    "Claude Code": lines(logs.CLAUDE_CODE),
    "Claude Code, as a list": logs.CLAUDE_CODE,
    "Codex": lines(logs.CODEX),
    "Codex, before it wrapped its items": lines(logs.OLD_CODEX),
    "LangChain's messages_to_dict": lc.messages_to_dict(LANGCHAIN),
    "LangChain's dumpd": dumpd(LANGCHAIN),
    "LangGraph's state": {"values": {"messages": [m.model_dump() for m in LANGCHAIN]}},
    "ShareGPT": {"id": "x1", "conversations": logs.SHAREGPT},
    "Ollama": {"model": "m", "messages": logs.OLLAMA, "stream": False},
    "SWE-agent": logs.SWE_AGENT,
    "tau-bench": [{"task_id": 1, "info": {"task": {"actions": [{"name": "x"}]}}, "traj": CHAT}],
    "tau2-bench": {
        "tasks": [{"initial_state": {"message_history": [user("Not this")]}}],
        "simulations": [{"id": "1", "messages": logs.TAU2}],
    },
    "Inspect": {"version": 2, "eval": {}, "samples": [logs.INSPECT]},
    "a key of one's own": {"id": 7, "dialogue": CHAT},
    "a line of a batch": {"custom_id": "1", "body": {"model": "m", "messages": CHAT}},
}


def read_all(value, format=None):
    data = value if isinstance(value, str | bytes) else json.dumps(value)
    file = io.BytesIO(data.encode() if isinstance(data, str) else data)
    return list(read_stream(file, "f", format))


def read(value, format=None):
    (transcript,) = read_all(value, format)
    return transcript.messages


def gist(messages):
    """Each part with its speaker, however the format divides them into messages."""

    def say(part):
        if part.type == "tool_call":
            return part.id, part.name, part.args
        return (part.call_id, part.text) if part.type == "tool_result" else part.text

    return [(message.role, say(part)) for message in messages for part in message.content]


def texts(value):
    return [message.text for message in read(value)]


def capitalised(value):
    return re.sub(
        r'"(role|content|messages|from|value|type|user|assistant|human|gpt|text)"',
        lambda found: found[0].title(),
        value,
    )


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize(
    "save",
    [str.encode, lambda t: t.replace("\n", "\r\n").encode("utf-16"), capitalised],
    ids=["plain", "Windows", "capitals"],
)
def test_every_shape_gives_the_same_conversation(shape, save):
    saved = save(shape if isinstance(shape, str) else json.dumps(shape, indent=1))
    assert gist(read(saved)) == [
        ("user", QUESTION),
        ("assistant", "Checking."),
        ("assistant", ("call_1", "probe", {"field": "fld_204"})),
        ("tool", ("call_1", "14%")),
        ("assistant", ANSWER),
    ]


def respelled(value, spell):
    """Every key but those of a call's arguments."""
    if isinstance(value, list):
        return [respelled(item, spell) for item in value]
    if not isinstance(value, dict) or "field" in value:
        return value
    return {spell(key): respelled(item, spell) for key, item in value.items()}


@pytest.mark.parametrize("spell", [str.upper, to_camel, to_pascal])
@pytest.mark.parametrize(
    "file",
    [
        {"messages": CHAT},
        {"system": [text("Be brief.")], "messages": [assistant(logs.tool_use("a"))]},
        [assistant([{"type": "thinking", "thinking": "Hm", "signature": "s"}])],
        [user([{"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}])],
        [user("Hi", labels=["private"], principal="ada")],
        logs.OLLAMA,
        lc.messages_to_dict(LANGCHAIN),
        [claude("a", None, "A"), claude("b", "a", "Taken back"), claude("c", "a", "B")],
    ],
    ids=range(8),
)
def test_keys_in_another_case_lose_nothing(file, spell):
    assert read(respelled(file, spell)) == read(file)


def test_the_case_of_a_users_own_fields_is_kept():
    fields = {"from": "Alice", "data": {"Name": "X", "Role": "Admin"}}
    block = {"type": "new", "callId": "1"}
    (message,) = read({"model": "m", "messages": [user([block], **fields)]})
    assert openai_chat.encode([message]) == [user([block], **fields)]


@pytest.mark.parametrize(
    "exchange",
    [
        {"messages": [user("A")], "choices": [{"message": assistant("a")}]},
        {"messages": [user("A"), assistant("a")], "choices": [{"label": "B", "text": "Rye"}]},
        {"object": "response", "input": [user("A")], "output": [assistant("a")]},
    ],
    ids=["Chat", "a quiz", "Responses"],
)
def test_a_record_with_a_request_and_its_reply_gives_both(exchange):
    assert texts(exchange) == ["A", "a"]


def test_a_run_with_no_messages_does_not_stop_a_file_of_many():
    runs = [{"task_id": 0, "traj": []}, {"task_id": 1, "traj": CHAT}, {"task_id": 2, "traj": []}]
    assert [len(it.messages) for it in read_all(runs)] == [0, len(CHAT), 0]


def test_langchains_reasoning_from_bedrock_is_reasoning():
    block = {"type": "reasoning_content", "reasoning_content": {"text": "Hm"}}
    (thought, _) = read(dumpd([lc.AIMessage([block, text("Dry")])]))[0].content
    assert (type(thought), thought.text) == (Reasoning, "Hm")


def test_the_case_of_a_calls_arguments_is_the_users():
    block = {"type": "tool_use", "id": "a", "name": "f", "input": {"Type": "Text", "Role": "X"}}
    assert read([assistant([block])])[0].calls[0].args == {"Type": "Text", "Role": "X"}


A, B = [user("A"), assistant("a")], [user("B")]


@pytest.mark.parametrize(
    ("file", "names"),
    [
        (lines([{"messages": A}, {"messages": B}]), ["f, line 1", "f, line 2"]),
        (lines([A, B]), ["f, line 1", "f, line 2"]),
        ([A, B], ["f, item 1", "f, item 2"]),
        ([{"traj": A}, {"history": B}], ["f, item 1", "f, item 2"]),
        ({"data": [{"messages": A}, {"messages": B}]}, ["f, item 1", "f, item 2"]),
        ({"conversations": [A, B]}, ["f, item 1", "f, item 2"]),
        (
            lines(
                [
                    claude("a", None, "A"),
                    claude("b", "a", "a", "m", sessionId="resumed"),
                    claude("c", None, "B", sessionId="s2"),
                ]
            ),
            ["f, line 1", "f, line 3"],
        ),
        (
            lines(
                [
                    *(codex("session_meta", id="1"), codex_says("user", "A")),
                    *(codex_says("assistant", "a"), codex("session_meta", id="2")),
                    codex_says("user", "B"),
                ]
            ),
            ["f, line 1", "f, line 4"],
        ),
    ],
    ids=range(8),
)
def test_a_file_of_many_conversations_gives_each_with_its_place(file, names):
    found = read_all(file)
    assert [[m.text for m in it.messages] for it in found] == [["A", "a"], ["B"]]
    assert [it.name for it in found] == names


def test_parallel_calls_logged_between_their_results_are_one_response():
    log = [
        claude("a", None, "Both"),
        claude("b", "a", logs.tool_use("x"), "m1"),
        claude("c", "b", logs.tool_result("x")),
        claude("d", "b", logs.tool_use("y"), "m1"),
        claude("e", "d", logs.tool_result("y")),
    ]
    _, response, results = read(lines(log))
    assert [c.id for c in response.calls] == [r.call_id for r in results.results] == ["x", "y"]


def test_claude_codes_history_is_what_led_to_its_last_message():
    queued = {"type": "queued_command", "prompt": "And the barn"}
    notice = claude("n", "h", said("API Error"), "m4", isApiErrorMessage=True)
    log = [
        claude("a", None, "Start"),
        claude("b", "a", said("Done"), "m1"),
        claude("c", "b", "Taken back"),
        claude("d", "c", said("Taken back too"), "m2"),
        claude("s", None, "A sub-agent's task", isSidechain=True),
        claude("e", "b", "Instead"),
        claude("e", "b", "Instead"),
        {"type": "system", "uuid": "f", "parentUuid": None, "logicalParentUuid": "e"},
        claude("g", "f", "A summary", isCompactSummary=True),
        {"type": "attachment", "uuid": "h", "parentUuid": "g", "attachment": queued},
        notice,
    ]
    assert texts(lines(log)) == ["Start", "Done", "Instead", "And the barn"]
    assert texts(lines([log[4]])) == ["A sub-agent's task"]
    assert texts(lines(log[7:9])) == ["A summary"]


def test_codex_has_its_instructions_and_not_the_turns_that_were_rolled_back():
    log = [
        codex("session_meta", id="1", base_instructions={"text": "Be brief."}),
        *(codex_says("user", "Start"), codex_says("assistant", "Done")),
        *(codex_says("user", "Oops"), codex_says("user", "<turn_aborted>")),
        codex("event_msg", type="thread_rolled_back", num_turns=1),
        codex_says("user", "Instead"),
    ]
    assert texts(lines(log)) == ["Be brief.", "Start", "Done", "Instead"]


@pytest.mark.parametrize(
    "file",
    [
        [user("See", images=[PNG]), assistant("A dot", thinking="Small")],
        dumpd(
            [
                lc.HumanMessage(
                    ["See", {"type": "image", "base64": PNG, "mime_type": "image/png"}]
                ),
                lc.AIMessage([{"type": "thinking", "thinking": "Small"}, text("A dot")]),
            ]
        ),
    ],
    ids=["Ollama", "LangChain"],
)
def test_images_and_thinking_become_parts_that_a_policy_sees(file):
    question, answer = read(file)
    image, thought = question.content[1], answer.content[0]
    assert (type(image), image.mime_type, len(image.data)) == (Blob, "image/png", 70)
    assert (type(thought), thought.text, answer.text) == (Reasoning, "Small", "A dot")


def test_sharegpts_system_prompt_and_parallel_calls_are_read():
    turns = [
        {"from": "function_call", "value": json.dumps([{"name": "f"}, {"name": "g"}])},
        {"from": "observation", "value": '["dry", {"wet": 1}]'},
    ]
    assert gist(read({"system": "Be brief.", "conversations": turns})) == [
        ("system", "Be brief."),
        ("assistant", ("call_1", "f", {})),
        ("assistant", ("call_2", "g", {})),
        ("tool", ("call_1", "dry")),
        ("tool", ("call_2", '{"wet": 1}')),
    ]


CACHED = text("Hi", cache_control={"type": "ephemeral"})


@pytest.mark.parametrize(
    ("body", "format"),
    [
        ({"messages": [{"role": "system", "content": [CACHED]}]}, "openai_chat"),
        ({"model": "anthropic/x", "messages": [user([CACHED])]}, "openai_chat"),
        ({"model": "claude-x", "messages": [user([CACHED])]}, "anthropic"),
        ({"model": "m", "messages": [user([{"type": "container_upload"}])]}, "anthropic"),
        ({"tools": [{"input_schema": {}}], "messages": [user([{"type": "new"}])]}, "anthropic"),
        ({"system": "Be brief.", "messages": [*CHAT, user([CACHED])]}, "openai_chat"),
        ({"model": "m", "input": [user([{"type": "new"}])]}, "openai_responses"),
    ],
    ids=range(7),
)
def test_a_request_is_taken_for_its_own_providers(body, format):
    assert list(read(body)[-1].content[0].extra) == [format]


RULES, ASKED, SAID = {"parts": [{"text": "Rules"}]}, turn("user", "Hi"), turn("model", "Ho")


@pytest.mark.parametrize(
    "file",
    [
        {"systemInstruction": RULES, "contents": [ASKED, SAID], "toolConfig": {}},
        {"system_instruction": RULES, "contents": [{"parts": [{"text": "Hi"}]}, SAID]},
        {"contents": [ASKED, SAID], "config": {"system_instruction": "Rules"}},
        {"system": "Rules", "history": [ASKED, SAID]},
        {"key": "1", "request": {"systemInstruction": RULES, "contents": [ASKED, SAID]}},
        {"systemInstruction": RULES, "contents": ASKED, "candidates": [{"content": SAID}]},
        {
            "SystemInstruction": {"Parts": [{"Text": "Rules"}]},
            "Contents": [{"Role": "user", "Parts": [{"Text": "Hi"}]}, SAID],
        },
    ],
)
def test_geminis_bodies_are_read_with_their_instructions(file):
    said = [(message.role, message.text) for message in read(file)]
    assert said == [("system", "Rules"), ("user", "Hi"), ("assistant", "Ho")]


GEMINI_CLI = [{"id": "1", "type": "user", "content": "Hi"}, {"type": "gemini", "content": "Ho"}]
REFUSED = [
    ({"messages": [{"info": {"role": "user"}, "parts": [text("Hi")]}]}, "opencode"),
    ([{"id": "1", "role": "user", "parts": [text("Hi")]}], "Vercel"),
    ([{"role": "user", "parts": [text("Hi")]}], 'typed "parts"'),
    ({"sessionId": "1", "messages": GEMINI_CLI}, "Gemini CLI"),
    ({"modelId": "m", "messages": [user([{"text": "Hi"}])]}, "Bedrock"),
    ({"system": [{"text": "Be brief."}], "messages": [user([{"text": "Hi"}])]}, "Bedrock"),
    ([assistant([{"toolUse": {"name": "f"}}])], "Bedrock"),
    ([user([{"guardContent": {}}])], "Bedrock"),
    ([{"role": "user", "message": {"content": "Hi"}}], 'with "message" and no "content"'),
    ([assistant([{"type": "tool-call", "toolName": "f"}])], "Vercel"),
    ([{"kind": "request", "parts": []}], "pydantic-ai"),
    ([{"mapping": {}, "current_node": "a"}], "ChatGPT"),
    ({"instruction": "Name a grass.", "input": "", "output": "Timothy."}, "Alpaca"),
    ({"input": "2+2?", "target": "4"}, 'the keys "input", "target"'),
    ({"choices": [{"delta": {"content": "H"}}]}, "streamed"),
    ({"message": assistant("H"), "done": False}, "streamed"),
    (lines([{"type": "thread.started"}, {"type": "turn.started"}]), 'type "thread.started"'),
    (lines([{"type": "session"}, {"type": "message", "message": user("Hi")}]), 'type "session"'),
    (lines([user("Hi"), {"type": "note"}]), 'line 2: found an object of type "note"'),
    ([{"type": "tool_call", "tool": "ls"}, {"type": "text", "text": "Hi"}], 'type "tool_call"'),
    ([{"type": "said", "text": "Hi"}, logs.CODEX[6]["payload"]], 'type "said"'),
    ({"name": "a-package"}, 'the keys "name"'),
]


@pytest.mark.parametrize(("file", "found"), REFUSED, ids=range(len(REFUSED)))
def test_anything_else_is_refused_with_what_was_found_and_what_is_taken(file, found):
    with pytest.raises(MessageError, match=f"{found}.*haymow reads .*Codex") as caught:
        read(file)
    assert "--from" not in str(caught.value)


@pytest.mark.parametrize(
    ("file", "format", "error"),
    [
        ({"chosen": A, "rejected": B}, None, 'f: both "chosen" and "rejected" hold messages'),
        (lines([user("Hi"), {"messages": A}]), None, "line 2: this is a whole conversation"),
        (lines([{"messages": A}, user("Hi")]), None, "line 2: this is one message, among whole"),
        (lines([A, [user("Hi"), {"role": "x"}]]), None, "f, line 2, message 2: "),
        (lines(logs.CLAUDE_CODE[:2]), None, "f: this log of Claude Code has no messages"),
        (lines([*logs.CODEX, 7]), None, "f, line 11: a record must be an object"),
        ([{"from": "alice", "value": "Hi"}], None, "f, message 1: \"from\" is 'alice'"),
        (lines(logs.CODEX), "openai_responses", "its format is codex, .* Leave out --from"),
        ([{"role": "tool", "content": ["x"]}, {"type": "reasoning"}], None, "Neither can read"),
        (lines([*logs.CLAUDE_CODE, claude("x", "f", "Hi", type="usr")]), None, "line 10: .*'usr'"),
        (lines([*logs.CODEX, logs.CODEX[1] | {"type": "item"}]), None, "line 11: it has an item"),
        (gzip.compress(b"[]"), None, "f, line 1: this is not UTF-8 text.*Unpack a compressed"),
    ],
    ids=range(12),
)
def test_a_file_that_is_ambiguous_or_damaged_is_refused_with_its_place(file, format, error):
    with pytest.raises(MessageError, match=error):
        read_all(file, format)


_WORDS = [
    *("role", "content", "type", "message", "messages", "payload", "data", "from", "value", "id"),
    *("user", "assistant", "tool", "ai", "gpt", "response_item", "tool_calls", "function", "input"),
    *("system", "choices", "uuid", "parentUuid", "images", "thinking", "name", "history", "output"),
]
_json = st.recursive(
    st.sampled_from([*_WORDS, None, 1, True]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_WORDS), inner),
    max_leaves=6,
)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@settings(max_examples=30)
@given(data=st.data())
def test_a_wrong_value_anywhere_is_read_or_refused_and_never_a_crash(shape, data):
    file = list(map(json.loads, shape.splitlines())) if isinstance(shape, str) else shape
    holder = root = json.loads(json.dumps(file))
    while True:
        key = data.draw(st.sampled_from(range(len(holder)) if type(holder) is list else [*holder]))
        if not (
            holder[key] and isinstance(holder[key], dict | list) and data.draw(st.integers(0, 3))
        ):
            break
        holder = holder[key]
    holder[key] = data.draw(_json)
    try:
        found = read_all(root)
    except MessageError as error:
        found = str(error)
        assert found.startswith("f")
    else:
        assert all(len(it.places) == len(it.messages) for it in found)


@pytest.mark.parametrize("chunk", [4, 5, 7, 33, 64])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_where_a_chunk_ends_changes_neither_the_result_nor_an_error(monkeypatch, chunk, encoding):
    good = json.dumps([{"messages": CHAT, "n": 1.5e10}, [user("🌧" * 20)]], indent=1)
    files = [
        good,
        good[:-9],
        good.replace("null", "nul").replace("14%", '14"%'),
        good + ",",
        "1" * 50,
    ]

    def outcome(file):
        try:
            return read_all(file.replace("\n", "\r\n").encode(encoding))
        except MessageError as error:
            return str(error)

    whole = list(map(outcome, files))
    monkeypatch.setattr(_json_values, "_CHUNK", chunk)
    assert list(map(outcome, files)) == whole


@pytest.mark.parametrize("join", [lines, json.dumps], ids=["lines", "a list"])
def test_the_limit_is_on_one_conversation_and_not_on_a_file_of_many(monkeypatch, join):
    monkeypatch.setattr(_size, "LIMIT", 4096)
    monkeypatch.setattr(_json_values, "_CHUNK", 256)
    file = io.BytesIO(join([{"messages": CHAT}] * 200).encode())
    found = read_stream(file, "f")
    next(found)
    assert file.tell() < 4096
    assert len(list(found)) == 199
    for large in (join(CHAT * 200), join([{"messages": CHAT * 200}])):
        with pytest.raises(MessageError, match="f: it is larger than 4 KiB"):
            read_all(large)


def test_little_more_than_the_limit_is_read_before_a_refusal(monkeypatch):
    monkeypatch.setattr(_size, "LIMIT", 4096)
    monkeypatch.setattr(_json_values, "_CHUNK", 256)
    file = io.BytesIO(json.dumps({"messages": CHAT * 200}).encode())
    with pytest.raises(MessageError, match="larger than 4 KiB"):
        next(read_stream(file, "f"))
    assert file.tell() <= 4096 + 256


def test_a_folder_is_read_in_order_and_what_is_skipped_is_told(tmp_path):
    files = {
        "b/deep/LOG.JSONL": lines(logs.CLAUDE_CODE),
        "a.json": json.dumps([A, [{"role": "x"}], B]),
        "index.json": '{"version": 1}',
        "notes.txt": "Not JSON",
        "._a.json": "\0",
        ".git/x.json": "{",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content, "utf-8")
    skipped = []
    found = read_path(tmp_path, skip=skipped.append)
    assert [it.messages[0].text for it in found] == ["A", "B", QUESTION]
    assert [cause[len(str(tmp_path)) + 1 :].partition(":")[0] for cause in skipped] == [
        "a.json, item 2, message 1",
        "index.json, line 1",
    ]
    with pytest.raises(MessageError, match="has no transcript that can be read"):
        list(read_path(tmp_path / ".git", skip=skipped.append))


def test_a_logged_responses_exchange_keeps_input_that_opens_with_a_compaction():
    compaction = {"type": "compaction", "id": "cmp_1", "encrypted_content": "eA=="}
    exchange = {"object": "response", "input": [compaction, user("A")], "output": [assistant("a")]}
    assert texts(exchange) == ["", "A", "a"]
