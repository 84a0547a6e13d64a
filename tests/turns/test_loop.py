import asyncio
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from pydantic_ai import UnexpectedModelBehavior
from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

import haymow
from haymow import Message, MessageError, PushError, ToolCall, ToolResult
from haymow.formats import FormatWarning
from haymow.turns import Agent, MaxRoundsError, TurnTimeoutError
from support import guests
from support.built import built
from support.scripted import Scripted, at, call, results, texts


def add(a: int, b: int) -> int:
    return a + b


def test_a_turn_runs_tools_until_the_model_answers(thread):
    model = Scripted(call("add", a=1, b=2), "It is 3.")
    agent = Agent(model, instructions="Be brief.", tools=[add])
    turn = asyncio.run(agent.run(thread, "1 + 2?", principal="ada"))
    assert (turn.response.text, turn.response.final) == ("It is 3.", True)
    assert model.saw() == ["Be brief.", "1 + 2?", "add", "3"]
    history = thread.history()
    assert [message.role for message in history] == ["user", "assistant", "tool", "assistant"]
    assert history[0] == Message.user("1 + 2?", principal="ada")
    assert (history[-1], history) == (turn.response, turn.messages)


def test_a_model_can_be_given_by_name(thread):
    assert Agent("test", tools=[add]).run_sync(thread, "Go").response.text == '{"add":"0"}'


@pytest.mark.parametrize(
    "input", [Message.user("Hi"), {"role": "user", "content": "Hi"}, [Message.user("Hi")]]
)
def test_an_input_can_be_a_message_or_several(thread, input):
    Agent(Scripted("Hello")).run_sync(thread, input, principal="ada")
    assert thread.history()[0] == Message.user("Hi", principal="ada")


@pytest.mark.slow
def test_every_model_call_gets_the_components_view(threads):
    def owner() -> str:
        return "bo@example.com"

    thread = threads.create(component=haymow.load(built("examples/redact"), inner="window"))
    model = Scripted(call("owner"), "Sent.")
    Agent(model, tools=[owner]).run_sync(thread, "I am ada@example.com")
    assert model.saw() == ["I am [email]", "owner", "[email]"]
    assert results(thread) == [("bo@example.com", False)]


def test_a_refused_input_reaches_no_model(threads):
    thread, model = threads.create(component=haymow.load(guests.moody())), Scripted()
    with pytest.raises(PushError):
        Agent(model).run_sync(thread, "!no")
    assert (thread.history(), model.requests) == ([], [])


def test_calls_are_stored_before_any_runs_and_each_result_as_it_comes(thread):
    def count() -> int:
        return len(thread.history())

    Agent(Scripted([call("count"), call("count")], "Done"), tools=[count]).run_sync(thread, "Go")
    assert results(thread) == [("2", False), ("3", False)]


def test_max_rounds_stops_a_turn_that_can_then_be_resumed(thread):
    model = Scripted(*(call("add", a=n, b=0) for n in range(3)), "Done")
    agent = Agent(model, tools=[add], max_rounds=2)
    with pytest.raises(MaxRoundsError, match=r"'chat' reached max_rounds=2.*without an input"):
        agent.run_sync(thread, "Go")
    assert len(model.requests) == len(results(thread)) == 2
    assert agent.run_sync(thread).response.text == "Done"


@pytest.mark.parametrize("stuck_in", ["model", "sync_tool", "async_tool", "stubborn_tool"])
def test_a_timeout_ends_a_turn_wherever_it_is_stuck(thread, stuck_in):
    release = threading.Event()

    def sync_tool() -> None:
        release.wait()

    async def async_tool() -> None:
        await asyncio.Event().wait()

    async def stubborn_tool() -> None:
        with suppress(asyncio.CancelledError):
            await async_tool()

    thread.push(Message.user("Go"))
    model = Scripted(async_tool if stuck_in == "model" else call(stuck_in), "Too late")
    agent = Agent(model, tools=[sync_tool, async_tool, stubborn_tool], timeout=0.4)
    try:
        with pytest.raises(TurnTimeoutError, match=r"longer than timeout=0\.4 seconds"):
            agent.run_sync(thread)
    finally:
        release.set()
    assert "Too late" in model.replies
    assert Agent(Scripted("Done")).run_sync(thread).response.text == "Done"


def test_the_models_own_timeout_is_not_taken_for_the_turns(thread):
    with pytest.raises(TimeoutError, match="socket") as caught:
        Agent(Scripted(TimeoutError("socket"))).run_sync(thread, "Go")
    assert not isinstance(caught.value, TurnTimeoutError)


@pytest.mark.parametrize("kind", [MaxRoundsError, TurnTimeoutError])
def test_errors_can_be_pickled(kind):
    copy = pickle.loads(pickle.dumps(kind("Why")))
    assert (type(copy), str(copy), isinstance(copy, haymow.HaymowError)) == (kind, "Why", True)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("input", [None, "Still there?"])
def test_after_a_process_dies_no_call_runs_twice_and_each_has_a_result(tmp_path, input):
    def pay(to: str) -> str:
        with (tmp_path / "paid").open("a") as file:
            file.write(to)
        return "paid" if to == "a" else os._exit(9)

    def run(model, input):
        with haymow.Threads(tmp_path / "agent.db") as threads:
            thread = threads.open("chat", create=True)
            Agent(model, tools=[pay]).run_sync(thread, input)
            return results(thread)

    haymow.load("in-memory")  # Compiled once, for both processes.
    calls = Scripted([call("pay", to=to) for to in "abc"])
    child = multiprocessing.get_context("fork").Process(target=run, args=[calls, "Pay"])
    child.start()
    child.join(60)
    assert child.exitcode == 9
    stored = run(model := Scripted("One went through."), input)
    assert (tmp_path / "paid").read_text() == "ab"
    assert [is_error for _, is_error in stored] == [False, True, True]
    assert "may or may not have run" in stored[1][0]
    assert model.saw()[4:] == [text for text, _ in stored] + ([input] if input else [])


def test_a_cancelled_turn_stays_cancelled_and_can_be_resumed(thread):
    async def main():
        started = asyncio.Event()

        async def wait() -> None:
            started.set()
            await asyncio.Event().wait()

        agent = Agent(Scripted(call("wait"), "Done"), tools=[wait])
        task = asyncio.create_task(agent.run(thread, "Go"))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return await agent.run(thread)

    assert asyncio.run(main()).response.text == "Done"
    assert [is_error for _, is_error in results(thread)] == [True]


def test_open_calls_are_found_behind_later_messages_and_their_results_moved_up(thread):
    calls = [Message.assistant(ToolCall(id=f"c{n}", name="add")) for n in range(12)]
    answered = Message.tool(ToolResult(call_id="c3", content="3"))
    thread.extend([Message.user("Go"), *calls, answered, *[Message.user("Well?")] * 20])
    with pytest.warns(FormatWarning, match="moved a result"):
        Agent(model := Scripted("Sorry")).run_sync(thread)
    assert [is_error for _, is_error in results(thread)] == [False] + [True] * 11
    assert [part.part_kind for part in model.requests[0][13:25]] == ["tool-return"] * 12


def test_calls_that_share_an_id_are_told_apart(thread):
    twins = [ToolCallPart("add", {"a": n, "b": 0}, tool_call_id="same") for n in (1, 2)]
    Agent(Scripted(twins, "Done"), tools=[add]).run_sync(thread, "Go")
    _, calls, first, second, _ = thread.history()
    ids = [part.id for part in calls.content]
    assert ids == [first.content[0].call_id, second.content[0].call_id]
    assert len(set(ids)) == 2


@pytest.mark.parametrize(("reply", "text"), [("Hello", "Hello"), ([], "")])
def test_resuming_a_finished_turn_gives_its_answer_again_for_free(thread, reply, text):
    agent = Agent(Scripted(reply))
    first, again = agent.run_sync(thread, "Hi"), agent.run_sync(thread)
    assert (again.response, again.measurements) == (first.response, {})
    assert texts(thread.history()) == ["Hi", text]


@pytest.mark.parametrize("asynchronous", [False, True])
def test_on_chunk_gets_the_text_as_it_comes(thread, asynchronous):
    chunks = []

    async def stream(messages, info):
        if len(messages) == 1:
            yield {0: DeltaToolCall("add", '{"a": 1,')}
            yield {0: DeltaToolCall(json_args=' "b": 2}')}
            return
        for word in ("It ", "is ", "3."):
            assert len(chunks) == ("It ", "is ", "3.").index(word)
            yield word

    async def append(text):
        chunks.append(text)

    agent = Agent(FunctionModel(stream_function=stream), tools=[add])
    turn = agent.run_sync(thread, "Go", on_chunk=append if asynchronous else chunks.append)
    assert (chunks, turn.response.text) == (["It ", "is ", "3."], "It is 3.")
    assert results(thread) == [("3", False)]
    assert turn.measurements["output_tokens"] > 0


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (ModelResponse([call("add", a=1, b=2)], state="incomplete"), "is incomplete"),
        (ModelResponse([ThinkingPart("Hm")], finish_reason="length"), "no answer.*length"),
        (ModelResponse([TextPart("")], finish_reason="content_filter"), "content_filter"),
    ],
)
def test_a_reply_that_never_came_to_an_answer_runs_no_tool_and_is_not_stored(thread, reply, cause):
    agent = Agent(Scripted(reply, ModelResponse([TextPart("It is")], finish_reason="length")))
    with pytest.raises(UnexpectedModelBehavior, match=cause):
        agent.run_sync(thread, "Go")
    assert texts(thread.history()) == ["Go"]
    assert agent.run_sync(thread).response.text == "It is"


def test_a_stream_that_breaks_off_is_measured_and_not_stored(thread, tracing):
    async def stream(messages, info):
        yield "It is"
        raise ConnectionError

    agent = Agent(FunctionModel(stream_function=stream), tracer_provider=tracing)
    with pytest.raises(ConnectionError):
        agent.run_sync(thread, "Go", on_chunk=lambda text: None)
    assert texts(thread.history()) == ["Go"]
    assert tracing.spans[0].attributes["gen_ai.usage.output_tokens"] > 0


@pytest.mark.parametrize("kind", ["turn", "generate"])
def test_an_answer_that_no_model_streamed_comes_as_one_chunk(thread, kind):
    async def cached(turn, call_next):
        turn.response = Message.assistant("From the cache.")

    chunks = []
    Agent(Scripted(), middleware=[at(kind, cached)]).run_sync(thread, "Go", on_chunk=chunks.append)
    assert chunks == ["From the cache."]


def test_one_agent_runs_many_turns_at_once(threads):
    everyone = asyncio.Barrier(5)

    async def meet(turn, call_next):
        turn.private["mine"] = turn.acting_for()
        await everyone.wait()
        await call_next(turn)

    async def main():
        agent = Agent(Scripted(*"xxxxx"), middleware=[meet])
        return await asyncio.gather(
            *(agent.run(threads.create(), name, principal=name) for name in "abcde")
        )

    for name, turn in zip("abcde", asyncio.run(main()), strict=True):
        assert (turn.private, texts(turn.messages)) == ({"mine": name}, [name, "x"])
        assert turn.measurements["input_tokens"] == 100


def test_turns_on_one_thread_wait_for_each_other(threads, thread):
    async def main():
        async def slow() -> str:
            started.set()
            await release.wait()
            return "ran"

        started, release = asyncio.Event(), asyncio.Event()
        agent = Agent(Scripted(call("slow"), "One", "Three", "Four"), tools=[slow])
        first = asyncio.create_task(agent.run(thread, "1"))
        await started.wait()
        waiting = [asyncio.create_task(agent.run(threads.open("chat"), n)) for n in "234"]
        await asyncio.sleep(0.02)
        waiting.pop(0).cancel()
        release.set()
        await asyncio.gather(first, *waiting)

    asyncio.run(main())
    assert texts(thread.history()) == ["1", "", "", "One", "3", "Three", "4", "Four"]
    assert results(thread) == [("ran", False)]


def test_turns_from_several_event_loops_wait_too(thread):
    def run(input):
        Agent(Scripted(call("add", a=1, b=2), input), tools=[add]).run_sync(thread, input)

    with ThreadPoolExecutor() as pool:
        list(pool.map(run, "abc"))
    said = texts(thread.history())
    assert said == [text for input in said[::4] for text in (input, "", "", input)]
    assert results(thread) == [("3", False)] * 3


def test_a_turn_inside_a_turn_on_the_same_thread_fails_and_does_not_hang(thread):
    def delegate() -> None:
        Agent(Scripted("Inner")).run_sync(thread, "Help")

    Agent(Scripted(call("delegate"), "Done"), tools=[delegate], timeout=30).run_sync(thread, "Go")
    ((text, _),) = results(thread)
    assert "on a thread of its own" in text


async def sync_inside_a_loop(agent, thread):
    agent.run_sync(thread, "Hi")


@pytest.mark.parametrize(
    ("run", "error", "cause"),
    [
        (lambda agent, thread: agent.run_sync(thread), MessageError, "nothing to resume"),
        (lambda agent, thread: agent.run_sync(thread, 7), MessageError, "An input is a string"),
        (lambda agent, thread: agent.run_sync("chat", "Hi"), TypeError, "runs on a Thread"),
        (lambda agent, thread: agent.run_sync(thread, principal="a"), ValueError, "there is none"),
        (lambda *given: asyncio.run(sync_inside_a_loop(*given)), RuntimeError, "Await run"),
    ],
)
def test_a_wrong_call_stores_nothing(thread, run, error, cause):
    with pytest.raises(error, match=cause):
        run(Agent(Scripted()), thread)
    assert thread.history() == []


@pytest.mark.parametrize(
    "option",
    [{"max_rounds": 0}, {"timeout": 0}, {"timeout": "1"}, {"instructions": print}, {"tools": add}],
)
def test_a_wrong_option_is_named(option):
    with pytest.raises((TypeError, ValueError), match=f"{next(iter(option))} must be"):
        Agent(Scripted(), **option)


@pytest.mark.slow
def test_without_the_extra_the_import_names_it():
    program = "import sys; sys.modules['pydantic_ai'] = None; import haymow.turns"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install 'haymow[agent]'" in done.stderr.splitlines()[-1]
