"""Frameworks that have no adapter, through `wrap` and `serve`. `make clients` runs these.

They are too large for `make test`, which does not collect this file.
"""

import asyncio
import json
import os
import subprocess
import sys
from itertools import pairwise

import pytest
from openai import AsyncOpenAI, OpenAI

import haymow
from support.sdk_chats import RULES, Gemini
from support.serving import serving
from support.upstream import Reply

# Without these, some of them download files or look for credentials as they start.
os.environ |= {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "OTEL_SDK_DISABLED": "true",
}

PEOPLE = [f"{name}@example.com" for name in ("ada", "bob", "eve")]
TURNS = [f"Find {email}" for email in PEOPLE]
found = []


def find(email: str) -> str:
    """Look a customer up."""
    found.append(email)
    return f"{email} has one order"


def model(received):
    last = received.placeholders[-1]
    if "one order" in json.dumps(received.items[-1]):
        return Reply(f"Found {last}.")
    return Reply(calls=[("find", {"email": last})])


@pytest.fixture(autouse=True)
def _script(upstream):
    upstream.model = model
    found.clear()


def check(replies, upstream, threads):
    assert replies == [f"Found {email}." for email in PEOPLE]
    assert found == PEOPLE
    assert not any(b"@example" in it.raw for it in upstream.received)
    for earlier, later in pairwise(upstream.received):
        assert later.items[: len(earlier.items)] == earlier.items
    assert [info.length for info in threads.list()] == [12]


async def adk(url, wrap):
    from google.adk.agents import Agent, RunConfig
    from google.adk.agents.run_config import StreamingMode
    from google.adk.models import Gemini as Model
    from google.adk.runners import InMemoryRunner

    model = Model(model="gemini-2.5-flash", client=wrap(Gemini.connect(url)))
    runner = InMemoryRunner(Agent(name="a", model=model, instruction=RULES, tools=[find]))
    config = RunConfig(streaming_mode=StreamingMode.SSE)
    runs = [await runner.run_debug(text, run_config=config, quiet=True) for text in TURNS]
    return [events[-1].content.parts[0].text for events in runs]


async def strands(url, wrap):
    from strands import Agent, tool
    from strands.models.openai import OpenAIModel

    model = OpenAIModel(client=wrap(AsyncOpenAI(base_url=url, api_key="dummy")), model_id="m")
    agent = Agent(model=model, tools=[tool(find)], system_prompt=RULES, callback_handler=None)
    return [str(await agent.invoke_async(text)).strip() for text in TURNS]


async def agent_framework(url, wrap):
    from agent_framework import Agent
    from agent_framework.openai import OpenAIChatClient

    client = wrap(AsyncOpenAI(base_url=url, api_key="dummy"))
    agent = Agent(
        OpenAIChatClient(model="m", async_client=client),
        instructions=RULES,
        tools=[find],
        default_options={"store": False},
    )
    session = agent.create_session()
    return [(await agent.run(text, session=session)).text for text in TURNS]


async def litellm(url, wrap):
    import litellm

    litellm.telemetry = False
    client = wrap(OpenAI(base_url=url, api_key="dummy"))
    messages, replies = [{"role": "system", "content": RULES}], []

    def ask():
        response = litellm.completion(
            "openai/m", messages, client=client, api_base=url, api_key="dummy"
        )
        messages.append(response.choices[0].message)
        return messages[-1]

    for text in TURNS:
        messages.append({"role": "user", "content": text})
        [call] = ask().tool_calls
        result = find(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        replies.append(ask().content)
    return replies


@pytest.mark.parametrize("run", [adk, strands, agent_framework, litellm])
def test_a_framework_runs_unchanged_on_a_wrapped_client(run, upstream, threads):
    replies = asyncio.run(run(upstream.url, lambda client: haymow.wrap(client, threads)))
    check(replies, upstream, threads)


NODE = """
import OpenAI from "openai";

const [baseURL, ...turns] = process.argv.slice(1);
const client = new OpenAI({ baseURL, apiKey: "dummy" });
const found = [], replies = [];
const find = ({ email }) => (found.push(email), `${email} has one order`);
const tool = { name: "find", function: find, parse: JSON.parse, parameters: { type: "object" } };
let messages = [];
for (const content of turns) {
  const runner = client.chat.completions.runTools({
    model: "m",
    stream: true,
    messages: [...messages, { role: "user", content }],
    tools: [{ type: "function", function: tool }],
  });
  replies.push(await runner.finalContent());
  messages = runner.messages;
}
console.log(JSON.stringify([replies, found]));
"""


def test_nodes_openai_runs_through_serve(upstream, tmp_path):
    with serving(upstream.url, tmp_path) as server:
        command = ["node", "--input-type=module", "--eval", NODE, f"{server.url}/v1", *TURNS]
        replies, found[:] = json.loads(subprocess.check_output(command, cwd=sys.prefix))
        check(replies, upstream, server.threads)
