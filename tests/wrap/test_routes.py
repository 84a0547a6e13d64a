"""What goes through the policy, what is refused, and what passes untouched."""

import gzip
import json

import httpx2
import pytest

import haymow
from support.upstream import Failure, Reply

SAID = [{"role": "user", "content": "I am ada@example.com"}]
CONTENTS = [{"role": "user", "parts": [{"text": "I am ada@example.com"}]}]
GEMINI = "/v1beta/models/m"


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/v1/responses", {"input": SAID, "previous_response_id": "r"}, "previous_response_id"),
        ("/v1/responses", {"input": SAID, "conversation": "c"}, "With conversation"),
        ("/v1/responses", {"input": [{"type": "item_reference", "id": "m"}]}, "item_reference"),
        ("/v1/responses", {"input": SAID, "background": True}, "With background"),
        ("/v1/responses", {"prompt": {"id": "p", "variables": {"a": "b"}}}, "text of prompt"),
        ("/v1/responses/compact", {"input": SAID}, "nobody can put back"),
        ("/v1/conversations/c/items", {"items": SAID}, "at the provider"),
        ("/v1/threads/t/messages", SAID[0], "at the provider"),
        ("/v1/messages/batches", {"requests": [{"params": {"messages": SAID}}]}, "a batch's"),
        ("/v1/completions", {"prompt": "I am ada@example.com"}, "a bare prompt"),
        ("/v1/chat/completions", {"messages": SAID, "prediction": {"content": "a"}}, "prediction"),
        ("/v1/chat/completions", {"messages": "Hi"}, "must be a list"),
        ("/v1/chat/completions", {"messages": [*SAID, {"role": "king"}]}, "[1]"),
        ("/v1/chat/completions", [], "must be a JSON object"),
        (
            f"{GEMINI}:generateContent",
            {"contents": CONTENTS, "cachedContent": "c"},
            "cachedContent",
        ),
        (f"{GEMINI}:streamGenerateContent", {"contents": CONTENTS}, "alt=sse"),
        ("/v1beta/interactions", {"input": "Hi"}, "at the provider"),
        ("/model/m/converse", {"messages": SAID}, "no route that haymow can read"),
        ("/api/new", {"a": [{"history": CONTENTS}]}, "no route that haymow can read"),
    ],
)
def test_a_conversation_that_cannot_pass_the_policy_is_refused(
    path, body, cause, http, upstream, threads
):
    response = http.post(path, json=body)
    assert (response.status_code, response.headers["x-should-retry"]) == (400, "false")
    assert cause in response.json()["error"]["message"]
    assert upstream.received == list(threads.list()) == []


def test_bodies_that_cannot_be_read_or_changed_are_refused(http, upstream):
    body = json.dumps({"messages": SAID}).encode()
    refused = [
        http.post(
            "/v1/messages", content=gzip.compress(body), headers={"content-encoding": "gzip"}
        ),
        http.post("/v1/messages", content=body, headers={"authorization": "AWS4-HMAC-SHA256 x"}),
        http.post("/v1/messages", content=body[:-1]),
        http.post("/v1/messages", content=b"[" * 100_000),
        http.post("/v1/files", data={"purpose": "batch"}, files={"file": body}),
    ]
    assert [it.status_code for it in refused] == [400] * 5
    assert upstream.received == []


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/messages/count_tokens", {"messages": SAID}),
        ("/v1/responses/input_tokens", {"input": "I am ada@example.com"}),
        (f"{GEMINI}:countTokens", {"contents": CONTENTS}),
        (f"{GEMINI}:countTokens", {"generateContentRequest": {"contents": CONTENTS}}),
    ],
)
def test_counting_tokens_passes_the_policy_and_stores_nothing(path, body, http, upstream, threads):
    assert http.post(path, json=body).json()["input_tokens"] == 1
    assert b"I am [email-" in upstream.received[0].raw
    assert list(threads.list()) == []


@pytest.mark.parametrize(
    "path",
    [
        "/openai/deployments/d/chat/completions?api-version=1",
        "/v1/chat/completions/",
        "/v1/chat%2Fcompletions",
        "/v1/projects/p/locations/l/publishers/anthropic/models/m:rawPredict",
    ],
)
def test_other_spellings_of_a_path_pass_the_policy(path, http, upstream):
    http.post(path, json={"messages": SAID})
    assert b"I am [email-" in upstream.received[0].raw


def test_other_routes_pass_untouched(http, upstream, threads):
    http.get("/v1/models")
    http.post("/v1/embeddings", content=b'{ "input": ["hay"] }')
    http.post("/v1/files", data={"purpose": "vision"}, files={"file": b"hay"})
    http.post("/v1/uploads/u/complete", json={"part_ids": []})
    assert len(upstream.received) == 4
    assert upstream.received[1].raw == b'{ "input": ["hay"] }'
    assert list(threads.list()) == []


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/messages"])
def test_the_client_gets_the_providers_response(path, stream, http, upstream):
    upstream.model = lambda _: Reply("Hello.", [("find", {"a": 1})], "Hm.")
    body = {"messages": SAID, "stream": stream, "novel": [1]}
    wrapped = http.post(path, json=body)
    sent = upstream.received.pop().body
    assert sent["novel"] == [1]
    sent.pop("stream_options", None)
    assert wrapped.content == httpx2.post(upstream.url + path, json=sent).content
    assert wrapped.headers["x-request-id"] == "r1"


def test_the_client_gets_the_providers_error(http, upstream):
    upstream.model = lambda _: Failure(429, "Slow down.", {"retry-after": 7})
    response = http.post("/v1/messages", json={"messages": SAID})
    assert (response.status_code, response.headers["retry-after"]) == (429, "7")
    assert response.json() == {"error": {"message": "Slow down.", "code": 429}}


def test_a_server_that_refuses_to_count_a_stream_is_asked_without(http, upstream):
    refusal = Failure(422, "stream_options: extra inputs are not permitted")
    upstream.model = lambda it: refusal if "stream_options" in it.body else Reply("Hi.")
    assert "Hi." in http.post("/chat/completions", json={"messages": SAID, "stream": True}).text


def test_a_store_that_fails_stops_the_request(http, upstream, threads):
    threads.close()
    assert http.post("/v1/messages", json={"messages": SAID}).status_code == 503
    assert upstream.received == []


def events(*chunks):
    return "".join(f"data: {json.dumps(chunk)}\r\n\r\n" for chunk in chunks).encode()


def streaming(threads, make_body):
    """A client whose provider sends one byte at a time. `make_body` gets the placeholder."""

    def provider(request):
        placeholder = json.loads(request.content)["messages"][-1]["content"].removeprefix("I am ")
        content = (bytes([byte]) for byte in make_body(placeholder))
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=content)

    client = haymow.wrap(httpx2.Client(transport=httpx2.MockTransport(provider)), threads)
    return client.post("http://127.0.0.1/chat/completions", json={"messages": SAID, "stream": True})


def call_chunk(id, arguments, reason=None):
    call = {"index": 0, "id": id, "function": {"name": "find", "arguments": json.dumps(arguments)}}
    return {"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": reason}]}


def test_whole_calls_that_share_an_index_stay_apart(threads):
    response = streaming(
        threads, lambda it: events(call_chunk("a", {"é": it}), call_chunk("b", {}, "tool_calls"))
    )
    [reply] = threads.open(response.headers["haymow-thread"]).history(limit=1)
    assert [it.args for it in reply.calls] == [{"é": "ada@example.com"}, {}]
    assert response.text.count("ada@example.com") == 1


@pytest.mark.parametrize(("end", "shown"), [([], "broke off"), ([{"error": {"code": "x9"}}], "x9")])
def test_no_part_of_a_call_is_sent_from_a_stream_that_fails(end, shown, threads):
    response = streaming(threads, lambda it: events(call_chunk("a", {"to": it}), *end))
    assert shown in response.text
    assert "find" not in response.text
    assert len(threads.open(response.headers["haymow-thread"]).history()) == 1


@pytest.mark.parametrize("stream", [False, True])
def test_values_are_put_back_in_a_custom_tool_and_a_shell(stream, threads):
    def provider(request):
        said = json.loads(request.content)["input"][-1]["content"]
        output = [
            {"type": "custom_tool_call", "call_id": "a", "name": "note", "input": f"{{ {said}"},
            {"type": "shell_call", "call_id": "b", "action": {"commands": [f"mail {said}"]}},
        ]
        response = {"object": "response", "output": output}
        if not stream:
            return httpx2.Response(200, json=response)
        done = {"type": "response.output_item.done"}
        events = [done | {"output_index": at, "item": it} for at, it in enumerate(output)]
        events.append({"type": "response.completed", "response": response})
        return httpx2.Response(200, text="".join(f"data: {json.dumps(it)}\n\n" for it in events))

    http = haymow.wrap(httpx2.Client(transport=httpx2.MockTransport(provider)), threads)
    body = {"input": "ada@example.com", "stream": stream}
    text = http.post("http://127.0.0.1/responses", json=body).text
    assert text.count('"{ ada@example.com"') == text.count('"mail ada@example.com"') == 1 + stream


SCHEMA = {
    "title": "Pick",
    "properties": {"to": {"enum": ["ada@example.com"]}, "a": {"$ref": "#/$defs/A"}},
    "$defs": {"A": {"type": "number", "minimum": 0.5}},
    "type": "object",
}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (
            "/v1/chat/completions",
            {"messages": SAID, "response_format": {"json_schema": {"name": "a", "schema": SCHEMA}}},
        ),
        ("/v1/responses", {"input": SAID, "text": {"format": {"schema": SCHEMA}}}),
        ("/v1/messages", {"messages": SAID, "output_config": {"format": {"schema": SCHEMA}}}),
        (
            f"{GEMINI}:generateContent",
            {"contents": CONTENTS, "generationConfig": {"responseJsonSchema": SCHEMA}},
        ),
    ],
)
def test_an_outputs_schema_passes_the_filters(path, body, http, upstream):
    assert http.post(path, json=body).status_code == 200
    [sent] = upstream.received
    field = list(body)[-1]
    expected = json.dumps(body[field]).replace("ada@example.com", sent.placeholders[0])
    assert json.dumps(sent.body[field]) == expected
    assert "tools" not in sent.body
