"""What a `Call` brings to every adapter, with the frameworks' own OpenAI and Anthropic models."""

import asyncio
import json
import re

import agents
import pydantic_ai
import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.messages import ModelClientStreamingChunkEvent
from autogen_ext.models.openai import OpenAIChatCompletionClient
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

import haymow
from haymow import Message, turns
from haymow.adapters.autogen import HaymowContext
from haymow.adapters.langchain import HaymowMiddleware
from haymow.adapters.openai_agents import HaymowSession
from haymow.adapters.pydantic_ai import HaymowHistory
from support.frameworks import ADDRESS
from support.scripted_provider import TOO_LONG, ScriptedProvider

GPT, CLAUDE, KEY = "gpt-4o", "claude-haiku-4-5", {"api_key": "dummy"}
BUDGET = 4000
CONFIG = {"configurable": {"thread_id": "t"}}


# Each runs one turn, and returns what the user reads: the answer, or the pieces of it in a stream.


async def with_openai_agents(api, url, threads, prompt, rules, tool, streamed):
    async with AsyncOpenAI(base_url=url, **KEY) as client:
        provider = agents.OpenAIProvider(openai_client=client, use_responses=api == "responses")
        agent = agents.Agent("a", instructions=rules, model=GPT, tools=[agents.function_tool(tool)])
        session = HaymowSession(threads.open("t"))
        config = session.run_config({"model_provider": provider, "tracing_disabled": True})
        memory = {"session": session, "run_config": config}
        if not streamed:
            return (await agents.Runner.run(agent, prompt, **memory)).final_output
        result = agents.Runner.run_streamed(agent, prompt, **memory)
        events = [it.data async for it in result.stream_events() if hasattr(it, "data")]
    text = "".join(it.delta for it in events if it.type == "response.output_text.delta")
    assert result.final_output == text
    return text


async def with_langchain(api, url, threads, prompt, rules, tool, streamed):
    if api == "anthropic":
        model = ChatAnthropic(model=CLAUDE, base_url=url, **KEY)
    else:
        model = ChatOpenAI(model=GPT, base_url=url, use_responses_api=api == "responses", **KEY)
    agent = create_agent(model, [tool], system_prompt=rules, middleware=[HaymowMiddleware(threads)])
    if not streamed:
        return (await agent.ainvoke({"messages": prompt}, CONFIG))["messages"][-1].text
    chunks = agent.astream({"messages": prompt}, CONFIG, stream_mode="messages")
    return "".join([it.text async for it, where in chunks if where["langgraph_node"] == "model"])


def pydantic_ai_model(api, url):
    if api == "anthropic":
        return AnthropicModel(CLAUDE, provider=AnthropicProvider(base_url=url, **KEY))
    kind = OpenAIResponsesModel if api == "responses" else OpenAIChatModel
    return kind(GPT, provider=OpenAIProvider(base_url=url, **KEY))


async def with_pydantic_ai(api, url, threads, prompt, rules, tool, streamed):
    history = HaymowHistory(threads.open("t"))
    async with pydantic_ai.Agent(
        pydantic_ai_model(api, url), instructions=rules, tools=[tool], capabilities=[history]
    ) as agent:
        if not streamed:
            return (await agent.run(prompt)).output
        async with agent.run_stream(prompt) as result:
            return "".join([it async for it in result.stream_text(delta=True, debounce_by=None)])


async def with_autogen(api, url, threads, prompt, rules, tool, streamed):
    client = OpenAIChatCompletionClient(model="gpt-4o-2024-08-06", base_url=url, **KEY)
    context = HaymowContext(threads.open("t"))
    agent = AssistantAgent(
        "a",
        context.client(client),
        tools=[tool],
        system_message=rules,
        model_context=context,
        model_client_stream=streamed,
        max_tool_iterations=5,
    )
    try:
        *events, result = [event async for event in agent.run_stream(task=prompt)]
    finally:
        await client.close()
    pieces = [it.content for it in events if isinstance(it, ModelClientStreamingChunkEvent)]
    return "".join(pieces) if streamed else result.messages[-1].content


async def with_turns(api, url, threads, prompt, rules, tool, streamed):
    pieces = []
    async with pydantic_ai_model(api, url) as model:
        agent = turns.Agent(model, instructions=rules, tools=[tool])
        on_chunk = pieces.append if streamed else None
        turn = await agent.run(threads.open("t"), prompt, on_chunk=on_chunk)
    return "".join(pieces) if streamed else turn.response.text


AGENTS = {
    f"{run.__name__.removeprefix('with_')} {api}": (run, api)
    for run, apis in {
        with_openai_agents: "responses chat",
        with_langchain: "responses chat anthropic",
        with_pydantic_ai: "responses chat anthropic",
        with_autogen: "chat",  # Its client for Anthropic does not work with that SDK any more.
        with_turns: "responses anthropic",
    }.items()
    for api in apis.split()
}
pytestmark = pytest.mark.filterwarnings("ignore:Resolved model mismatch")


@pytest.fixture(scope="module")
def component():
    return haymow.load(["redact", "compact"], env={"MAX_TOKENS": BUDGET}, sandbox=False)


@pytest.fixture
def threads(component):
    with haymow.Threads(":memory:", component=component) as threads:
        yield threads


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ScriptedProvider() as provider:
        yield provider


@pytest.fixture(params=AGENTS)
def agent(request):
    return request.param


@pytest.fixture(params=["plain", "streamed"])
def ask(request, agent, provider, threads, thread):
    async def look_up(who: str) -> str:
        """Find a person. For help, write to desk@example.org."""
        ask.looked_up.append(who)
        return f"{who} farms in Devon."

    def ask(prompt, *script, rules="Be brief."):
        run, api = AGENTS[agent]
        provider.script += script
        is_streamed = request.param == "streamed"
        return asyncio.run(run(api, provider.url, threads, prompt, rules, look_up, is_streamed))

    ask.looked_up = []
    return ask


def said_by_ada(request):
    return re.search(r"I am (\[\w+-\w+\])", request)[1]


def test_tools_and_users_get_real_values_and_the_provider_none(ask, agent, provider, thread):
    answer = ask(
        f"I am {ADDRESS}",
        lambda request: {"who": said_by_ada(request)},
        lambda request: f"Found {said_by_ada(request)}, and bob@example.net. See [e",
        rules="Copy in boss@example.org.",
    )
    assert ask.looked_up == [ADDRESS]
    assert answer == thread.history()[-1].text == f"Found {ADDRESS}, and bob@example.net. See [e"
    assert len(thread.history()) == 4
    counted = [(it.usage.input_tokens, it.usage.output_tokens) for it in thread.calls()]
    assert counted == [(provider.count(request), 7) for request in provider.requests]

    ask("Thanks.", lambda _: "Bye.")
    # The address that the model made up comes back to it as it wrote it.
    assert re.findall(r"\w+@example\.\w+", "".join(provider.requests)) == ["bob@example.net"]
    is_cached = agent.endswith("anthropic")
    assert {"cache_control" in request for request in provider.requests} == {is_cached}


def test_a_tool_that_may_not_have_a_value_does_not_run(ask, thread):
    with pytest.raises(haymow.WithheldError, match="look_up"):
        ask("I am 4111 1111 1111 1111", lambda request: {"who": said_by_ada(request)})
    assert (ask.looked_up, len(thread.history())) == ([], 1)


def fill(thread):
    for day in range(60):
        thread.extend([Message.user(f"Day {day}?"), Message.assistant("The hay is dry. " * 20)])


def test_the_budget_covers_the_instructions(ask, provider, thread):
    fill(thread)
    ask("Well?", lambda _: "Dry.", rules="Read each file before you edit it. " * 300)
    [request] = provider.requests
    assert "Well?" in request
    assert len(re.findall(r"\w+|\.", json.dumps(json.loads(request)))) < BUDGET


def test_a_request_that_is_too_long_is_tried_once_more_and_smaller(ask, provider, thread):
    fill(thread)
    assert ask("Well?", lambda _: TOO_LONG, lambda _: "Dry.") == "Dry."
    refused, smaller = provider.requests
    assert len(smaller) < len(refused)
    assert [message.text for message in thread.history()[120:]] == ["Well?", "Dry."]
    with pytest.raises(Exception, match="too long"):
        ask("And now?", lambda _: TOO_LONG, lambda _: TOO_LONG)
    assert len(provider.requests) == 4
