"""A structured output's schema passes the filters and counts, in each way that it is sent."""

import asyncio
import json
import re
from typing import Literal

import agents
import pydantic_ai
import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.openai import OpenAIChatCompletionClient
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic import create_model
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

import haymow
from haymow import Message
from haymow.adapters.autogen import HaymowContext
from haymow.adapters.langchain import HaymowMiddleware
from haymow.adapters.openai_agents import HaymowSession
from haymow.adapters.pydantic_ai import HaymowHistory
from support.frameworks import ADDRESS
from support.scripted_provider import ScriptedProvider

GPT, KEY, BUDGET = "gpt-4o-2024-08-06", {"api_key": "dummy"}, 4000
pytestmark = pytest.mark.filterwarnings("ignore:Resolved model mismatch|Pydantic serializer")


async def with_openai_agents(url, threads, output):
    async with AsyncOpenAI(base_url=url, **KEY) as client:
        provider = agents.OpenAIProvider(openai_client=client)
        session = HaymowSession(threads.open("t"))
        config = session.run_config({"model_provider": provider, "tracing_disabled": True})
        agent = agents.Agent("a", model=GPT, output_type=output)
        result = await agents.Runner.run(agent, "Who?", session=session, run_config=config)
    return result.final_output


def claude(url):
    return ChatAnthropic(model="claude-haiku-4-5", base_url=url, **KEY)


def gpt(url):
    return ChatOpenAI(model=GPT, base_url=url, **KEY)


def with_langchain(model, strategy, *later):
    async def run(url, threads, output):
        middleware = [HaymowMiddleware(threads), *later]
        agent = create_agent(model(url), middleware=middleware, response_format=strategy(output))
        state = await agent.ainvoke({"messages": "Who?"}, {"configurable": {"thread_id": "t"}})
        return state["structured_response"]

    return run


def with_pydantic_ai(mode):
    async def run(url, threads, output):
        model = OpenAIResponsesModel("gpt-6.1-sol", provider=OpenAIProvider(base_url=url, **KEY))
        history = HaymowHistory(threads.open("t"))
        async with pydantic_ai.Agent(model, output_type=mode(output), capabilities=[history]) as it:
            return (await it.run("Who?")).output

    return run


async def with_autogen(url, threads, output):
    client = OpenAIChatCompletionClient(model=GPT, base_url=url, **KEY)
    context = HaymowContext(threads.open("t"))
    agent = AssistantAgent(
        "a", context.client(client), model_context=context, output_content_type=output
    )
    try:
        return (await agent.run(task="Who?")).messages[-1].content
    finally:
        await client.close()


WAYS = {
    "openai_agents": with_openai_agents,
    "langchain auto": with_langchain(gpt, lambda it: it),
    "langchain gpt native": with_langchain(gpt, ProviderStrategy),
    "langchain gpt tool": with_langchain(gpt, ToolStrategy),
    "langchain claude native": with_langchain(claude, ProviderStrategy),
    "langchain claude tool": with_langchain(claude, ToolStrategy),
    "pydantic_ai native": with_pydantic_ai(pydantic_ai.NativeOutput),
    "pydantic_ai prompted": with_pydantic_ai(pydantic_ai.PromptedOutput),
    "pydantic_ai tool": with_pydantic_ai(lambda it: pydantic_ai.ToolOutput(it, name="look_up")),
    "autogen": with_autogen,
}
# The provider's one tool is called look_up.
CHOICE = create_model(
    "look_up", __doc__="Ask desk@example.org if unsure.", to=(Literal[ADDRESS, "nobody"], ...)
)
# It takes over half of the budget.
LARGE = create_model(
    "look_up", to=(Literal["nobody", *(f"the barn by field {it}" for it in range(300))], ...)
)


@pytest.fixture
def threads():
    component = haymow.load(["redact", "compact"], env={"MAX_TOKENS": BUDGET}, sandbox=False)
    with haymow.Threads(":memory:", component=component) as threads:
        threads.open("t", create=True)
        yield threads


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ScriptedProvider() as provider:
        yield provider


def first_choice(request):
    answer = {"to": re.search(r'enum\\?": ?\[\\?"([^"\\]+)', request)[1]}
    return answer if json.loads(request).get("tools") else json.dumps(answer)


@pytest.mark.parametrize("way", WAYS)
def test_the_model_chooses_a_placeholder_and_the_output_has_the_value(way, provider, threads):
    provider.script.append(first_choice)
    assert asyncio.run(WAYS[way](provider.url, threads, CHOICE)) == CHOICE(to=ADDRESS)
    [request] = provider.requests
    assert "@example" not in request


@pytest.mark.parametrize("way", WAYS)
def test_the_budget_covers_the_schema(way, provider, threads):
    for day in range(30):
        said = [Message.user(f"Day {day}?"), Message.assistant("The hay is dry. " * 20)]
        threads.open("t").extend(said)
    provider.script.append(first_choice)
    asyncio.run(WAYS[way](provider.url, threads, LARGE))
    [request] = provider.requests
    assert len(re.findall(r"\w+|\.", request)) < BUDGET


def test_a_schema_that_pydantic_ai_may_send_in_either_way_counts_once(threads):
    history = HaymowHistory(threads.open("t"))
    agent = pydantic_ai.Agent("test", output_type=LARGE, capabilities=[history])
    assert asyncio.run(agent.run("Who?")).output == LARGE(to="nobody")


@pytest.mark.parametrize("strategy", [ProviderStrategy, ToolStrategy])
@pytest.mark.parametrize("model", [gpt, claude])
def test_later_middleware_cannot_take_the_raw_schema_to_another_model(
    model, strategy, provider, threads
):
    @wrap_model_call
    async def switch(request, handler):
        return await handler(request.override(model=model(provider.url)))

    with pytest.raises(ValueError, match="List it before"):
        asyncio.run(with_langchain(gpt, strategy, switch)(provider.url, threads, CHOICE))
    assert provider.requests == []
