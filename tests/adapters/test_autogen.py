import asyncio
import json

import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.messages import TextMessage
from autogen_core import FunctionCall, Image
from autogen_core.model_context import UnboundedChatCompletionContext
from autogen_core.models import (
    AssistantMessage,
    FunctionExecutionResult,
    FunctionExecutionResultMessage,
    SystemMessage,
    UserMessage,
)

import haymow
from haymow import Message
from haymow.adapters.autogen import HaymowContext
from support.corpus import PNG
from support.frameworks import ADDRESS, Call, ScriptedClient, look_up


def results(*ids, **fields):
    return FunctionExecutionResultMessage(
        content=[FunctionExecutionResult(content="", name="f", call_id=id, **fields) for id in ids]
    )


MESSAGES = [
    SystemMessage(content="Be brief."),
    UserMessage(content=["Look:", Image.from_base64(PNG)], source="ada"),
    UserMessage(content=["One"], source="ada"),
    UserMessage(content="", source="bob"),
    AssistantMessage(
        content=[FunctionCall(id, '{"a', "f") for id in "abc"], thought="Looking.", source="bot"
    ),
    results("a", "b"),
    results("c", is_error=True),
    AssistantMessage(content="Done.", thought="Hm.", source="bot"),
    AssistantMessage(content="", source="bot"),
]


def agent_on(context, script):
    client = ScriptedClient(script)
    return AssistantAgent("a", client, tools=[look_up], model_context=context), client


@pytest.mark.filterwarnings("error::haymow.formats.FormatWarning")
def test_messages_and_state_are_those_of_autogens_own_context(thread):
    async def dumps(context):
        for message in MESSAGES:
            await context.add_message(message)
        return [m.model_dump() for m in await context.get_messages()], await context.save_state()

    ours = asyncio.run(dumps(HaymowContext(thread)))
    assert ours == asyncio.run(dumps(UnboundedChatCompletionContext()))


def test_an_agents_state_moves_to_another_thread_as_json(threads, thread):
    async def main():
        agent, _ = agent_on(HaymowContext(thread), [[Call("c1")]])
        await agent.run(task="Go.")
        state = json.loads(json.dumps(await agent.save_state()))
        other = threads.create()
        other.push(Message.user("Replaced"))
        await agent_on(HaymowContext(other), [])[0].load_state(state)
        assert other.history() == thread.history()
        await agent.on_reset(None)
        assert thread.history() == []

    asyncio.run(main())


def test_loading_the_state_that_a_thread_already_has_changes_nothing(thread):
    revision = thread.push(Message.user("Hello", principal="ada"))
    context = HaymowContext(thread)
    asyncio.run(context.load_state(asyncio.run(context.save_state())))
    assert (thread.revision, thread.history()[0].principal) == (revision, "ada")


def test_a_state_that_is_invalid_leaves_the_thread_as_it_was(thread):
    thread.push(Message.user("Hello"))
    for state in {"messages": [{"type": "Other"}]}, {"llm_context": {"messages": []}}:
        with pytest.raises(ValueError, match="messages"):
            asyncio.run(HaymowContext(thread).load_state(state))
    assert len(thread.history()) == 1


@pytest.mark.slow
def test_the_state_holds_the_history_and_not_the_view(redacted):
    redacted.push(Message.user(ADDRESS))
    state = asyncio.run(HaymowContext(redacted).save_state())
    assert state["messages"][0]["content"] == ADDRESS


def test_a_chat_message_is_refused_with_the_way_to_convert_it(thread):
    with pytest.raises(haymow.MessageError, match="to_model_message"):
        asyncio.run(HaymowContext(thread).add_message(TextMessage(content="Hi", source="ada")))


def test_a_front_end_may_call_the_agent_assistant(thread):
    task = []
    for answer in "aba":
        task.append(TextMessage(content="yes", source="user"))
        asyncio.run(agent_on(HaymowContext(thread), [answer])[0].run(task=task))
        task.append(TextMessage(content=answer, source="assistant"))
    assert [message.text for message in thread.history()] == ["yes", "a", "yes", "b", "yes", "a"]


def test_a_teammate_who_says_the_same_is_stored_at_once(thread):
    context = HaymowContext(thread)
    asyncio.run(agent_on(context, ["Agreed."])[0].run(task="Go."))
    asyncio.run(context.add_message(UserMessage(content="Agreed.", source="assistant")))
    assert [message.text for message in thread.history()] == ["Go.", "Agreed.", "Agreed."]
