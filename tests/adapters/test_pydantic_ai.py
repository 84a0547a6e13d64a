import asyncio
import dataclasses
import json

import pytest
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    ModelRetry,
    RunContext,
    Tool,
    UserError,
    messages as ai,
)
from pydantic_ai.capabilities import AbstractCapability, CompactionResult, ProcessHistory
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.ui.vercel_ai import VercelAIAdapter

import haymow
from haymow.adapters.pydantic_ai import HaymowHistory
from support import guests
from support.frameworks import ADDRESS, Call, look_up, pydantic_ai_model
from support.upstream import Reply, running_upstream


def run(agent, *args, **options):
    return asyncio.run(agent.run(*args, **options))


def said(thread):
    return [message.text or message.content[0].type for message in thread.history()]


def with_system_prompts(model):
    agent = Agent(model, system_prompt="Be brief.")
    days = iter(["Monday", "Tuesday"])
    agent.system_prompt(dynamic=True)(lambda: next(days))
    return agent, ["a", "b"]


def with_changing_instructions(model):
    days = iter(["Monday", "Tuesday"])
    return Agent(model, instructions=lambda: next(days)), ["a", "b"]


def with_structured_output(model):
    def answer(id, value):
        return ai.ModelResponse([ai.ToolCallPart("final_result", {"response": value}, id)])

    script = [answer("c1", "one"), ai.ModelResponse([]), answer("c2", 1), answer("c3", 2)]
    return Agent(model, output_type=int, retries=3, instructions="Count."), script


def with_a_retry(model):
    def look_up(who: str) -> ai.ToolReturn:
        if who == "Ada":
            raise ModelRetry("Which Ada?")
        return ai.ToolReturn({"found": [1]}, content="See above.", metadata={"rows": 1})

    return Agent(model, tools=[look_up]), [[Call("c1")], [Call("c2", "Bob")], "a", "b"]


def with_an_enqueued_message(model):
    def look_up(ctx: RunContext, who: str) -> str:
        ctx.enqueue("Hurry.")
        return "found"

    return Agent(model, tools=[look_up]), [[Call("c1")], "a", "b"]


def with_a_history_processor(model):
    def copied(messages):
        return [
            dataclasses.replace(m, parts=[dataclasses.replace(part) for part in m.parts])
            for m in messages[-3:]
        ]

    agent = Agent(model, tools=[look_up], capabilities=[ProcessHistory(copied)])
    return agent, [[Call("c1")], "a", "b"]


def two_turns(build, thread=None):
    requests, script, history = [], [], []
    agent, steps = build(pydantic_ai_model(script, requests))
    script += steps
    for prompt in "One", "Two":
        if thread:
            run(agent, prompt, capabilities=[HaymowHistory(thread)])
        else:
            history = run(agent, prompt, message_history=history).all_messages()
    return requests


@pytest.mark.parametrize(
    "build",
    [
        with_system_prompts,
        with_structured_output,
        with_a_retry,
        with_an_enqueued_message,
        with_a_history_processor,
    ],
)
def test_the_requests_are_those_of_message_history(thread, build):
    assert two_turns(build, thread) == two_turns(build)
    texts = [message.text for message in thread.history() if message.text]
    assert "Two" in texts
    assert len(texts) == len(set(texts))


def test_the_model_gets_the_current_instructions(thread):
    requests = two_turns(with_changing_instructions, thread)
    assert [(r[0], r[-1]["instructions"]) for r in requests] == [("Monday",) * 2, ("Tuesday",) * 2]


@pytest.mark.slow
def test_an_enqueued_message_is_redacted_too(redacted):
    def look_up(ctx: RunContext, who: str) -> dict:
        ctx.enqueue(f"Try {ADDRESS}.")
        return {"addresses": [ADDRESS]}

    requests = []
    agent = Agent(pydantic_ai_model([[Call("c1")], "Done."], requests), tools=[look_up])
    run(agent, "Go.", capabilities=[HaymowHistory(redacted)])
    assert ADDRESS not in json.dumps(requests)
    assert json.dumps(requests[1]).count("[email]") == 2


def test_a_result_has_this_runs_messages_as_new(thread):
    agent = Agent(pydantic_ai_model(["a", "b"], []), capabilities=[HaymowHistory(thread)])
    run(agent, "One")
    result = run(agent, "Two")
    assert [message.parts[0].content for message in result.new_messages()] == ["Two", "b"]
    assert len(result.all_messages()) == 4


def test_a_message_history_adds_only_what_the_thread_lacks(thread):
    requests = []
    agent = Agent(pydantic_ai_model(["a", "b", "c"], requests))
    result = run(agent, "yes")
    for _ in range(2):
        history = result.all_messages()
        result = run(agent, "yes", message_history=history, capabilities=[HaymowHistory(thread)])
    assert said(thread) == ["yes", "a", "yes", "b", "yes", "c"]
    assert len(requests[-1][1:]) == 5


def test_a_run_without_a_prompt_retries_the_request_that_failed(thread):
    def fail():
        raise ConnectionError
        yield

    with pytest.raises(ConnectionError):
        run(Agent(pydantic_ai_model(fail(), [])), "Go.", capabilities=[HaymowHistory(thread)])
    run(Agent(pydantic_ai_model(["Done."], [])), capabilities=[HaymowHistory(thread)])
    assert said(thread) == ["Go.", "Done."]


def test_a_prompt_that_another_capability_blocks_is_not_stored(thread):
    class Guard(AbstractCapability):
        async def before_model_request(self, ctx, request_context):
            raise PermissionError

    with pytest.raises(PermissionError):
        run(Agent(pydantic_ai_model([], [])), "Go.", capabilities=[Guard(), HaymowHistory(thread)])
    assert thread.history() == []


@pytest.mark.slow
def test_an_approved_tool_gets_its_real_arguments_and_the_model_the_view(redacted):
    requests, asked = [], []

    def look_up(who: str) -> str:
        asked.append(who)
        return who

    agent = Agent(
        pydantic_ai_model([[Call("c1", ADDRESS)], "Done."], requests),
        tools=[Tool(look_up, requires_approval=True)],
        output_type=[str, DeferredToolRequests],
        capabilities=[HaymowHistory(redacted)],
    )
    paused = run(agent, "Go.").output
    run(agent, deferred_tool_results=paused.build_results(approve_all=True))
    assert asked == [ADDRESS]
    assert ADDRESS not in json.dumps(requests)
    assert said(redacted) == ["Go.", "tool_call", "tool_result", "Done."]


async def by_iterating(agent, prompt):
    async with agent.iter(prompt) as run:
        async for _ in run:
            pass


async def by_events(agent, prompt):
    async with agent.run_stream_events(prompt) as events:
        async for _ in events:
            pass


@pytest.mark.parametrize("drive", [by_iterating, by_events])
def test_every_way_to_drive_a_run_uses_the_thread(thread, drive):
    requests = []
    model = pydantic_ai_model([[Call("c1")], "a", "b"], requests)
    agent = Agent(model, tools=[look_up], capabilities=[HaymowHistory(thread)])
    for _ in range(2):
        asyncio.run(drive(agent, "yes"))
    assert said(thread) == ["yes", "tool_call", "tool_result", "a", "yes", "b"]
    assert [len(request[1:]) for request in requests] == [1, 3, 5]


def test_a_component_that_shows_nothing_is_named_as_the_cause(threads):
    thread = threads.create(
        component=haymow.load(
            guests.keeper(messages="(return (call $ok (i32.const 0) (i32.const 0)))")
        )
    )
    with pytest.raises(UserError, match="shows no messages"):
        run(Agent(pydantic_ai_model([], [])), "Go.", capabilities=[HaymowHistory(thread)])


@pytest.mark.slow
def test_compaction_works_on_the_view_and_leaves_the_thread_whole(redacted):
    requests, compacted = [], []

    class Compact(AbstractCapability):
        async def before_model_request(self, ctx, request_context):
            if ctx.run_step == 2:
                ctx.request_compaction()
            return request_context

        async def compact_history(self, ctx, request):
            compacted.append(repr(request.messages))
            part = ai.CompactionPart("A summary.")
            messages = [ai.ModelRequest([part]), *request.messages[-2:]]
            return CompactionResult(messages=messages, part=part, handler="test")

    model = pydantic_ai_model([[Call("c1")], [Call("c2")], "Done."], requests)
    agent = Agent(model, tools=[look_up], capabilities=[HaymowHistory(redacted), Compact()])
    run(agent, ADDRESS)
    assert ["A summary." in json.dumps(request) for request in requests] == [False, True, True]
    assert ADDRESS not in json.dumps([requests, compacted])
    assert said(redacted) == [ADDRESS, *["tool_call", "tool_result"] * 2, "Done."]


def test_a_thread_is_one_conversation_unless_the_caller_names_another(threads):
    def conversation(thread, **options):
        agent = Agent(pydantic_ai_model(["a"], []))
        return run(agent, "yes", capabilities=[HaymowHistory(thread)], **options).conversation_id

    ada, bob = (threads.open("t", scope=scope, create=True) for scope in ("ada", "bob"))
    assert [conversation(thread) for thread in (ada, ada, bob)] == ["ada/t", "ada/t", "bob/t"]
    assert conversation(ada, conversation_id="mine") == "mine"
    assert conversation(bob, run_id="r1") == "bob/t"


def test_a_resumed_run_loads_the_view_and_not_the_whole_history():
    window = haymow.load("window", env={"MAX_MESSAGES": "5"})
    with haymow.Threads(":memory:", component=window) as threads:
        thread = threads.create()
        thread.extend([haymow.Message.user("q"), haymow.Message.assistant("a")] * 50)
        thread.push(haymow.Message.user("Go."))
        result = run(Agent(pydantic_ai_model(["b"], [])), capabilities=[HaymowHistory(thread)])
        assert [m.parts[0].content for m in result.all_messages()] == [*"qaqa", "Go.", "b"]
        assert said(thread)[99:] == ["a", "Go.", "b"]


def test_a_chat_front_ends_messages_are_stored_once(thread):
    agent = Agent(pydantic_ai_model([[Call("c1")], "a", "b", "c"], []), tools=[look_up])

    async def main():
        shown = []
        for _ in range(3):
            shown += VercelAIAdapter.dump_messages([ai.ModelRequest([ai.UserPromptPart("yes")])])
            history = VercelAIAdapter.load_messages(shown)
            result = await agent.run(message_history=history, capabilities=[HaymowHistory(thread)])
            new = result.new_messages()
            shown += VercelAIAdapter.dump_messages(new[isinstance(new[0], ai.ModelRequest) :])

    asyncio.run(main())
    assert said(thread) == ["yes", "tool_call", "tool_result", "a", "yes", "b", "yes", "c"]


def test_a_history_processors_summary_is_not_stored(thread):
    def summarise(messages):
        return [ai.ModelRequest([ai.UserPromptPart("A summary.")]), messages[-1]]

    agent = Agent(pydantic_ai_model(["a", "b"], []), capabilities=[ProcessHistory(summarise)])
    for prompt in "One", "Two":
        run(agent, prompt, capabilities=[HaymowHistory(thread)])
    assert said(thread) == ["One", "a", "Two", "b"]


def test_a_tools_bytes_are_a_blob_to_the_policy_and_unchanged_for_the_model(thread):
    def with_bytes(model):
        def look_up(who: str) -> bytes:
            return b"%PDF-1\xff"

        return Agent(model, tools=[look_up]), [[Call("c1")], "a", "b"]

    assert two_turns(with_bytes, thread) == two_turns(with_bytes)
    [blob] = thread.history()[2].results[0].content
    assert (blob.data, blob.mime_type) == (b"%PDF-1\xff", "application/pdf")


def test_an_agent_that_an_output_function_runs_on_the_same_thread_stores_nothing(thread):
    async def hand_off(task: str) -> str:
        inner = Agent(pydantic_ai_model(["Sub answer"], []), capabilities=[HaymowHistory(thread)])
        return (await inner.run(task)).output

    call = ai.ModelResponse([ai.ToolCallPart("final_result", {"task": "Sub task"}, "c1")])
    agent = Agent(pydantic_ai_model([call], []), output_type=hand_off)
    assert run(agent, "Go.", capabilities=[HaymowHistory(thread)]).output == "Sub answer"
    assert said(thread) == ["Go.", "tool_call", "tool_result"]


class Person(BaseModel):
    who: str


def stream_from_a_provider(thread, prompt, reply, read, **options):
    """Return what `read` streams. `reply` makes the model's reply of the prompt's placeholder."""

    async def main(url):
        model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=url, api_key="dummy"))
        agent = Agent(model, capabilities=[HaymowHistory(thread)], **options)
        async with agent, agent.run_stream(prompt) as result:
            return [it async for it in getattr(result, read)(debounce_by=None)]

    with running_upstream() as upstream:
        upstream.model = lambda request: reply(request.placeholders[0])
        return asyncio.run(main(upstream.url))


@pytest.mark.parametrize("read", ["stream_text", "stream_output"])
def test_a_streamed_text_never_shows_half_a_placeholder(hiding, read):
    thread = hiding.create()
    texts = stream_from_a_provider(thread, ADDRESS, lambda it: Reply(f"{it} it is. [e"), read)
    assert texts[-1] == thread.history()[-1].text == f"{ADDRESS} it is. [e"
    assert all(map(texts[-1].startswith, texts))


def stream_a_person(thread, prompt):
    def reply(placeholder):
        return Reply(calls=[("final_result", {"who": f"It is {placeholder}."})])

    return stream_from_a_provider(thread, prompt, reply, "stream_output", output_type=Person)


def test_a_streamed_output_tool_has_real_values_and_its_result_is_stored(hiding):
    people = stream_a_person(thread := hiding.create(), ADDRESS)
    assert people[-1].who == f"It is {ADDRESS}."
    assert all(people[-1].who.startswith(it.who) for it in people)
    [result] = thread.history()[-1].results
    assert (result.name, result.is_error) == ("final_result", False)


def test_a_streamed_output_tool_is_refused_a_value_that_it_may_not_have(hiding):
    with pytest.raises(haymow.WithheldError, match="final_result"):
        stream_a_person(thread := hiding.create(), "4111 1111 1111 1111")
    assert len(thread.history()) == 1


@pytest.mark.filterwarnings("ignore:.*moved a result up to its call")
@pytest.mark.parametrize("streamed", [False, True])
def test_a_run_resumes_with_the_results_of_tools_that_ran_beside_a_deferred_one(thread, streamed):
    def look_up(who: str) -> ai.ToolReturn:
        if who == "Bob":
            raise ModelRetry("Which Bob?")
        return ai.ToolReturn("found", content="See above.")

    calls = [("look_up", {"who": "Ada"}), ("look_up", {"who": "Bob"}), ("pay", {"who": "Ada"})]

    async def main(url):
        agent = Agent(
            OpenAIChatModel("m", provider=OpenAIProvider(base_url=url, api_key="dummy")),
            tools=[look_up, Tool(lambda who: "paid", name="pay", requires_approval=True)],
            output_type=[str, DeferredToolRequests],
            capabilities=[HaymowHistory(thread)],
        )
        async with agent:
            if streamed:
                async with agent.run_stream("Go.") as result:
                    requests = await result.get_output()
            else:
                requests = (await agent.run("Go.")).output
            approved = requests.build_results(approve_all=True)
            return (await agent.run(deferred_tool_results=approved)).output

    with running_upstream() as upstream:
        replies = iter([Reply(calls=calls), Reply("Done.")])
        upstream.model = lambda _: next(replies)
        assert asyncio.run(main(upstream.url)) == "Done."
    results = [it.text for message in thread.history() for it in message.results]
    assert results == ["found", "Which Bob?", "paid"]
    found, _, paid, later = (it["content"] for it in upstream.received[-1].items[2:])
    assert (found, paid, later) == ("found", "paid", "See above.")
