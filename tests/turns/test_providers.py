"""Through a provider's real SDK, against a server of the test's own on the loopback interface."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydantic_ai import ModelHTTPError
from pydantic_ai.models.fallback import FallbackModel

from haymow.turns import Agent
from support.scripted import Scripted


class Completions(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # Connections stay open between requests.

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.headers["X-Stainless-Retry-Count"], request))
        message = {"role": "assistant", "content": "It is 3."}
        if request["messages"][-1]["role"] == "user":
            function = {"name": "add", "arguments": '{"a": 1, "b": 2}'}
            call = {"id": f"c{len(self.server.requests)}", "type": "function", "function": function}
            message = {"role": "assistant", "tool_calls": [call]}
        reply = {
            "id": "r1",
            "object": "chat.completion",
            "created": 1_750_000_000,
            "model": "gpt-4o-2024-08-06",
            "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
        }
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_args):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Completions) as server:
        server.requests = []
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_a_real_client_sends_valid_requests_from_one_run_sync_after_another(
    thread, server, tracing
):
    def add(a: int, b: int) -> int:
        return a + b

    agent = Agent(
        "openai-chat:gpt-4o",
        instructions="Be brief.",
        tools=[add],
        prices={"gpt-4o": {"input_mtok": 1000, "output_mtok": 0}},
        tracer_provider=tracing,
    )
    for _ in range(2):
        turn = agent.run_sync(thread, "1 + 2?")
        assert (turn.response.text, turn.measurements["usd"]) == ("It is 3.", 0.2)
    assert [retries for retries, _ in server.requests] == ["0"] * 4
    _, request = server.requests[-1]
    assert [message["role"] for message in request["messages"]] == [
        *("system", "user", "assistant", "tool", "assistant", "user", "assistant", "tool")
    ]
    assert request["messages"][-1] == {"role": "tool", "tool_call_id": "c3", "content": "3"}
    assert request["tools"][0]["function"]["parameters"]["required"] == ["a", "b"]
    chat = tracing.spans[0].attributes
    assert (chat["server.address"], chat["server.port"]) == server.server_address
    assert chat["gen_ai.provider.name"] == "openai"


def test_a_fallback_is_priced_as_the_model_that_answered(thread):
    model = FallbackModel(Scripted(ModelHTTPError(503, "first")), Scripted("Done", name="second"))
    agent = Agent(model, prices={"second": {"input_mtok": 1000, "output_mtok": 0}})
    assert agent.run_sync(thread, "Go").measurements["usd"] == 0.1
