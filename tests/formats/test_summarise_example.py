"""examples/summarise.py, with the real `openai` client on a mock transport."""

import io
import json
import runpy
from pathlib import Path

import httpx2
import pytest
from openai import OpenAI

import haymow
from haymow import Message
from support.providers import check_request

pytestmark = pytest.mark.slow
EXAMPLE = Path(__file__).parents[2] / "examples" / "summarise.py"


@pytest.fixture
def chat(tmp_path, monkeypatch):
    """Type lines into the example, and return the `messages` of each request that it sent."""
    monkeypatch.chdir(tmp_path)

    def chat(lines, while_summarising=lambda: None):
        requests = []

        def serve(request):
            messages = json.loads(request.content)["messages"]
            requests.append(messages)
            reply = f"re: {messages[-1]['content']}"
            if messages[-1]["content"].startswith("Summarise"):
                while_summarising()
                reply = ", ".join(m["content"] for m in messages[:-1] if m["role"] == "user")
            message = {"role": "assistant", "content": reply, "refusal": None}
            return httpx2.Response(200, json={"choices": [{"index": 0, "message": message}]})

        monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines)))
        http = httpx2.Client(transport=httpx2.MockTransport(serve))
        with OpenAI(api_key="unused", http_client=http) as client:
            runpy.run_path(str(EXAMPLE))["main"](client)
        return requests

    return chat


def history():
    with haymow.Threads("chat.db") as threads:
        return [message.text for message in threads.open("chat").history()]


def test_old_messages_become_a_summary_that_outlives_the_process(chat, capsys):
    requests = chat("abcdef") + chat("g")
    assert capsys.readouterr().out.splitlines() == [f"re: {line}" for line in "abcdefg"]
    for request in requests:
        check_request["openai_chat"](request)
    assert [message["content"] for message in requests[-1]] == [
        "Be brief.",
        "Summary of our conversation so far: a, b, c, d",
        *("e", "re: e", "f", "re: f", "g"),
    ]


def test_a_write_that_lands_while_the_summary_is_made_survives(chat):
    def interrupt():
        with haymow.Threads("chat.db") as threads:
            threads.open("chat").push(Message.user("One more thing"))

    chat("abcdef", interrupt)
    assert history()[1:3] == ["a", "re: a"]
    assert history()[-1] == "One more thing"
    chat("g")
    assert history()[1].startswith("Summary")
    assert "One more thing" in history()
