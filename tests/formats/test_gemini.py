"""What only Gemini has. The tests that every format passes cover it too."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from google import genai
from google.genai import types

from haymow import Blob, Link, Message, MessageError, Reasoning, Text, ToolCall, ToolResult, Usage
from haymow.formats import FormatWarning, anthropic, gemini, openai_chat
from support.corpus import CASES, PNG, call_part, response_part, turn

pytestmark = pytest.mark.filterwarnings("error::haymow.formats.FormatWarning")

SIGNATURE = b"\xfb\xff\xfe signed"  # Its base64 differs between the two alphabets.
UNSIGNED = base64.b64encode(b"skip_thought_signature_validator").decode()
ASK = Message.user("Is it dry?")
IMAGE = Blob(data=PNG, mime_type="image/png")
REPLY = {
    "candidates": [
        {
            "content": turn(
                "model",
                {"text": "Hm.", "thought": True},
                {**call_part(n=1), "thoughtSignature": base64.b64encode(SIGNATURE).decode()},
                call_part(n=2),
            ),
            "finishReason": "STOP",
        }
    ],
    "usageMetadata": {"promptTokenCount": 90, "candidatesTokenCount": 5, "thoughtsTokenCount": 2},
    "modelVersion": "gemini-3",
}


@pytest.fixture
def client():
    """Google's client, with a list of the requests that it has sent to a server on loopback."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(REPLY).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        options = {"base_url": f"http://127.0.0.1:{server.server_port}"}
        try:
            with genai.Client(vertexai=False, api_key="dummy", http_options=options) as client:
                yield client, requests
        finally:
            server.shutdown()


def test_a_conversation_goes_through_googles_client_with_its_signature(client):
    client, requests = client
    tools = openai_chat.decode_tools([{"type": "function", "function": {"name": "find"}}])
    messages = [Message.system("Be brief."), Message.user("This?", IMAGE)]
    for _ in range(2):
        request = gemini.encode(messages)
        config = {"system_instruction": request["systemInstruction"]}
        response = client.models.generate_content(
            model="gemini-3",
            contents=request["contents"],
            config={**config, "tools": gemini.encode_tools(tools)},
        )
        (reply,) = gemini.decode(response)
        messages += [reply, *(Message.tool(ToolResult(content=c.arguments)) for c in reply.calls)]
    assert gemini.usage(response) == Usage(90, 0, 7, "gemini-3")
    assert gemini.decode(requests[1])[0].text == "Be brief."
    assert gemini.decode(requests[1])[1].content[1].data == IMAGE.data
    assert [tool.name for tool in gemini.decode_tools(requests[1]["tools"])] == ["find"]
    _, asked, answered = map(types.Content.model_validate, requests[1]["contents"])
    assert [part.thought_signature for part in asked.parts] == [None, SIGNATURE, None]
    responses = [part.function_response for part in answered.parts]
    assert [(it.id, it.name, json.loads(it.response["output"])) for it in responses] == [
        (None, "find", {"n": 1}),
        (None, "find", {"n": 2}),
    ]


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("gemini: the SDK")])
def test_the_sdks_objects_and_each_dump_of_them_are_the_same_conversation(name):
    contents = [types.Content.model_validate(it) for it in CASES[name][1]["contents"]]
    for given in (
        contents,
        [content.model_dump() for content in contents],
        [content.model_dump(mode="json", by_alias=True) for content in contents],
        [content.to_json_dict() for content in contents],
    ):
        messages = gemini.decode(given)
        assert [[part.type for part in m.content] for m in messages] == [
            [part.type for part in m.content] for m in gemini.decode(CASES[name][1]["contents"])
        ]
        assert (
            list(map(types.Content.model_validate, gemini.encode(messages)["contents"])) == contents
        )


def test_the_sdks_keyword_arguments_are_a_request():
    for config in (
        {"system_instruction": "Hi"},
        types.GenerateContentConfig(system_instruction="Hi"),
    ):
        system, asked = gemini.decode({"contents": "Is it dry?", "config": config})
        assert (system, asked.text) == (Message.system("Hi"), ASK.text)


def test_only_an_export_keeps_the_spelling_of_the_request_itself():
    rules = {"parts": [{"text": "Be brief."}]}
    given = {"system_instruction": rules, "contents": [turn("USER", "Hi")]}
    messages = gemini.decode(given)
    assert gemini.encode(messages, exact=True) == given
    assert gemini.encode(messages) == {"systemInstruction": rules, "contents": [turn("user", "Hi")]}


def test_a_reply_is_read_as_reasoning_and_calls():
    (reply,) = gemini.decode(REPLY)
    assert list(map(type, reply.content)) == [Reasoning, ToolCall, ToolCall]


def test_a_blocked_prompt_has_no_reply_and_a_blocked_reply_is_empty():
    assert gemini.decode({"promptFeedback": {"blockReason": "SAFETY"}}) == []
    (reply,) = gemini.decode({"candidates": [{"finishReason": "SAFETY"}]})
    with pytest.warns(FormatWarning, match="an empty message"):
        assert gemini.encode([ASK, reply, ASK]) == {"contents": [turn("user", ASK.text, ASK.text)]}


@pytest.mark.parametrize(
    ("response", "text", "structured", "is_error"),
    [
        ({"output": "Dry"}, "Dry", None, False),
        ({"result": "Dry"}, "Dry", None, False),
        ({"error": "No probe"}, "No probe", None, True),
        ({"hay": "Dry"}, "", {"hay": "Dry"}, False),
        ({"error": {"code": 7}}, "", {"error": {"code": 7}}, True),
    ],
)
def test_a_function_response_is_text_or_structure(response, text, structured, is_error):
    (result,) = gemini.decode([turn("user", response_part(response))])[0].results
    assert (result.text, result.structured or None, result.is_error) == (text, structured, is_error)


def test_a_call_that_gemini_did_not_sign_gets_the_stand_in_and_keeps_it_in_later_requests():
    calls = Message.assistant(ToolCall(id="a", name="find"), ToolCall(id="b", name="files.read"))
    results = [Message.tool(ToolResult(call_id=id, content=id)) for id in "ba"]
    first = gemini.encode([ASK, calls, *results])["contents"]
    assert [part.get("thoughtSignature") for part in first[1]["parts"]] == [UNSIGNED, None]
    assert [part["functionResponse"] for part in first[2]["parts"]] == [
        {"id": "a", "name": "find", "response": {"output": "a"}},
        {"id": "b", "name": "files.read", "response": {"output": "b"}},
    ]
    assert gemini.encode([ASK, calls, *results, ASK])["contents"] == [
        *first,
        turn("user", ASK.text),
    ]


def test_a_signature_stays_on_its_part_when_a_policy_changes_the_text():
    signed = {"text": "Call Ada.", "thought_signature": "-_8="}
    (reply,) = gemini.decode([turn("model", signed, {"text": "", "thoughtSignature": "+/8="})])
    parts = [reply.content[0].model_copy(update={"text": "Call [name]."}), reply.content[1]]
    assert gemini.encode([Message.assistant(*parts)])["contents"][0]["parts"] == [
        {**signed, "text": "Call [name]."},
        {"text": "", "thoughtSignature": "+/8="},
    ]


def test_another_sources_media_follows_the_results_in_a_turn_of_its_own():
    call = Message.assistant(ToolCall(id="a", name="look"))
    with pytest.warns(FormatWarning, match="moved a result's media"):
        request = gemini.encode([ASK, call, Message.tool(ToolResult(call_id="a", content=IMAGE))])
    assert gemini.decode(request)[-1] == Message.user("From the result of look:", IMAGE)


def test_a_link_goes_as_a_file_only_if_its_type_is_known():
    links = [Link(uri=f"https://a.example/{name}", mime_type="image/*") for name in ("b.JPG", "c")]
    with pytest.warns(FormatWarning, match="wrote a link"):
        (message,) = gemini.decode(gemini.encode([Message.user(*links)]))
    assert message.content == (
        Link(uri=links[0].uri, mime_type="image/jpeg"),
        Text(text=links[1].uri),
    )


def test_half_of_a_hosted_tools_exchange_is_left_out():
    whole = [{"toolCall": {"id": "a"}}, {"toolResponse": {"id": "a"}}]
    messages = gemini.decode([turn("model", *whole, {"toolCall": {"id": "b"}})])
    with pytest.warns(FormatWarning, match="other half is gone"):
        assert gemini.encode(messages) == {"contents": [turn("model", *whole)]}


@pytest.mark.parametrize(
    "tools",
    [
        [{"functionDeclarations": [{"name": "a.b"}]}, {"function_declarations": [{"name": "c"}]}],
        [{"googleSearch": {}, "functionDeclarations": [{"name": "a"}, {"name": "b"}]}, {}],
        [{"codeExecution": {}}, {"functionDeclarations": []}, {"urlContext": {}}],
        [{"functionDeclarations": [{"name": "a", "parameters_json_schema": {"type": "object"}}]}],
        [
            types.Tool(function_declarations=[{"name": "a", "parameters": {}}]).model_dump(
                mode="json"
            )
        ],
    ],
)
def test_tools_come_back_in_the_groups_that_they_came_in(tools):
    assert gemini.encode_tools(gemini.decode_tools(tools)) == tools


def test_an_openapi_schema_becomes_json_schema_for_another_provider():
    fields = {"type": "ARRAY", "min_items": "1", "items": {"type": "STRING", "nullable": True}}
    declared = {"name": "mow", "parameters": {"type": "OBJECT", "properties": {"type": fields}}}
    for group in (
        {"functionDeclarations": [declared]},
        types.Tool(function_declarations=[declared]),
    ):
        (tool,) = anthropic.encode_tools(gemini.decode_tools([group]))
        assert tool["input_schema"]["properties"] == {
            "type": {"type": "array", "minItems": 1, "items": {"type": ["string", "null"]}}
        }


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ("Hi", "a message must be an object, not a string"),
        ({"role": "user", "content": "Hi"}, '"parts" is missing'),
        (turn("assistant", "Hi"), "the role 'assistant' is not one of user, model"),
        ({"parts": ["Hi"]}, r"parts\[0\]: it must be an object"),
        (turn("model", {"functionCall": {}}), r'parts\[0\]: "name" is missing'),
        (ASK, r"it is a haymow Message already"),
    ],
)
def test_a_bad_turn_is_refused_with_its_place_and_cause(item, cause):
    with pytest.raises(MessageError, match=rf"contents\[1\]: {cause}"):
        gemini.decode([turn("user", "Hi"), item])
