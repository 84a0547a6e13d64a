import json
import warnings

import pytest
from pydantic_ai import messages as ai
from pydantic_ai.usage import RequestUsage

import haymow
from haymow import Message, Text
from haymow._frameworks.pydantic_ai import decode, encode
from haymow.formats import FormatWarning

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
IMAGE = ai.BinaryImage(PNG, media_type="image/png")


def asking(*content):
    return [ai.ModelRequest([ai.UserPromptPart(list(content))])]


def answering(*parts, **fields):
    return [ai.ModelResponse(list(parts), **fields)]


def tool_round(content, args=None, **fields):
    return [
        *answering(ai.ToolCallPart("look", args, "c1")),
        ai.ModelRequest([ai.ToolReturnPart("look", content, "c1", **fields)]),
    ]


HISTORIES = {
    "prompts": [
        ai.ModelRequest(
            [ai.SystemPromptPart("Be brief.", dynamic_ref="f"), ai.UserPromptPart("Hi")],
            instructions="Count.",
            run_id="r1",
            metadata={"$a": 1},
        ),
        ai.ModelRequest([ai.UserPromptPart("")]),
        ai.ModelRequest([]),
    ],
    "a list of one text": asking("Hi"),
    "files": asking(
        IMAGE,
        ai.BinaryContent(b"a,b", media_type="text/csv", identifier="mine"),
        ai.BinaryContent(b"\0", media_type="application/octet-stream"),
        ai.ImageUrl("https://example.com/a.png", vendor_metadata={"detail": "low"}),
        ai.DocumentUrl("https://example.com/a"),
        ai.UploadedFile("file-1", "openai"),
        ai.CachePoint(),
        ai.TextContent("Hi", metadata={"a": 1}),
        ai.StructuredContent({"a": [1]}),
    ),
    "a response": answering(
        ai.ThinkingPart("Hm.", signature="sig", provider_name="anthropic"),
        ai.ThinkingPart(""),
        ai.NativeToolCallPart("web_search", {"q": "hay"}, "s1"),
        ai.NativeToolReturnPart("web_search", [{"title": "Hay"}], "s1"),
        ai.TextPart("Hay.", id="m1"),
        ai.FilePart(IMAGE, id="f1"),
        usage=RequestUsage(input_tokens=3, details={"x": 1}),
        provider_details={"logprobs": [{"token": "Hay"}]},
    ),
    "two responses": answering(ai.TextPart("a")) + answering(ai.TextPart("b")) + answering(),
    "a text result": tool_round('{"a": 1}', '{"a":  1}', metadata={"k": 1}),
    "a JSON result": tool_round({"a": [1.5, None]}, {"a": "é"}),
    "no result": tool_round(None, '{"cut'),
    "a list result": tool_round(["a"]),
    "a result of bytes": tool_round(b"\xff"),
    "a file result": tool_round(IMAGE),
    "files in a result": tool_round(["a", {"b": 1}, IMAGE]),
    "a nested file": tool_round({"shot": IMAGE}),
    "a failure": tool_round("No.", outcome="failed"),
    "a retry": [
        ai.ModelRequest([ai.RetryFeedbackPart("Again.", retry=ai.RetryInfo(cause="model_retry"))])
    ],
    "notes among results": [
        *answering(ai.ToolCallPart("a", {}, "c1"), ai.ToolCallPart("b", {}, "c2")),
        ai.ModelRequest(
            [
                ai.ToolReturnPart("a", "1", "c1"),
                ai.ToolAvailabilityDeltaPart(tools_added=["c"]),
                ai.ToolReturnPart("b", "2", "c2"),
                ai.UserPromptPart("And?"),
            ]
        ),
    ],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("history", HISTORIES.values(), ids=HISTORIES)
def test_a_history_comes_back_equal_from_a_component(history):
    with haymow.load("in-memory").context() as context:
        for message in history:
            context.extend(decode([message]))
        assert encode(context.messages()) == history


def test_half_an_emoji_is_stored_as_a_replacement_character():
    history = asking("a\ud83d") + tool_round({"b": "\ud83d"}, {"c": "\ud83d"})
    dumped = ai.ModelMessagesTypeAdapter.dump_json(encode(decode(history))).decode()
    assert dumped.count("\ufffd") == 3


def test_what_quotes_a_text_goes_when_a_policy_changes_it():
    details = {"logprobs": [{"token": "secret"}]}
    history = answering(ai.TextPart("secret", provider_details=details), provider_details=details)
    history += asking(
        ai.StructuredContent({"a": "secret"}), ai.StructuredContent("secret", tag="t")
    )
    view = [
        message.model_copy(
            update={"content": [p.model_copy(update={"text": "[gone]"}) for p in message.content]}
        )
        for message in decode(history)
    ]
    assert b"secret" not in ai.ModelMessagesTypeAdapter.dump_json(encode(view))


def test_fields_that_a_policy_ruined_are_left_out_and_the_text_stays():
    ruined = Message.assistant(Text(text="Hi"), extra={"pydantic_ai": {"timestamp": "[date]"}})
    with pytest.warns(FormatWarning, match="a policy made invalid"):
        [response] = encode([ruined])
    assert response.text == "Hi"


def test_a_view_cut_anywhere_pairs_every_result_with_a_call():
    messages = decode(HISTORIES["notes among results"] + answering(ai.TextPart("Done.")))
    for gone in range(len(messages)):
        with warnings.catch_warnings(action="ignore", category=FormatWarning):
            history = encode(messages[:gone] + messages[gone + 1 :])
        parts = json.loads(ai.ModelMessagesTypeAdapter.dump_json(history))
        parts = [part for message in parts for part in message["parts"]]
        calls, results = (
            sorted((p["tool_call_id"], p["tool_name"]) for p in parts if p["part_kind"] == kind)
            for kind in ("tool-call", "tool-return")
        )
        assert calls == results
