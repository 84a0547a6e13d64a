"""Every item, reply and field that the providers' SDKs define is read, and read as what it is."""

import json

import pytest
from anthropic import omit, types as anthropic_types
from anthropic.types import beta as anthropic_beta
from openai.types import beta as openai_beta, chat, responses

from haymow import Message, Opaque, Reasoning, Text, ToolResult
from haymow.formats import anthropic, openai_chat, openai_responses
from support.corpus import FORMATS, PROVIDERS, assistant, user
from support.providers import check_request, conforms
from support.request_rules import check_further_rules
from support.sdk_types import WORDS, samples

KINDS = {
    "chat request": ("openai_chat", chat.ChatCompletionMessageParam),
    "chat reply": ("openai_chat", chat.ChatCompletionMessage),
    "chat stored": ("openai_chat", chat.ChatCompletionStoreMessage),
    "responses input": ("openai_responses", responses.ResponseInputItemParam),
    "responses output": ("openai_responses", responses.ResponseOutputItem),
    "responses stored": ("openai_responses", responses.ResponseItem),
    "responses beta input": ("openai_responses", openai_beta.BetaResponseInputItemParam),
    "responses beta output": ("openai_responses", openai_beta.BetaResponseOutputItem),
    "anthropic request": ("anthropic", anthropic_types.MessageParam),
    "anthropic beta request": ("anthropic", anthropic_beta.BetaMessageParam),
    "anthropic reply": ("anthropic", anthropic_types.ContentBlock),
    "anthropic beta reply": ("anthropic", anthropic_beta.BetaContentBlock),
}
every_kind = pytest.mark.parametrize("name", KINDS)

# What has no meaning outside its provider. A type that a later SDK adds fails the test below until
# it is read as a part, or is listed here and, if it is half of a pair, in _haymow_wire/quirks.py.
OPAQUE = {
    "openai_chat": {"file"},
    "openai_responses": {
        *("input_image", "input_file", "input_audio", "computer_screenshot"),  # by a file's id
        *("input_video_reference", "image_generation_call", "item_reference", None),
        *("file_search_call", "web_search_call", "code_interpreter_call", "mcp_call"),
        *("mcp_list_tools", "mcp_approval_request", "mcp_approval_response"),
        *("tool_search_call", "tool_search_output", "additional_tools", "configuration_update"),
        *("program", "program_output", "clock_call", "clock_call_output"),
        *("video_metadata_call", "video_metadata_call_output"),
        *("video_read_call", "video_read_call_output"),
        *("multi_agent_call", "multi_agent_call_output", "agent_message"),
        *("compaction", "compaction_trigger", "reasoning_deadline", "current_time_reminder"),
    },
    "anthropic": {
        *("image", "document", "search_result"),  # by a file's id, or with nothing in them
        *("server_tool_use", "mcp_tool_use", "mcp_tool_result", "mcp_tool_listing"),
        *("web_search_tool_result", "web_fetch_tool_result", "advisor_tool_result"),
        *("code_execution_tool_result", "bash_code_execution_tool_result"),
        *("text_editor_code_execution_tool_result", "tool_search_tool_result"),
        *("tool_reference", "browser_state", "tool_addition", "tool_removal"),
        *("container_upload", "compaction", "fallback"),
    },
}
# Anthropic's types allow any block in either role, and its API does not.
ONLY_FROM = {
    **dict.fromkeys(("thinking", "redacted_thinking", "tool_use"), "assistant"),
    **dict.fromkeys(("tool_result", "image", "document", "search_result"), "user"),
}


def items_of(name):
    format, kind = KINDS[name]
    items = samples(kind)
    if format == "anthropic" and name.endswith("reply"):
        items = [assistant([block]) for block in items]
    assert len(items) > 10
    return format, items


def is_in_its_role(item):
    blocks = item["content"] if isinstance(item.get("content"), list) else []
    return all(ONLY_FROM.get(b["type"], item.get("role")) == item.get("role") for b in blocks)


def parts_of(messages):
    outer = [part for message in messages for part in message.content]
    return outer + [p for part in outer if isinstance(part, ToolResult) for p in part.content]


def test_the_walk_reaches_every_value_and_makes_only_what_the_types_allow():
    blocks = samples(anthropic_types.ToolResultBlockParam)
    assert {block.get("status") for block in blocks} == {None, "running", "completed", "failed"}
    assert '"ttl": "1h"' in json.dumps(blocks)
    assert all(conforms(block, anthropic_types.ToolResultBlockParam) for block in blocks)


@pytest.mark.filterwarnings("error::haymow.formats.FormatWarning")
@every_kind
def test_every_item_comes_back_as_it_was(name):
    format, items = items_of(name)
    for item in items:
        data = {"messages": [item]} if format == "anthropic" else [item]
        assert FORMATS[format].encode(FORMATS[format].decode(data), exact=True) == data


@every_kind
def test_only_what_is_known_to_have_no_meaning_here_is_opaque(name):
    format, items = items_of(name)
    for item in filter(is_in_its_role, items):
        parts = parts_of(FORMATS[format].decode([item]))
        opaque = {p.extra[format].get("type") for p in parts if isinstance(p, Opaque)}
        assert opaque <= OPAQUE[format], item
        if WORDS in json.dumps(item) and not opaque:
            shown = [p.text for p in parts if isinstance(p, Text | Reasoning)]
            shown += [json.dumps(p.structured) for p in parts if isinstance(p, ToolResult)]
            shown += [p.arguments for p in parts if p.type == "tool_call"]
            assert WORDS in "".join(shown), item


@every_kind
def test_a_result_is_an_error_when_the_provider_says_that_it_failed(name):
    format, items = items_of(name)
    for item in filter(is_in_its_role, items):
        for message in FORMATS[format].decode([item]):
            for result in message.results:
                said = item["content"][0] if format == "anthropic" else item
                failed = said.get("status") == "failed" or said.get("is_error") is True
                assert result.is_error == failed, item


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::haymow.formats.FormatWarning")
@every_kind
def test_every_item_makes_a_valid_request_in_the_middle_of_a_conversation(name):
    format, items = items_of(name)
    for item in filter(is_in_its_role, items):
        view = [Message.user("Hi."), *FORMATS[format].decode([item]), Message.user("Go on.")]
        for target in PROVIDERS:
            request = FORMATS[target].encode(view)
            check_further_rules[target](request)
            if target != format:
                check_request[target](request)


@pytest.mark.parametrize(
    ("format", "kind"),
    [
        (openai_chat, chat.ChatCompletion),
        (openai_responses, responses.Response),
        (openai_responses, responses.CompactedResponse),
        (openai_responses, openai_beta.BetaResponse),
        (openai_responses, openai_beta.BetaCompactedResponse),
        (anthropic, anthropic_types.Message),
        (anthropic, anthropic_beta.BetaMessage),
    ],
)
def test_every_whole_reply_is_read_as_json_and_as_the_sdks_object(format, kind):
    body = samples(kind)[0]
    messages = format.decode(body)
    assert len(messages) == 1
    assert messages[0].role == "assistant"
    assert format.decode(kind.model_validate(body)) == messages


@pytest.mark.parametrize(
    ("format", "kind", "cause"),
    [
        (openai_chat, chat.ChatCompletionChunk, "of a stream"),
        (openai_responses, responses.ResponseStreamEvent, "of a stream|an error from the API"),
        (openai_responses, responses.ResponseItemList, "one page of a list"),
        (anthropic, anthropic_beta.BetaRawMessageStreamEvent, "of a stream"),
        (anthropic, anthropic_types.ErrorResponse, "an error from the API"),
    ],
)
def test_a_reply_that_is_no_conversation_is_named_as_what_it_is(format, kind, cause):
    for body in {sample.get("type"): sample for sample in reversed(samples(kind))}.values():
        with pytest.raises(ValueError, match=cause):
            format.decode(body)


def test_what_only_the_sdk_would_turn_into_json_is_read(tmp_path):
    def image(data):
        source = {"type": "base64", "media_type": "image/gif", "data": data}
        return user(iter([{"type": "image", "source": source, "cache_control": omit}]))

    path = tmp_path / "hay.gif"
    path.write_bytes(b"GIF89a")
    expected = anthropic.decode([image("R0lGODlh")])
    assert expected[0].content[0].data == b"GIF89a"
    assert anthropic.decode({"system": omit, "messages": [image(path)]}) == expected
    with path.open("rb") as file:
        assert anthropic.decode([image(file)]) == expected
    assert isinstance(anthropic.decode([image(str(path))])[0].content[0], Opaque)
    with pytest.raises(ValueError, match=r"cannot be read.*gone\.gif"):
        anthropic.decode([image(tmp_path / "gone.gif")])
