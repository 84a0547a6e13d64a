"""`Message.rewrite` reaches every text, and nothing else."""

import json
import re

import pytest
from hypothesis import given

import haymow
from haymow.formats import anthropic, openai_chat, openai_responses
from haymow_guest import (
    Blob,
    Link,
    Message,
    Opaque,
    Reasoning,
    Resource,
    Tool,
    ToolCall,
    ToolResult,
    Tools,
)
from support import strategies

ADA = "ada@example.com"


def redact(text):
    return re.sub(r"[\w.]+@[\w.]+", '<"gone">', text)


def through(format, data, change):
    rewritten = (
        Message.from_json(message.model_dump_json()).rewrite(change).to_json()
        for message in format.decode(data)
    )
    return format.encode([haymow.Message.model_validate_json(text) for text in rewritten])


@pytest.mark.parametrize(
    "part",
    [
        ADA,
        r'{"to": "ada\u0040example.com"}',
        Reasoning(text=ADA),
        Link(uri=f"mailto:{ADA}", name=ADA, description=ADA),
        Link(uri=f"data:text/plain,{ADA}"),
        Resource(uri=ADA, name=ADA, title=ADA, text=ADA),
        Tools(tools=[Tool(name="t", description=ADA, input_schema={"items": {"default": ADA}})]),
        ToolResult(content=[ADA, Link(uri=ADA)], structured={"id": ADA, ADA: [{"type": ADA}]}),
        Opaque(extra={"new": {"type": "unheard_of", "deep": [{"words": ADA}]}}),
        Opaque(extra={"x": {"name": "search", "input": {"id": ADA}}}),
        Opaque(extra={"x": {"name": ADA, "source": {"type": "text", "data": ADA}}}),
        Opaque(extra={"x": {"status": f"sent to {ADA}", "error": {"detail": ADA}}}),
        Opaque(extra={"x": {"name": "send", "parameters": {"to": ADA}}}),
        Tools(tools=[Tool(name="t", input_schema={"example": ADA, "$comment": ADA})]),
        Opaque(extra={"x": {"arguments": r'{"to":"ada\u0040example.com'}}),
    ],
    ids=repr,
)
def test_no_address_is_left(part):
    assert "example.com" not in Message.user(part, extra={"a": ADA}).rewrite(redact).to_json()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (r'{ "to" : ["a@b.c", 1.50, "\u00e9"] }', r'{ "to" : ["#", 1.50, "\u00e9"] }'),
        (r'{"to": "ada\u0040example.com"}', '{"to": "#"}'),
        (r'{"body": "Hi,\nada@example.com"}', r'{"body": "Hi,\n#"}'),
        (r'{"json": "{\"to\":\"ada\\u0040example.com\"}"}', r'{"json": "{\"to\":\"#\"}"}'),
        (r'{"to": "ada\u0040example.com', '{"to": "#'),
        (r'{"to": "ada\u0040example.com \u00', r'{"to": "# \u00'),
        ('{"to": "ada@example.com \\', '{"to": "# \\'),
        (r'{"to": "\x \u12 ada\u0040example.com"}', r'{"to": "\\x \\u12 #"}'),
        (r"{to: ada\u0040example.com}", "{to: #}"),
        (r"send ada\u0040example.com", "send #"),
        ('{"a@b.c": 1, "d@e.f": 2}', '{"#": 1, "# (2)": 2}'),
    ],
)
def test_arguments_are_rewritten_however_they_are_spelled(before, after):
    message = Message.assistant(ToolCall(id="c1", name="send", arguments=before))
    rewritten = message.rewrite(lambda text: re.sub(r"[\w.]+@[\w.]+", "#", text))
    assert rewritten.calls == [ToolCall(id="c1", name="send", arguments=after)]


@pytest.mark.parametrize("before", ["\n", "\t", "\r\n", "\0", "\\", '"', " é ", "\v\n"], ids=repr)
@pytest.mark.parametrize(
    "spell", [json.dumps, lambda value: json.dumps(value, indent="\t")], ids=["compact", "indented"]
)
def test_an_escape_in_a_result_is_no_part_of_the_next_word(before, spell):
    message = Message.tool(ToolResult(content=spell({"rows": f"{before}123-45{before}{ADA}"})))
    rewritten = message.rewrite(lambda text: re.sub(r"\b\d{3}-\d\d\b|\w+@[\w.]+", "#", text))
    assert json.loads(rewritten.results[0].text) == {"rows": f"{before}#{before}#"}


@given(strategies.spelled_arguments)
def test_valid_arguments_stay_valid(arguments):
    message = Message.assistant(ToolCall(name="f", arguments=arguments))
    call = message.rewrite(lambda text: f'"{text}\\\n').calls[0]
    assert len(call.args) == len(json.loads(arguments))


@given(strategies.messages)
def test_a_message_that_does_not_change_is_the_same_object(message):
    ours = Message.from_json(message.model_dump_json())
    assert ours.rewrite(lambda text: text) is ours
    haymow.Message.model_validate_json(ours.rewrite(lambda text: "x").to_json())


def test_ids_signatures_and_payloads_survive_a_change_to_everything():
    def all_but_arguments_names(text):
        return text if text in ("who", "note", "n", "1", "query") else "y"

    image = "data:image/png;base64,iVBORw0KGgo="
    items = [
        {"role": "developer", "content": "x"},
        {"role": "user", "content": [{"type": "input_image", "image_url": image, "detail": "low"}]},
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "abc=="},
        {
            "type": "web_search_call",
            "id": "ws_1",
            "status": "completed",
            "action": {"type": "search", "query": "x"},
        },
        {
            "type": "mcp_call",
            "id": "m_1",
            "name": "find",
            "server_label": "crm",
            "arguments": '{"who": "x"}',
        },
        {
            "type": "function_call",
            "call_id": "c_1",
            "name": "save",
            "arguments": '{"note": "x", "n": 1}',
        },
        {"type": "function_call_output", "call_id": "c_1", "output": "x"},
    ]
    expected = json.loads(re.sub(r'(?<=")x(?=\\?")', "y", json.dumps(items)))
    assert through(openai_responses, items, all_but_arguments_names) == expected

    blocks = [
        {"type": "redacted_thinking", "data": "c2VjcmV0"},
        {"type": "server_tool_use", "id": "s_1", "name": "web_search", "input": {"query": "x"}},
        {"type": "text", "text": "x", "cache_control": {"type": "ephemeral", "ttl": "1h"}},
    ]
    request = {
        "messages": [{"role": "user", "content": "x"}, {"role": "assistant", "content": blocks}]
    }
    expected = json.loads(json.dumps(request).replace('"x"', '"y"'))
    assert through(anthropic, request, all_but_arguments_names) == expected

    signed = Reasoning(text="x", extra={"anthropic": {"signature": "c2ln"}})
    blob = Blob(data=b"x", mime_type="image/png")
    message = Message.user(signed, blob, labels=["a"], principal="ada")
    assert message.rewrite(str.upper) == message.replace(content=[signed.replace(text="X"), blob])


def test_logprobs_do_not_spell_out_what_was_removed():
    logprobs = [{"token": token, "logprob": -1.0} for token in ("ada", "@", "example", ".com")]
    block = {"type": "output_text", "text": ADA, "annotations": [], "logprobs": logprobs}
    item = {"type": "message", "id": "m", "role": "assistant", "content": [block]}
    chat = {"role": "assistant", "content": ADA, "logprobs": {"content": logprobs}}
    for format, data in ((openai_responses, item), (openai_chat, chat)):
        message = Message.from_json(format.decode([data])[0].model_dump_json())
        assert "example" not in message.rewrite(redact).to_json()


def test_a_function_that_forgets_to_return_is_told_so():
    with pytest.raises(TypeError, match="returns a string"):
        Message.user("Hi").rewrite(lambda text: None)


def test_a_message_lists_its_texts_in_order():
    call = ToolCall(id="c1", name="send", arguments={"to": ADA, "copies": 2})
    result = ToolResult(content=Blob(data=b"a file", mime_type="text/csv"), structured={"a": "b"})
    message = Message.assistant(Reasoning(text="Hm."), "", "Sending.", call, result)
    assert message.texts() == [*("Hm.", "Sending.", "to", ADA, "copies", "2", "a file", "a", "b")]


def test_a_rewrite_leaves_what_a_provider_checks():
    item = {"type": "x", "id": "ws_1", "index": 12, "signature": "c2ln", "data": "/9j/4AAQ"}
    message = Message.user(Opaque(extra={"a": item}), Blob(data=b"GIF89a", mime_type="image/gif"))
    assert message.rewrite(lambda text: "changed") is message
