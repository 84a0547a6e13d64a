import asyncio
import contextvars
import dataclasses
import json
import threading
from contextlib import suppress

import pytest
from agents import (
    Agent,
    GuardrailFunctionOutput,
    ModelProvider,
    ModelSettings,
    RunConfig,
    RunHooks,
    Runner,
    RunState,
    SessionSettings,
    SQLiteSession,
    UserError,
    function_tool,
    handoff,
    nest_handoff_history,
    output_guardrail,
    trace,
)
from agents.extensions.handoff_filters import remove_all_tools
from agents.memory import Session
from agents.run_config import ModelInputData
from agents.testing import ScriptedModel, assistant_message, function_call

import haymow
from haymow import Message, Reasoning, Text, Threads, ToolCall, ToolResult, Tools
from haymow.adapters import Run
from haymow.adapters.openai_agents import HaymowSession, UnfilteredRunError
from support.corpus import CASES
from support.frameworks import ADDRESS, Call, as_look_up, look_up, openai_model
from support.timing import SOON

ITEMS = {name: data for name, (format, data) in CASES.items() if format == "openai_responses"}
both_ways = pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])


def user(text):
    return {"role": "user", "content": text}


async def arun(agent, input, session, base=None, streamed=False, hooks=None):
    config = session.run_config(base) if isinstance(session, HaymowSession) else base
    if not streamed:
        return await Runner.run(agent, input, session=session, run_config=config, hooks=hooks)
    result = Runner.run_streamed(agent, input, session=session, run_config=config, hooks=hooks)
    async for _ in result.stream_events():
        pass
    return result


def run(*args, **options):
    return asyncio.run(arun(*args, **options))


def inputs(model):
    return [call.input for call in model.calls]


def calling(name, arguments="{}"):
    return [function_call(name, arguments, call_id=f"call_{name}")]


def test_it_is_a_session_with_the_threads_id(thread):
    session = HaymowSession(thread)
    assert isinstance(session, Session)
    assert session.session_id == "t"


@pytest.mark.parametrize("items", ITEMS.values(), ids=ITEMS)
def test_a_limit_and_pop_give_back_exactly_what_was_added(thread, items):
    async def main():
        session = HaymowSession(thread)
        await session.add_items(items)
        for limit in range(len(items) + 2):
            assert await session.get_items(limit) == items[max(len(items) - limit, 0) :]
        assert await session.get_items(-1) == items
        assert [await session.pop_item() for _ in items] == items[::-1]
        assert await session.pop_item() is None

    asyncio.run(main())


def test_popping_one_item_of_another_formats_message_leaves_the_rest(thread):
    call = ToolCall(id="c1", name="look_up")
    thread.push(Message.assistant("Looking.", call, principal="bot"))
    assert asyncio.run(HaymowSession(thread).pop_item())["call_id"] == "c1"
    [rest] = thread.history()
    assert (rest.text, rest.principal) == ("Looking.", "bot")


def test_clearing_empties_the_thread(thread):
    thread.push(Message.user("Hello"))
    asyncio.run(HaymowSession(thread).clear_session())
    assert thread.history() == []


def test_a_bad_item_stores_none_of_its_batch_and_is_named(thread):
    with pytest.raises(haymow.MessageError, match=r"\[1\].*role"):
        asyncio.run(HaymowSession(thread).add_items([user("Hi"), {"role": "pilot", "content": ""}]))
    assert thread.history() == []


def test_a_cancelled_write_lands_whole_before_the_cancellation_is_raised():
    rows, writing, proceed = [], threading.Event(), threading.Event()

    def append_results(new_results, **_):
        writing.set()
        proceed.wait()
        rows.extend(new_results)

    async def main(session):
        write = asyncio.create_task(session.add_items([user("a"), user("b")]))
        await asyncio.to_thread(writing.wait)
        for _ in range(3):
            write.cancel()
            await asyncio.sleep(0)
        ended_early = write.done()
        proceed.set()
        with pytest.raises(asyncio.CancelledError):
            await write
        assert not ended_early
        assert [message.text for message in rows] == ["a", "b"]

    store = haymow.CallbackStore(
        create_thread=dict, get=lambda **_: rows, append_results=append_results
    )
    with Threads(store) as threads:
        asyncio.run(main(HaymowSession(threads.open("t"))))


def test_the_base_can_be_a_dict_as_for_the_runner(thread):
    assert HaymowSession(thread).run_config({"workflow_name": "w"}).workflow_name == "w"


def test_a_session_limit_is_refused(thread):
    session = HaymowSession(thread)
    with pytest.raises(UserError, match="raw history"):
        session.run_config(RunConfig(session_settings=SessionSettings(limit=5)))
    with pytest.raises(UserError, match="raw history"):
        session.session_settings = SessionSettings(limit=5)


@pytest.mark.slow
def test_the_bases_settings_stay_and_its_filter_gets_the_view(redacted):
    async def shout(data):
        [item] = data.model_data.input
        return ModelInputData([user(item["content"].upper())], "Shout.")

    model = openai_model(["Hi."])
    base = RunConfig(call_model_input_filter=shout, model_settings=ModelSettings(temperature=0.5))
    run(Agent("a", model=model), ADDRESS, HaymowSession(redacted), base)
    [call] = model.calls
    assert (call.input, call.system_instructions) == ([user("[EMAIL]")], "Shout.")
    assert call.model_settings.temperature == 0.5


@both_ways
def test_one_config_serves_concurrent_and_later_runs(thread, streamed):
    session = HaymowSession(thread)
    config = session.run_config()

    async def say_yes():
        agent = Agent("a", model=openai_model(["Sure?"]))
        if not streamed:
            await Runner.run(agent, "yes", session=session, run_config=config)
            return
        result = Runner.run_streamed(agent, "yes", session=session, run_config=config)
        async for _ in result.stream_events():
            pass

    async def main():
        await asyncio.gather(say_yes(), say_yes())
        await say_yes()
        await say_yes()

    asyncio.run(main())
    assert sorted(message.text for message in thread.history()) == ["Sure?"] * 4 + ["yes"] * 4


@both_ways
@pytest.mark.parametrize("own_session", [False, True])
def test_an_agent_that_is_a_tool_neither_reads_nor_writes_the_thread(thread, streamed, own_session):
    thread.extend([Message.user("Earlier"), Message.assistant("Yes.")])
    inner = openai_model(["Hei"])
    tool = Agent("inner", model=inner).as_tool(
        "translate", "Translate.", session=SQLiteSession("inner") if own_session else None
    )
    outer = ScriptedModel([calling("translate", {"input": "Hello"}), [assistant_message("Done.")]])
    run(Agent("a", model=outer, tools=[tool]), "Hello", HaymowSession(thread), streamed=streamed)
    assert inputs(inner) == [[user("Hello")]]
    assert [len(input) for input in inputs(outer)] == [3, 5]
    assert len(thread.history()) == 6


@both_ways
@pytest.mark.parametrize(
    "input_filter",
    [None, remove_all_tools, nest_handoff_history, lambda data: data.clone(input_history=())],
    ids=["whole", "no tools", "nested", "no history"],
)
def test_a_handoff_gets_what_it_gets_with_the_sdks_own_session(thread, streamed, input_filter):
    def second_agents_inputs(session):
        asyncio.run(session.add_items([user("Earlier")]))
        second = openai_model([[Call("c1")], "Done."])
        target = Agent("second", model=second, tools=[function_tool(look_up)])
        first = ScriptedModel([calling("transfer_to_second")])
        agent = Agent("first", model=first, handoffs=[handoff(target, input_filter=input_filter)])
        run(agent, "Hello", session, streamed=streamed)
        return inputs(second)

    assert second_agents_inputs(HaymowSession(thread)) == second_agents_inputs(SQLiteSession("t"))


@pytest.mark.slow
@both_ways
def test_a_request_that_a_callback_shaped_is_still_redacted(redacted, streamed):
    redacted.push(Message.user("Earlier"))
    model = openai_model(["Hi."])
    base = RunConfig(session_input_callback=lambda history, new: new)
    run(Agent("a", model=model), ADDRESS, HaymowSession(redacted), base, streamed)
    assert inputs(model) == [[user("[email]")]]
    assert [message.text for message in redacted.history()] == ["Earlier", ADDRESS, "Hi."]


@pytest.mark.slow
@both_ways
def test_a_run_resumed_after_approval_is_redacted_and_stored_once(redacted, streamed):
    model = openai_model([[Call("c1")], "Done."])
    agent = Agent("a", model=model, tools=[function_tool(look_up, needs_approval=True)])
    paused = run(agent, f"Is it {ADDRESS}?", HaymowSession(redacted), streamed=streamed)
    state = asyncio.run(RunState.from_json(agent, paused.to_state().to_json()))
    state.approve(state.get_interruptions()[0])
    run(agent, state, HaymowSession(redacted), streamed=streamed)
    assert inputs(model)[1][-1]["output"] == "Ada is at [email]"
    assert ADDRESS not in json.dumps(inputs(model))
    assert [m.role for m in redacted.history()] == ["user", "assistant", "tool", "assistant"]


def test_old_reasoning_loses_its_id_when_the_config_says_so(thread):
    session, model = HaymowSession(thread), openai_model(["Hi."])
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": []}
    asyncio.run(session.add_items([reasoning, {"role": "assistant", "content": "Hm."}]))
    run(Agent("a", model=model), "Hello", session, RunConfig(reasoning_item_id_policy="omit"))
    assert inputs(model)[0][0] == {"type": "reasoning", "summary": []}


@both_ways
@pytest.mark.parametrize("tracing_disabled", [False, True])
def test_a_run_goes_on_after_its_callback_has_run_an_agent(
    threads, thread, streamed, tracing_disabled
):
    async def note(context):
        await arun(Agent("c", model=openai_model(["Noted."])), "Note.", other, base, streamed)

    other, base = HaymowSession(threads.create()), RunConfig(tracing_disabled=tracing_disabled)
    second = handoff(Agent("second", model=openai_model(["Done."])), on_handoff=note)
    agent = Agent("a", model=ScriptedModel([calling("transfer_to_second")]), handoffs=[second])
    run(agent, "Go.", HaymowSession(thread), base, streamed)
    assert [message.text for message in thread.history()] == ["Go.", "", "", "Done."]
    assert len(asyncio.run(other.get_items())) == 2


@pytest.mark.parametrize("own", [{}, {"cache_control_injection_points": []}])
def test_claude_under_litellm_gets_a_cache_breakpoint_unless_one_is_set(thread, own):
    class LitellmModel(ScriptedModel):
        model = "anthropic/claude-haiku-4-5"

    model = LitellmModel([[assistant_message("Hi.")]])
    agent = Agent("a", model=model, model_settings=ModelSettings(extra_args=own))
    run(agent, "Hello", HaymowSession(thread))
    at_the_end = {"cache_control_injection_points": [{"location": "message", "index": -1}]}
    assert model.calls[0].model_settings.extra_args == (own or at_the_end)
    assert model.calls[0].model_settings.include_usage


THINKING = Reasoning(text="Hm.", extra={"anthropic": {"signature": "sig"}})
TOOLS = Tools(tools=[haymow.Tool(name="look_up")])
CALL, ANSWER = ToolCall(id="c1", name="look_up"), Text(text="Looking.", extra={"other": {"a": 1}})
POPS = {
    "before what is no item": (
        [
            Message.user("Go."),
            Message.assistant(ANSWER),
            *map(Message.assistant, [TOOLS, THINKING]),
        ],
        [Message.user("Go."), *map(Message.assistant, [TOOLS, THINKING])],
    ),
    "a call after thinking": (
        [Message.assistant(THINKING, ANSWER, CALL, labels=["x"], extra={"other": {}})],
        [Message.assistant(THINKING, ANSWER, labels=["x"], extra={"other": {}}, final=False)],
    ),
    "a text among what is no item": (
        [Message.assistant(THINKING, ANSWER, TOOLS)],
        [Message.assistant(THINKING, TOOLS, final=True)],
    ),
    "one of two results": (
        [Message.tool(*(ToolResult(call_id=id, is_error=True, name="f") for id in "ab"))],
        [Message.tool(ToolResult(call_id="a", is_error=True, name="f"))],
    ),
    "an item of several parts": ([Message.user("a", "b")], []),
}


@pytest.mark.filterwarnings("ignore::haymow.formats.FormatWarning")
@pytest.mark.parametrize(("before", "after"), POPS.values(), ids=POPS)
def test_a_pop_removes_one_item_in_one_write_and_nothing_else(thread, before, after):
    session, revision = HaymowSession(thread), thread.extend(before)
    items = asyncio.run(session.get_items(-1))
    assert asyncio.run(session.pop_item()) == items[-1]
    assert (thread.history(), thread.revision) == (after, revision + 1)


@pytest.mark.filterwarnings("ignore::haymow.formats.FormatWarning")
def test_a_pop_that_finds_no_item_writes_nothing(thread):
    revision = thread.push(Message.assistant(THINKING))
    assert asyncio.run(HaymowSession(thread).pop_item()) is None
    assert thread.revision == revision


def test_a_pop_keeps_what_another_writer_adds_meanwhile(thread, monkeypatch):
    thread.push(Message.assistant("Looking.", CALL))

    def replace_after_a_rival(*args, **options):
        monkeypatch.undo()
        thread.extend([Message.user("One"), Message.user("Two")])
        return thread.replace(*args, **options)

    monkeypatch.setattr(thread, "replace", replace_after_a_rival)
    assert asyncio.run(HaymowSession(thread).pop_item()) == user("Two")
    assert [len(message.content) for message in thread.history()] == [2, 1]


class OnModelCall(RunHooks):
    def __init__(self, action):
        self.action = action

    async def on_llm_start(self, context, agent, system_prompt, input_items):
        self.action(input_items)


class OnReply(RunHooks):
    def __init__(self, action):
        self.action = action

    async def on_llm_end(self, context, agent, response):
        self.action()


@both_ways
def test_a_run_whose_hook_raises_leaves_what_the_sdks_own_session_has(thread, streamed):
    def refuse(_):
        raise PermissionError

    async def retried(session):
        agent = Agent("a", model=openai_model(["Hi."]))
        with pytest.raises(PermissionError):
            await arun(agent, "Hello", session, streamed=streamed, hooks=OnModelCall(refuse))
        left = await session.get_items()
        await arun(agent, "Hello", session, streamed=streamed)
        return left, inputs(agent.model), len(await session.get_items())

    assert asyncio.run(retried(HaymowSession(thread))) == asyncio.run(retried(SQLiteSession("t")))


def test_a_streamed_runs_first_request_is_the_threads_own_view(thread):
    model = openai_model(["Hi."])
    hooks = OnModelCall(lambda _: thread.push(Message.user("Meanwhile")))
    run(Agent("a", model=model), "Hello", HaymowSession(thread), streamed=True, hooks=hooks)
    assert inputs(model) == [[user("Meanwhile"), user("Hello")]]


@both_ways
def test_a_run_whose_thread_is_deleted_in_its_last_call_raises(threads, thread, streamed):
    agent, hooks = (
        Agent("a", model=openai_model(["Hi."])),
        OnModelCall(lambda _: threads.delete("t")),
    )
    with pytest.raises(haymow.ThreadNotFoundError):
        run(agent, "Hello", HaymowSession(thread), streamed=streamed, hooks=hooks)
    assert list(threads.list()) == []


def test_the_session_serves_a_thread_that_is_begun_again_after_a_run(threads, thread):
    async def main():
        session = HaymowSession(thread)
        await arun(Agent("a", model=openai_model(["Hi."])), "Hello", session)
        threads.delete("t")
        threads.open("t", create=True)
        await session.add_items([user("Afresh")])

    asyncio.run(main())
    assert [message.text for message in thread.history()] == ["Afresh"]


@both_ways
def test_a_retry_in_the_trace_of_a_run_that_failed_is_no_sub_agent(thread, streamed):
    async def main():
        session = HaymowSession(thread)
        with trace("both", disabled=True):
            with pytest.raises(ConnectionError):
                await arun(Agent("a", model=ScriptedModel([ConnectionError()])), "One", session)
            await arun(Agent("a", model=openai_model(["b"])), "Two", session, streamed=streamed)

    asyncio.run(main())
    assert [message.text for message in thread.history()] == ["One", "Two", "b"]


def test_bytes_in_an_item_are_refused_with_their_cause(thread):
    item = user([{"type": "input_file", "file_data": b"%PDF-1"}])
    with pytest.raises(haymow.MessageError, match="bytes is not JSON"):
        run(Agent("a", model=openai_model([])), [item], HaymowSession(thread))
    assert thread.history() == []


@both_ways
def test_a_call_that_an_old_thread_holds_twice_is_sent_once(thread, streamed):
    call = {"type": "function_call", "call_id": "c1", "name": "look_up", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "c1", "output": "found"}
    session, model = HaymowSession(thread), openai_model(["Hi."])
    asyncio.run(session.add_items([call, result] * 2))
    run(Agent("a", model=model), "Hello", session, streamed=streamed)
    assert inputs(model) == [[call, result, user("Hello")]]


def is_free(thread, wait=0):
    with suppress(haymow.BusyError), thread.lock(wait=wait):
        return True
    return False


@both_ways
def test_a_run_that_awaits_approval_frees_the_lock_and_takes_it_again(thread, streamed):
    async def main():
        session, model = HaymowSession(thread), openai_model([[Call("c1")], "Done."])
        agent = Agent("a", model=model, tools=[function_tool(look_up, needs_approval=True)])
        hooks = OnModelCall(lambda _: free.append(contextvars.Context().run(is_free, thread)))
        state = (await arun(agent, "Go.", session, streamed=streamed, hooks=hooks)).to_state()
        free.append(contextvars.Context().run(is_free, thread, SOON))
        state.approve(state.get_interruptions()[0])
        await arun(agent, state, session, streamed=streamed, hooks=hooks)

    free = []
    asyncio.run(main())
    assert [*free, is_free(thread)] == [False, True, False, True]


@both_ways
def test_calls_can_be_approved_one_at_a_time(thread, streamed):
    async def main():
        model = openai_model([[Call("c1"), Call("c2")], "Done."])
        agent = Agent("a", model=model, tools=[function_tool(look_up, needs_approval=True)])
        result = await arun(agent, "Go.", HaymowSession(thread), streamed=streamed)
        while result.interruptions:
            assert contextvars.Context().run(is_free, thread)
            (state := result.to_state()).approve(result.interruptions[0])
            result = await arun(agent, state, HaymowSession(thread), streamed=streamed)
        return result.final_output

    assert asyncio.run(main()) == "Done."
    assert [it.call_id for message in thread.history() for it in message.results] == ["c1", "c2"]


@both_ways
@pytest.mark.parametrize("made_a_config", [False, True])
def test_a_run_without_the_sessions_config_is_refused_before_anything_is_sent(
    thread, streamed, made_a_config
):
    model, session = openai_model(["Hi."]), HaymowSession(thread)
    if made_a_config:
        session.run_config()

    async def main():
        if not streamed:
            await Runner.run(Agent("a", model=model), ADDRESS, session=session)
        result = Runner.run_streamed(Agent("a", model=model), ADDRESS, session=session)
        async for _ in result.stream_events():
            pass

    with pytest.raises(UserError, match=r"run_config=session\.run_config\(\)"):
        asyncio.run(main())
    assert (inputs(model), thread.history()) == ([], [])


def test_a_tool_that_reads_another_session_does_not_lock_it(threads, thread):
    async def read():
        await HaymowSession(other).get_items()
        free.append(contextvars.Context().run(is_free, other))

    free, other = [], threads.create()
    tools = [function_tool(as_look_up(read))]
    run(
        Agent("a", model=openai_model([[Call("c1")], "Done."]), tools=tools),
        "Go.",
        HaymowSession(thread),
    )
    assert free == [True]


@pytest.mark.parametrize(
    "field", ["call_model_input_filter", "session_input_callback", "model", "model_provider"]
)
def test_a_config_cannot_lose_what_filters_its_requests(thread, field):
    config = HaymowSession(thread).run_config()
    with pytest.raises(UserError, match=rf"RunConfig\({field}=\.\.\.\)"):
        setattr(config, field, None)
    with pytest.raises(UserError, match=field):
        dataclasses.replace(config, **{field: None})
    assert dataclasses.replace(config, workflow_name="w").workflow_name == "w"


def pausing(thread, *, guarded=False):
    """An agent whose tool, once approved, is asked for the address that the model cannot see."""

    @output_guardrail
    def allow(context, agent, output):
        return GuardrailFunctionOutput(None, tripwire_triggered=False)

    thread.push(Message.user(ADDRESS))
    model = openai_model([[Call("c1", thread.messages()[0].text)], "Done."])
    tools = [function_tool(look_up, needs_approval=True)]
    return Agent("a", model=model, tools=tools, output_guardrails=[allow] * guarded)


@both_ways
@pytest.mark.parametrize("guarded", [False, True])
def test_an_approved_tool_gets_real_values(hiding, streamed, guarded):
    agent = pausing(thread := hiding.create(), guarded=guarded)
    state = run(agent, "Go.", HaymowSession(thread), streamed=streamed).to_state()
    state.approve(state.get_interruptions()[0])
    run(agent, state, HaymowSession(thread), streamed=streamed)
    _, _, _, result, answer = thread.history()
    assert (result.results[0].text, answer.text) == (f"{ADDRESS} is at {ADDRESS}", "Done.")
    assert ADDRESS not in json.dumps(inputs(agent.model))


@both_ways
@pytest.mark.parametrize("guarded", [False, True])
def test_the_config_that_began_a_run_can_resume_it(hiding, streamed, guarded):
    async def main():
        memory = {"session": session, "run_config": session.run_config()}
        state = (await Runner.run(agent, "Go.", **memory)).to_state()
        state.approve(state.get_interruptions()[0])
        await finish(agent, state, streamed, **memory)

    agent = pausing(thread := hiding.create(), guarded=guarded)
    session = HaymowSession(thread)
    asyncio.run(main())
    assert thread.history()[-1].text == "Done."
    assert ADDRESS not in json.dumps(inputs(agent.model))


def test_a_resumed_run_that_was_refused_goes_on_once_it_has_the_config(hiding):
    async def main():
        state = (await arun(agent, "Go.", session)).to_state()
        state.approve(state.get_interruptions()[0])
        with pytest.raises(UserError, match="run_config"):
            await Runner.run(agent, state, session=session)
        await arun(agent, state, session)

    agent = pausing(thread := hiding.create())
    session = HaymowSession(thread)
    asyncio.run(main())
    assert [m.role for m in thread.history()[2:]] == ["assistant", "tool", "assistant"]


async def finish(agent, input, streamed, **memory):
    if not streamed:
        await Runner.run(agent, input, **memory)
        return
    async for _ in Runner.run_streamed(agent, input, **memory).stream_events():
        pass


@both_ways
@pytest.mark.parametrize("turn_spans", [False, True])
def test_a_run_that_was_paused_between_turns_goes_on_only_with_the_config(
    hiding, streamed, turn_spans
):
    async def main():
        config = session.run_config(base)
        result = Runner.run_streamed(agent, "Go.", session=session, run_config=config)
        async for event in result.stream_events():
            if event.type == "raw_response_event":
                result.cancel("after_turn")
        saved = result.to_state().to_json()
        state = await RunState.from_json(agent, saved)
        with pytest.raises(UnfilteredRunError, match=r"run_config=session\.run_config\(\)"):
            await finish(agent, state, streamed, session=session, run_config=base)
        assert len(agent.model.calls) == 1
        await arun(agent, await RunState.from_json(agent, saved), session, base, streamed, hooks)

    session, free = HaymowSession(thread := hiding.create()), []
    base = RunConfig(tracing={"include_task_and_turn_spans": turn_spans})
    hooks = OnReply(lambda: free.append(contextvars.Context().run(is_free, thread)))
    agent = Agent("a", model=openai_model([[Call("c1")], "Done."]), tools=[function_tool(look_up)])
    asyncio.run(main())
    assert [m.role for m in thread.history()] == ["user", "assistant", "tool", "assistant"]
    assert ADDRESS not in json.dumps(inputs(agent.model))
    assert free == [False]


@both_ways
@pytest.mark.parametrize("guarded", [False, True])
def test_an_approved_tool_runs_only_under_the_lock(thread, streamed, guarded):
    async def look():
        seen.append((contextvars.Context().run(is_free, thread), thread.history()[-1].calls[0].id))

    async def main():
        state = (await arun(agent, "Go.", session, streamed=True)).to_state()
        state.approve(state.get_interruptions()[0], always_approve=True)
        rival = Run(thread)
        await rival.abegin()
        with pytest.raises(haymow.BusyError, match="no approved tool was run"):
            await arun(agent, state, HaymowSession(thread, wait=0), streamed=streamed)
        await rival.aend()
        await arun(agent, state, session, streamed=streamed)

    seen, session, agent = [], HaymowSession(thread), pausing(thread, guarded=guarded)
    agent.model = openai_model([[Call("c1")], [Call("c2")], "Done."])
    agent.tools = [function_tool(as_look_up(look), needs_approval=True)]
    asyncio.run(main())
    assert seen == [(False, "c1"), (False, "c2")]
    assert [m.role for m in thread.history()[2:]] == [*["assistant", "tool"] * 2, "assistant"]
    assert is_free(thread)


@both_ways
def test_a_run_with_the_config_and_no_session_is_refused(thread, streamed):
    async def main():
        await arun(agent, "One", session)
        with pytest.raises(UserError, match="session=session"):
            await finish(agent, "Two", streamed, run_config=session.run_config())

    agent, session = Agent("a", model=openai_model(["a", "b"])), HaymowSession(thread)
    asyncio.run(main())
    assert (len(agent.model.calls), is_free(thread)) == (1, True)


@both_ways
@pytest.mark.parametrize("tracing_disabled", [False, True])
@pytest.mark.parametrize("with_session", [False, True])
def test_an_agent_that_a_tool_or_a_guardrail_runs_stores_nothing(
    thread, streamed, tracing_disabled, with_session
):
    async def delegate():
        inner = Agent(
            "b", model=openai_model([[Call("s1")], "Sub"]), tools=[function_tool(look_up)]
        )
        memory = {"session": session} if with_session else {}
        await finish(inner, "Task", streamed, run_config=session.run_config(base), **memory)

    @output_guardrail
    async def judge(context, agent, output):
        await delegate()
        return GuardrailFunctionOutput(None, tripwire_triggered=False)

    session, base = HaymowSession(thread, wait=0), RunConfig(tracing_disabled=tracing_disabled)
    model, tools = openai_model([[Call("c1")], "Done."]), [function_tool(as_look_up(delegate))]
    run(Agent("a", model=model, tools=tools, output_guardrails=[judge]), "Go.", session, base)
    assert [message.text for message in thread.history()] == ["Go.", "", "", "Done."]
    assert thread.history()[2].results[0].text == "found"


@both_ways
@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize("same_session", [False, True])
def test_a_run_that_is_resumed_without_the_config_is_refused(
    hiding, streamed, guarded, same_session
):
    async def main():
        state = (await arun(agent, "Go.", session, streamed=streamed)).to_state()
        state.approve(state.get_interruptions()[0])
        again = session if same_session else HaymowSession(thread)
        _made_and_not_passed = again.run_config()
        await finish(agent, state, streamed, session=again)

    agent = pausing(thread := hiding.create(), guarded=guarded)
    session = HaymowSession(thread)
    with pytest.raises(UserError, match=r"run_config=session\.run_config\(\)"):
        asyncio.run(main())
    assert len(agent.model.calls) == 1


@both_ways
def test_a_model_that_is_named_keeps_its_default_settings(thread, streamed):
    class Named(ModelProvider):
        def get_model(self, name):
            models.append(openai_model(["Hi."]))
            models[-1].model = name
            return models[-1]

    models = []
    for session in SQLiteSession("t"), HaymowSession(thread):
        run(
            Agent("a", model="gpt-5"), "Hello", session, RunConfig(model_provider=Named()), streamed
        )
    theirs, ours = (model.calls[0].model_settings for model in models)
    assert (ours, ours.verbosity) == (theirs, "low")


@both_ways
def test_a_task_that_follows_a_failure_in_a_tool_is_no_sub_agent(thread, streamed):
    async def fail():
        raise ConnectionError

    async def main():
        tools = [function_tool(as_look_up(fail), failure_error_function=None)]
        with pytest.raises(UserError):
            await arun(Agent("a", model=openai_model([[Call("c1")]]), tools=tools), "One", session)
        agent = Agent("a", model=openai_model(["b"]))
        await asyncio.create_task(arun(agent, "Two", session, streamed=streamed))

    session = HaymowSession(thread, wait=SOON)
    with pytest.warns(haymow.formats.FormatWarning):
        asyncio.run(main())
    assert [message.text for message in thread.history()] == ["One", "", "Two", "b"]
