import asyncio
import contextvars
import json

import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.messages import TextMessage, ToolCallRequestEvent
from autogen_agentchat.teams import RoundRobinGroupChat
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
from support.timing import SOON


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
    return AssistantAgent(
        "a", context.client(client), tools=[look_up], model_context=context
    ), client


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
        await agent_on(HaymowContext(other), [])[0].load_state(state)
        assert other.history() == thread.history()

    asyncio.run(main())


@pytest.mark.parametrize("how", ["reset", "an older state"])
def test_the_model_forgets_and_the_thread_does_not(thread, how):
    async def main():
        agent, client = agent_on(HaymowContext(thread), ["a", "b", "c"])
        empty = await agent.save_state()
        await agent.run(task="One")
        await (agent.on_reset(None) if how == "reset" else agent.load_state(empty))
        await agent.run(task="Two")
        await agent.run(task="Three")
        return [message["content"] for message in client.requests[-1][1:]]

    assert asyncio.run(main()) == ["Two", "b", "Three"]
    assert [message.text for message in thread.history()] == ["One", "a", "Two", "b", "Three", "c"]


@pytest.mark.parametrize("vision", [False, True])
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_an_agent_with_the_raw_client_is_refused_before_anything_is_sent(
    thread, is_wrapped, vision
):
    context, client = HaymowContext(thread), ScriptedClient(["Hi.", "Raw."])
    client.model_info = {**client.model_info, "vision": vision}
    if is_wrapped:
        right = AssistantAgent("a", context.client(client), model_context=context)
        asyncio.run(right.run(task="Hello"))
    with pytest.raises(ValueError, match=r"model_client=context\.client"):
        asyncio.run(AssistantAgent("a", client, model_context=context).run(task="Hello"))
    assert len(client.requests) == is_wrapped


def test_a_hand_made_agent_can_add_to_the_view_on_both_sides(hiding):
    async def main():
        await context.add_message(UserMessage(content="Hi", source="ada"))
        request = [SystemMessage(content=ADDRESS)] + await context.get_messages()
        await wrapped.create(request + [UserMessage(content=ADDRESS, source="ada")])  # noqa: RUF005

    context, client = HaymowContext(hiding.create()), ScriptedClient(["Hi."])
    wrapped = context.client(client)
    asyncio.run(main())
    assert [message["content"][:7] for message in client.requests[0]] == [
        "[email-",
        "Hi",
        "[email-",
    ]


def test_a_hand_made_agent_without_the_client_cannot_hand_a_tool_a_placeholder(thread):
    call = FunctionCall("c1", '{"who": "[email-0123456789ab]"}', "look_up")
    with pytest.raises(ValueError, match=r"model_client=context\.client"):
        asyncio.run(HaymowContext(thread).add_message(AssistantMessage(content=[call], source="a")))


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
    asyncio.run(
        HaymowContext(thread).add_message(UserMessage(content="Agreed.", source="assistant"))
    )
    assert [message.text for message in thread.history()] == ["Go.", "Agreed.", "Agreed."]


async def is_soon_free(thread):
    def attempt():
        with thread.lock(wait=SOON):
            return True

    return await asyncio.to_thread(contextvars.Context().run, attempt)


def test_a_run_that_ends_on_a_tools_result_frees_the_lock(thread):
    async def main():
        await agent_on(HaymowContext(thread), [[Call("c1")]])[0].run(task="Go.")
        assert await is_soon_free(thread)

    asyncio.run(main())


def test_a_stream_that_failed_frees_the_lock_while_its_reader_still_has_it(thread):
    async def main():
        agent, _ = agent_on(HaymowContext(thread), [])
        stream = agent.on_messages_stream([TextMessage(content="Go.", source="user")], None)
        with pytest.raises(RuntimeError):
            await anext(stream)
        assert await is_soon_free(thread)

    asyncio.run(main())


@pytest.mark.filterwarnings("ignore::haymow.formats.FormatWarning")
def test_a_task_that_leaves_a_stream_unfinished_can_start_the_next_run(thread):
    async def main():
        agent, _ = agent_on(HaymowContext(thread, wait=1), [[Call("c1")], "Fine."])
        stream = agent.run_stream(task="Go.")
        await anext(stream), await anext(stream)
        await agent.run(task="Never mind.")

    asyncio.run(main())
    assert [message.text for message in thread.history()] == ["Go.", "", "Never mind.", "Fine."]


def test_a_run_that_a_streams_reader_starts_is_no_sub_agent(thread):
    async def main():
        first, second = (agent_on(HaymowContext(thread), s)[0] for s in ([[Call("c1")]], ["Hi."]))
        async for event in first.run_stream(task="Go."):
            if isinstance(event, ToolCallRequestEvent):
                task = asyncio.create_task(second.run(task="Hello?"))
        await task

    asyncio.run(main())
    assert [message.text for message in thread.history()] == ["Go.", "", "", "Hello?", "Hi."]


def test_a_teams_members_each_keep_all_of_a_task_that_goes_as_the_last_one_did(threads):
    async def main():
        contexts = {name: HaymowContext(threads.open(name, create=True)) for name in "abc"}
        members = [
            AssistantAgent(name, it.client(ScriptedClient([name] * 2)), model_context=it)
            for name, it in contexts.items()
        ]
        team = RoundRobinGroupChat(members, max_turns=3)
        for _ in range(2):
            await team.run(task="Go.")
            for name in "abc":
                assert await is_soon_free(threads.open(name))

    asyncio.run(main())
    assert [message.text for message in threads.open("c").history()] == ["Go.", *"abc"] * 2


def test_a_message_that_the_program_adds_takes_no_lock(thread):
    async def main():
        await HaymowContext(thread).add_message(UserMessage(content="Hi", source="ada"))
        assert await is_soon_free(thread)

    asyncio.run(main())


def test_a_repeated_message_is_stored_though_its_task_has_ended(thread):
    context = HaymowContext(thread)
    asyncio.run(agent_on(context, ["Sure?"])[0].run(task="yes"))
    asyncio.run(context.add_message(UserMessage(content="yes", source="user")))
    assert [it.content for it in asyncio.run(context.get_messages())] == ["yes", "Sure?", "yes"]


@pytest.mark.parametrize("remove", [lambda it: it.clear(), lambda it: it.erase("Lovelace")])
def test_what_is_removed_after_a_reset_is_neither_sent_nor_saved(hiding, remove):
    async def main():
        await agent.on_reset(None)
        await agent.run(task="I am Lovelace.")
        remove(thread)
        await agent.run(task="Go.")
        await agent.run(task="Next.")
        return await agent.save_state()

    agent, client = agent_on(HaymowContext(thread := hiding.create()), ["a", [Call("c1")], "b"])
    assert "Lovelace" not in str([asyncio.run(main()), client.requests[1:]])
    assert all(kept in str(client.requests[-1]) for kept in ("Go.", "look_up", "is at", "Next."))
