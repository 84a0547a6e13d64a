"""300 turns within 8,000 tokens in each framework, with a summariser, `recall` and a restart."""

import asyncio
import inspect
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import agents
import pydantic_ai
import pytest
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from autogen_agentchat.agents import AssistantAgent
from autogen_core import FunctionCall
from autogen_core.models import CreateResult, RequestUsage
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic_ai.models.function import FunctionModel

import haymow
from haymow import turns
from haymow.adapters.autogen import HaymowContext
from haymow.adapters.langchain import HaymowMiddleware
from haymow.adapters.openai_agents import HaymowSession
from haymow.adapters.pydantic_ai import HaymowHistory
from haymow_guest import estimate_tokens
from support.frameworks import ScriptedClient
from support.summaries import ADDRESS, FACT, Summariser, stack, turn

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples" / "summaries"
MIDDLE = "the baler jammed on twine"

# The built components, in the sandbox. A call of the model would end the process.
IN_A_NEW_PROCESS = """
import json, os, sys, haymow
stack = haymow.load(["redact", "compact"], env={"MAX_TOKENS": "8000"})
with haymow.Threads(sys.argv[1], component=stack, model=lambda _: os._exit(1)) as threads:
    thread = threads.open("t")
    view = [message.model_dump_json() for message in thread.messages()]
    print(json.dumps([view, haymow.recall_tool(thread)(sys.argv[2], "jammed")]))
"""


async def result_of(call):
    return await call if inspect.isawaitable(call) else call


def read_log() -> str:
    """Read the farm's log."""
    half = f"Another bale was stacked in the barn by {ADDRESS}\n" * 2700
    return f"{half}{MIDDLE}\n{half}"


# Each makes a function that runs one turn. `reply` takes a request's texts, and returns a text or
# a call, as its id, name and arguments.


def with_openai_agents(threads, thread, reply):
    def respond(call):
        items = [item.get("content") or item.get("output") or "" for item in call.input]
        step = reply([it if isinstance(it, str) else it[0]["text"] for it in items])
        if isinstance(step, str):
            return [assistant_message(step)]
        return [function_call(step[1], json.dumps(step[2]), call_id=step[0])]

    tools = [agents.function_tool(read_log), agents.function_tool(haymow.recall_tool(thread))]
    session = HaymowSession(thread)

    def run(prompt):
        agent = agents.Agent(
            "a", model=ScriptedModel([ModelStep.respond(respond)] * 3), tools=tools
        )
        return agents.Runner.run(agent, prompt, session=session, run_config=session.run_config())

    return run


def with_langchain(threads, thread, reply):
    class Model(BaseChatModel):
        _llm_type = "scripted"

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, *args, **options):
            step = reply([message.text for message in messages])
            if isinstance(step, str):
                message = AIMessage(step)
            else:
                call = dict(zip(("id", "name", "args"), step, strict=True))
                message = AIMessage("", tool_calls=[call])
            return ChatResult(generations=[ChatGeneration(message=message)])

    tools = [read_log, haymow.recall_tool(thread)]
    agent = create_agent(Model(), tools, middleware=[HaymowMiddleware(threads)])
    return lambda prompt: agent.ainvoke({"messages": prompt}, {"configurable": {"thread_id": "t"}})


def function_model(reply):
    async def respond(messages, info):
        step = reply([getattr(part, "content", "") for it in messages for part in it.parts])
        if isinstance(step, str):
            part = pydantic_ai.TextPart(step)
        else:
            part = pydantic_ai.ToolCallPart(step[1], step[2], step[0])
        return pydantic_ai.ModelResponse([part], usage=pydantic_ai.RequestUsage(input_tokens=1))

    return FunctionModel(respond)


def with_pydantic_ai(threads, thread, reply):
    agent = pydantic_ai.Agent(function_model(reply), tools=[read_log, haymow.recall_tool(thread)])
    return lambda prompt: agent.run(prompt, capabilities=[HaymowHistory(thread)])


def with_turns(threads, thread, reply):
    agent = turns.Agent(function_model(reply), tools=[read_log, haymow.recall_tool(thread)])
    return lambda prompt: agent.run(thread, prompt)


def with_autogen(threads, thread, reply):
    class Client(ScriptedClient):
        async def create(self, messages, **options):
            contents = [message.content for message in messages]
            step = reply(
                [it if isinstance(it, str) else getattr(it[0], "content", "") for it in contents]
            )
            if not isinstance(step, str):
                step = [FunctionCall(step[0], json.dumps(step[2]), step[1])]
            usage = RequestUsage(0, 0)
            return CreateResult(finish_reason="stop", content=step, usage=usage, cached=False)

    tools, context = [read_log, haymow.recall_tool(thread)], HaymowContext(thread)
    agent = AssistantAgent(
        "a", context.client(Client([])), tools=tools, model_context=context, max_tool_iterations=3
    )
    return lambda prompt: agent.run(task=prompt)


class Model:
    """Reads the log in turn 40, and in the last turn looks in it by the ref that it was shown."""

    def __init__(self):
        self.turn, self.requests, self.ref = 0, [], None

    def __call__(self, texts):
        self.requests.append(texts)
        if texts[-1].startswith("How") and self.turn == 40:
            return "c1", "read_log", {}
        if self.turn == 40:
            [self.ref] = re.findall(r"ref: (m\d+)", texts[-1])
        if texts[-1].startswith("How") and self.turn == 300:
            return "c2", "recall", {"ref": self.ref, "offset": len(read_log()) * 4 // 9}
        if self.turn == 300 and texts[-1].startswith(f"[{self.ref} "):
            return "c3", "recall", {"ref": self.ref, "query": "jammed"}
        return turn(self.turn)[1].text * 3  # A framework's time goes with the messages in view.


@pytest.mark.parametrize(
    "framework", [with_openai_agents, with_langchain, with_pydantic_ai, with_autogen, with_turns]
)
def test_an_early_fact_stays_a_large_result_is_recalled_and_no_address_leaves(framework, tmp_path):
    model, summariser = Model(), Summariser()

    async def summarise(messages):
        assert asyncio.get_running_loop() is loops[-1]
        return summariser(messages)

    async def process(numbers, kind):
        loops.append(asyncio.get_running_loop())
        component = stack("redact", tokens=8000)
        threads = kind(tmp_path / "agent.db", component=component, model=summarise)
        try:
            thread = await result_of(threads.open("t", create=True))
            run = framework(threads, thread, model)
            for model.turn in numbers:
                await run(turn(model.turn)[0].text)
            return await result_of(thread.history()), await result_of(thread.messages())
        finally:
            await result_of(threads.close())

    loops = []
    asyncio.run(process(range(1, 151), haymow.Threads))
    # `turns` sends pydantic-ai's requests, so it needs only the two turns that call a tool.
    rest = [300] if framework is with_turns else range(151, 301)
    history, view = asyncio.run(process(rest, haymow.AsyncThreads))

    *earlier, recalled = model.requests[-1]
    assert f"Remember: {FACT}" in "".join(earlier)
    assert MIDDLE in recalled
    assert "barn by [email-" in earlier[-2]
    asked = [[message.text for message in request] for request in summariser.requests]
    assert not any(ADDRESS in text for texts in model.requests + asked for text in texts)
    assert max(estimate_tokens("".join(it)) for it in model.requests[::7] + asked) <= 8000
    assert len({texts[-1] for texts in asked}) == len(asked) > 1
    users = [message.text for message in history if message.role == "user"]
    assert users == [turn(n)[0].text for n in [*range(1, len(users)), 300]]
    assert len(history) == len(users) * 2 + 6
    assert len(history[80].results[0].text) == len(read_log()) > 300_000

    command = [sys.executable, "-c", IN_A_NEW_PROCESS, tmp_path / "agent.db", model.ref]
    shown, hits = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert [*map(haymow.Message.model_validate_json, shown)] == view
    assert hits == recalled


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("with_*.py")), ids=lambda path: path.stem)
def test_an_example_has_its_frameworks_model_summarise(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example), run_name="__main__")
    assert "Ada farms in Devon." in capsys.readouterr().out
