"""examples/summarise.py, with the real `openai` client on a mock transport."""

import io
import json
import runpy
from pathlib import Path

import httpx2
import pytest
from openai import OpenAI

import haymow
from support.policies import numbered
from support.providers import check_request
from support.summaries import ADDRESS, FACT

pytestmark = pytest.mark.slow
EXAMPLE = Path(__file__).parents[2] / "examples" / "summarise.py"


@pytest.fixture
def chat(tmp_path, monkeypatch):
    """Type lines into the example, and return the `messages` of each request that it sent."""
    monkeypatch.chdir(tmp_path)

    def chat(lines):
        requests = []

        def serve(request):
            body = json.loads(request.content)
            requests.append(body["messages"])
            last = body["messages"][-1]["content"]
            message = {"role": "assistant", "content": f"re: {last}", "refusal": None}
            if "tools" not in body:
                message["content"] = f"Remember: {FACT}." if FACT in last else "Nothing."
            elif last == "Look it up":
                function = {"name": "recall", "arguments": '{"ref": "m4"}'}
                call = {"id": "c", "type": "function", "function": function}
                message |= {"content": None, "tool_calls": [call]}
            return httpx2.Response(200, json={"choices": [{"index": 0, "message": message}]})

        monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines)))
        http = httpx2.Client(transport=httpx2.MockTransport(serve))
        with OpenAI(api_key="unused", http_client=http) as client:
            runpy.run_path(str(EXAMPLE))["main"](client)
        return requests

    return chat


def test_old_messages_become_a_summary_that_outlives_the_process_and_are_kept(chat, capsys):
    lines = ["Hello", f"I am {ADDRESS}, and {FACT}.", *[f"{n}: " + "dry " * 200 for n in range(30)]]
    requests = chat(lines) + chat(["Look it up"])
    for request in requests:
        check_request["openai_chat"](request)
    assert f"Remember: {FACT}." in requests[-1][2]["content"]
    assert ADDRESS not in json.dumps(requests)
    assert numbered(capsys.readouterr().out).endswith(f"I am [email-1], and {FACT}.\n")
    with haymow.Threads("chat.db") as threads:
        history = threads.open("chat").history()
    assert [it.text for it in history if it.role == "user"][:-1] == [it.strip() for it in lines]
