"""What each provider accepts: its SDK's own types, and its rules about order.

pydantic would not do for the types. It ignores unknown keys, and checks an `Iterable` lazily.
"""

import functools
import itertools
import re
import types
import typing
from collections import abc

import typing_extensions
from anthropic.types import MessageParam, TextBlockParam
from google.genai.types import Content
from openai.types.chat import ChatCompletionMessageParam
from openai.types.responses import ResponseInputItemParam


@functools.cache
def _fields(kind):
    hints = typing_extensions.get_type_hints(kind, include_extras=True)
    required = {
        key for key, hint in hints.items() if typing.get_origin(hint) is typing_extensions.Required
    }
    return typing_extensions.get_type_hints(kind), required


def conforms(value, kind):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return any(conforms(value, option) for option in arguments)
    if origin in (typing.Literal, typing_extensions.Literal):
        return value in arguments
    if typing_extensions.is_typeddict(kind):
        fields, required = _fields(kind)
        return (
            type(value) is dict
            and required <= value.keys() <= fields.keys()
            and all(conforms(item, fields[key]) for key, item in value.items())
        )
    if origin is dict:
        return type(value) is dict and all(conforms(v, arguments[1]) for v in value.values())
    if origin in (list, abc.Iterable, abc.Sequence):
        return type(value) is list and all(conforms(item, arguments[0]) for item in value)
    return origin is None and isinstance(value, kind)


def _check_name(name):
    assert re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", name)


def _check_chat(messages):
    waiting = []
    for message in messages:
        assert conforms(message, ChatCompletionMessageParam), message
        assert message.get("content") != []
        if message["role"] == "tool":
            assert message["tool_call_id"] in waiting, "a result has no call just before it"
            waiting.remove(message["tool_call_id"])
            continue
        assert not waiting, "something comes between calls and their results"
        assert message.get("content") is not None or message.get("tool_calls")
        for call in message.get("tool_calls", ()):
            assert 0 < len(call["id"]) <= 40
            assert call["id"] not in waiting
            _check_name(call[call["type"]]["name"])
            waiting.append(call["id"])
    assert not waiting


def _check_responses(items):
    waiting = []
    for item, following in zip(items, [*items[1:], {}], strict=False):
        assert conforms(item, ResponseInputItemParam), item
        if item.get("role") == "assistant" and "id" not in item:
            assert isinstance(item["content"], str), "the API refuses the assistant's input_text"
        if item.get("type") == "reasoning":
            assert following.get("role", "assistant") == "assistant"
        if item.get("type", "").endswith("_output"):
            asked = (item["type"].removesuffix("_output"), item["call_id"])
            assert asked in waiting, "a result has no call before it"
            waiting.remove(asked)
        elif "call_id" in item:
            assert 0 < len(item["call_id"]) <= 64
            _check_name(item.get("name", "hosted"))
            waiting.append((item["type"], item["call_id"]))
    assert not waiting


def _check_anthropic(request):
    assert request.keys() <= {"system", "messages"}
    assert conforms(request.get("system", ""), str | list[TextBlockParam])
    used, waiting, before = set(), [], None
    for message in request["messages"]:
        assert conforms(message, MessageParam), message
        assert message["role"] not in (before, "system"), "turns should alternate"
        before, content = message["role"], message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        assert blocks
        assert all(block["text"].strip() for block in blocks if block["type"] == "text")
        results = [block for block in blocks if block["type"] == "tool_result"]
        assert blocks[: len(results)] == results, "results come first in their turn"
        assert sorted(block["tool_use_id"] for block in results) == sorted(waiting)
        for said in (block.get("content") for block in results if block.get("is_error")):
            assert said
            assert isinstance(said, str) or {block["type"] for block in said} == {"text"}
        assert blocks[-1]["type"] not in ("thinking", "redacted_thinking")
        calls = [block for block in blocks if block["type"] == "tool_use"]
        assert blocks[len(blocks) - len(calls) :] == calls, "calls come last in their turn"
        waiting = [call["id"] for call in calls]
        for call in calls:
            assert re.fullmatch(r"[a-zA-Z0-9_-]+", call["id"])
            assert call["id"] not in used
            _check_name(call["name"])
            used.add(call["id"])
        kinds = {block["type"] for block in blocks}
        assert not kinds & ({"image", "document"} if before == "assistant" else {"tool_use"})
    assert not waiting


def _check_gemini(request):
    assert request.keys() <= {"systemInstruction", "contents"}
    if "systemInstruction" in request:
        assert all(p.text for p in Content.model_validate(request["systemInstruction"]).parts)
    waiting, before = [], "model"
    for turn in map(Content.model_validate, request["contents"]):
        assert turn.role in ("user", "model")
        assert turn.parts
        responses = [part.function_response for part in turn.parts if part.function_response]
        assert [(it.id, it.name) for it in responses] == waiting, "responses follow calls, in order"
        assert all(it.response is not None for it in responses)
        assert len(responses) in (0, len(turn.parts)), "responses have a turn to themselves"
        assert turn.role != before, "turns should alternate, from the user's on"
        before = "responses" if responses else turn.role
        calls = [part for part in turn.parts if part.function_call]
        assert turn.role == "model" or not calls
        assert all(part.thought_signature for part in calls[:1]), "the first call is signed"
        waiting = [(part.function_call.id, part.function_call.name) for part in calls]
        assert all(re.fullmatch(r"[A-Za-z_][\w.:-]{0,127}", name) for _, name in waiting)
        assert all(part.text != "" or part.thought_signature for part in turn.parts)
    assert not waiting


check_request = {
    "openai_chat": _check_chat,
    "openai_responses": _check_responses,
    "anthropic": _check_anthropic,
    "gemini": _check_gemini,
}


# The rest is what a request needs once messages have been cut from it. `whole` is the request that
# all the messages would have made.


def _blocks(turn):
    content = turn["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _is_request(turn):
    return turn["role"] == "user" and any(b["type"] != "tool_result" for b in _blocks(turn))


def _check_chat_cut(messages, whole):
    _check_chat(messages)
    turns = [m["role"] for m in messages if m["role"] not in ("system", "developer")]
    assert turns[0] == "user", "Bedrock and Gemini need a user's turn first"


def _check_responses_cut(items, whole):
    _check_responses(items)
    turns = [item for item in items if item.get("role") not in ("system", "developer")]
    assert turns[0].get("role") == "user"
    ids, led_by = [item.get("id") for item in items], None
    for item, following in itertools.pairwise([*whole, {}]):
        if item.get("type") == "reasoning":
            led_by = item["id"]
            if led_by in ids:
                assert following["id"] == ids[ids.index(led_by) + 1], "reasoning led to nothing"
        elif item.get("role") == "user":
            led_by = None
        elif led_by and "id" in item and item["id"] in ids:
            assert led_by in ids, "an item has lost its reasoning"
    compactions = [item for item in whole if item.get("type") == "compaction"]
    assert all(item in items for item in compactions[-1:])


def _check_anthropic_cut(request, whole):
    turns = request["messages"]
    roles = "".join(turn["role"][0] for turn in turns)
    assert re.fullmatch(r"(us*a+|u)+s*", roles), f"a turn is out of its place in {roles}"
    for before, turn in itertools.pairwise([{"content": []}, *turns, {"content": []}]):
        asked = [b["id"] for b in _blocks(before) if b["type"] == "tool_use"]
        assert asked == [b["tool_use_id"] for b in _blocks(turn) if b["type"] == "tool_result"]
    blocks = [block for turn in turns for block in _blocks(turn)]
    assert all(block["text"].strip() for block in blocks if block["type"] == "text")
    assert all(_blocks(turn) and _blocks(turn)[-1]["type"] != "thinking" for turn in turns)

    everything = [block for turn in whole["messages"] for block in _blocks(turn)]
    asked = {b["id"] for b in blocks if b["type"] == "server_tool_use"}
    answered, ever = (
        {b["tool_use_id"] for b in some if b["type"].endswith("_tool_result")}
        for some in (blocks, everything)
    )
    assert answered == asked & ever, "a server tool's call and result have been parted"
    compactions = [block for block in everything if block["type"] == "compaction"]
    assert all(block in blocks for block in compactions[-1:])


def opens_with_thinking(request):
    """Whether Anthropic's turn in progress does, as older models demand. None if there is none."""
    turns = request["messages"]
    start = max(index for index, turn in enumerate(turns) if _is_request(turn))
    replies = [turn for turn in turns[start:] if turn["role"] == "assistant"]
    return _blocks(replies[0])[0]["type"] == "thinking" if replies else None


def thinking_prefixes(request):
    """For each signature, all that comes before its block, which the newest models bind it to."""
    seen, prefixes = [request.get("system")], {}
    for turn in request["messages"]:
        for block in _blocks(turn):
            if block["type"] == "thinking":
                prefixes[block["signature"]] = list(seen)
            seen.append((turn["role"], block))
    return prefixes, seen


def _check_gemini_cut(request, whole):
    _check_gemini(request)
    given, sent = (
        {part.get("thoughtSignature") for turn in turns for part in turn["parts"]}
        for turns in (whole, request["contents"])
    )
    assert sent <= given, "a call has lost its signature"


check_cut = {
    "openai_chat": _check_chat_cut,
    "openai_responses": _check_responses_cut,
    "anthropic": _check_anthropic_cut,
    "gemini": _check_gemini_cut,
}
