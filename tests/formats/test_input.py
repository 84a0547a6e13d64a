"""`decode` takes the SDKs' own objects, and says where anything else is wrong."""

import json
import pickle
import subprocess
import sys

import anthropic as anthropic_sdk
import httpx2
import openai
import pytest
from pydantic import BaseModel

from haymow import Message, MessageError
from haymow.formats import anthropic, openai_chat, openai_responses
from support.corpus import (
    CASES,
    FORMATS,
    answer,
    assistant,
    chat_call,
    function_call,
    hayride,
    text,
    tool_use,
    user,
)


class Weather(BaseModel):
    city: str


WITH_CONTENT = [name for name in FORMATS if name != "gemini"]


def client(sdk, response, sent):
    def serve(request):
        sent.append(json.loads(request.content))
        return httpx2.Response(200, json=response)

    return sdk(api_key="unused", http_client=httpx2.Client(transport=httpx2.MockTransport(serve)))


def test_a_chat_completion_decodes_as_the_sdk_would_send_it_back():
    reply = assistant('{"city":"Oslo"}', refusal=None, tool_calls=[chat_call("a")], novel=1)
    response, sent = {"choices": [{"index": 0, "finish_reason": "stop", "message": reply}]}, []
    completions = client(openai.OpenAI, response, sent).chat.completions
    completion = completions.create(model="m", messages=[user("Hi")])
    message = completion.choices[0].message
    for given in (completion, message, [message], response):
        assert openai_chat.encode(openai_chat.decode(given)) == [reply]
    completions.create(model="m", messages=[message])
    assert sent[-1]["messages"] == [reply]

    parsed = completions.parse(model="m", messages=[user("Hi")], response_format=Weather)
    assert parsed.choices[0].message.parsed == Weather(city="Oslo")
    assert openai_chat.encode(openai_chat.decode(parsed)) == [reply]


@pytest.mark.filterwarnings("ignore:Pydantic serializer")  # The SDK's own, at the unknown item.
def test_a_response_decodes_as_the_sdk_would_send_it_back():
    items = [
        *CASES["openai_responses: reasoning item and hosted tool"][1][1:3],
        {"type": "hologram", "id": "h_1"},
        answer('{"city":"Oslo"}'),
        function_call("a", id="fc_1", **{"async": True}),
    ]
    body, sent = {"object": "response", "id": "resp_1", "output": items}, []
    responses = client(openai.OpenAI, body, sent).responses
    response = responses.create(model="m", input="Hi")
    for given in (response, response.output, body):
        assert openai_responses.encode(openai_responses.decode(given)) == items
    responses.create(model="m", input=response.output)
    assert sent[-1]["input"] == items

    parsed = responses.parse(model="m", input="Hi", text_format=Weather)
    assert parsed.output_parsed == Weather(city="Oslo")
    assert openai_responses.encode(openai_responses.decode(parsed)) == items


def test_an_anthropic_response_decodes_to_its_turn_alone():
    blocks = [
        {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
        text("Looking.", citations=None),
        tool_use("a", n=1),
    ]
    usage = {"input_tokens": 1, "output_tokens": 1}
    body, sent = assistant(blocks, type="message", id="msg_1", model="m", usage=usage), []
    messages = client(anthropic_sdk.Anthropic, body, sent).messages
    response = messages.create(model="m", max_tokens=9, messages=[user("Hi")])
    turn = assistant(response.content)
    for given in (response, body, [response], [body], [turn], {"messages": [turn]}):
        assert anthropic.encode(anthropic.decode(given)) == {"messages": [assistant(blocks)]}

    request = anthropic.encode([Message.system("Be brief."), *anthropic.decode(response)])
    messages.create(model="m", max_tokens=9, **request)
    assert sent[-1] == {"model": "m", "max_tokens": 9, **request}


def test_a_request_or_a_streams_chunk_is_named_as_such():
    with pytest.raises(MessageError, match='Pass its "messages"'):
        openai_chat.decode({"model": "m", "messages": [user("Hi")]})
    with pytest.raises(MessageError, match='Pass its "input"'):
        openai_responses.decode({"model": "m", "input": [user("Hi")]})
    with pytest.raises(MessageError, match="chunk of a stream"):
        openai_chat.decode({"choices": [{"delta": {"content": "Hi"}}]})


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("format", "item", "cause"),
    [
        *((name, "Hi", "a message must be an object, not a string") for name in WITH_CONTENT),
        *((name, {"content": "Hi"}, '"role" is missing') for name in WITH_CONTENT),
        *(
            (name, {"role": "usr", "content": "Hi"}, "'usr' is not one of user,")
            for name in WITH_CONTENT
        ),
        *(
            (name, {"role": "user", "contnet": "Hi"}, '"content" is missing')
            for name in WITH_CONTENT
        ),
        *((name, user(7), '"content" must be a') for name in WITH_CONTENT),
        *((name, Message.user("Hi"), r"Did you mean encode\(\)") for name in WITH_CONTENT),
        *((name, user([], deep=nested(5000)), "nested too deeply") for name in WITH_CONTENT),
        *((name, user([], when=float("nan")), "not a JSON number") for name in WITH_CONTENT),
        ("openai_chat", user([text(7)]), r'content\[0\]: "text" must be a string, not a number'),
        ("openai_chat", assistant("", tool_calls=[{}]), r'tool_calls\[0\]: "function" is missing'),
        ("openai_responses", function_call("a", {}), '"arguments" must be a string'),
        ("anthropic", assistant([tool_use("a") | {"input": "{}"}]), '"input" must be an object'),
        ("hayride", hayride("user", text("Hi")), r"content\[0\]: it must have just one key"),
        ("hayride", hayride("user", {"blob": [256]}), "blob: it must be base64, or a list"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_names_the_message_and_the_cause(format, item, cause):
    with pytest.raises(MessageError, match=rf"^messages\[1\]: .*{cause}") as caught:
        FORMATS[format].decode([user([]), item])
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("format", FORMATS)
def test_json_text_is_refused_with_the_next_step(format):
    with pytest.raises(MessageError, match=r"json\.loads"):
        FORMATS[format].decode("[]")


def test_the_formats_need_no_sdk():
    sdks = {"openai", "anthropic", "google.genai"}
    script = f"import sys, haymow.formats; print({sdks} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
