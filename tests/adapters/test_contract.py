"""What every adapter promises, with each framework's real agent."""

import asyncio
import json
import threading

import pytest

import haymow
from haymow import Message, Threads, ToolCall, ToolResult
from support import guests
from support.frameworks import ADDRESS, FRAMEWORKS, Call, as_look_up, assert_paired

exact = pytest.mark.filterwarnings("error::haymow.formats.FormatWarning")
allows_repairs = pytest.mark.filterwarnings("ignore::haymow.formats.FormatWarning")

TURNS = [
    ("Find Ada.", [[Call("c1"), Call("c2", "Bob")], [Call("c3")], "Shall I write?"]),
    ("yes", ["Sure?"]),
    ("yes", [[Call("c4")], "Sure?"]),
    ("yes", ["Done."]),
]


@pytest.fixture(params=FRAMEWORKS)
def make(request):
    return FRAMEWORKS[request.param]


@pytest.fixture
def framework(make):
    return make()


def turn(framework, *args, **options):
    return asyncio.run(framework.turn(*args, **options))


def parts(messages, kind):
    return [part for message in messages for part in message.content if isinstance(part, kind)]


@exact
def test_with_in_memory_the_model_gets_the_requests_of_the_frameworks_own_memory(make, tmp_path):
    ours, theirs = make(), make()
    for prompt, script in TURNS:
        with Threads(tmp_path / "agent.db") as threads:  # A restart before every turn.
            assert turn(ours, threads, prompt, script) == turn(theirs, None, prompt, script)


def test_every_message_is_stored_exactly_once(framework, threads):
    for prompt, script in TURNS:
        turn(framework, threads, prompt, script)
    history = threads.open("t").history()
    said = ["Find Ada.", "Shall I write?", "yes", "Sure?", "yes", "Sure?", "yes", "Done."]
    assert [message.text for message in history if message.text] == said
    assert [call.id for call in parts(history, ToolCall)] == ["c1", "c2", "c3", "c4"]
    assert [result.call_id for result in parts(history, ToolResult)] == ["c1", "c2", "c3", "c4"]


@exact
@pytest.mark.slow
def test_with_the_redacting_example_no_address_reaches_the_model(framework, redact, tmp_path):
    for id in "c1", "c2":
        with Threads(tmp_path / "agent.db", component=redact) as threads:
            script = [[Call(id, ADDRESS)], f"Wrote to {ADDRESS}."]
            requests = turn(framework, threads, f"Write to {ADDRESS}.", script)
            history = threads.open("t").history()
        assert ADDRESS not in json.dumps(requests)
    # Two prompts, two calls, two results that have it twice, and one answer.
    assert json.dumps(requests[-1]).count("[email]") == 9
    assert history[-1].text == f"Wrote to {ADDRESS}."


def test_extra_repeats_no_content(framework, threads):
    turn(framework, threads, ADDRESS, [[Call("c1", ADDRESS)], ADDRESS])
    history = threads.open("t").history()
    holders = [*history, *parts(history, object), *parts(parts(history, ToolResult), object)]
    extras = json.dumps([holder.extra for holder in holders])
    assert ADDRESS not in extras
    assert "Be brief." not in extras


@exact
def test_a_window_bounds_every_request_of_a_long_run(framework):
    window = haymow.load("window", env={"MAX_MESSAGES": "3"})
    with Threads(":memory:", component=window) as threads:
        turn(framework, threads, "Hello", ["Hi."])
        requests = turn(framework, threads, "Go.", [*([Call(f"c{n}")] for n in range(4)), "Done."])
    assert [framework.outline(request) for request in requests[1:]] == [
        ["user", f"call c{n}", f"result c{n}"] for n in range(4)
    ]


def test_what_another_writer_adds_during_a_run_reaches_its_next_request(framework, threads, thread):
    async def interject():
        thread.replace([Message.user("A summary."), *thread.history()[1:]])

    requests = turn(framework, threads, "Go.", [[Call("c1")], "Done."], as_look_up(interject))
    assert "A summary." in json.dumps(requests[1])
    assert "Go." not in json.dumps(requests[1])
    assert len(thread.history()) == 4


@allows_repairs
def test_a_call_that_died_without_a_result_gets_an_error_result(framework, threads, thread):
    calls = [ToolCall(id=id, name="look_up") for id in ("c1", "c2")]
    answered = Message.tool(ToolResult(call_id="c1", content="found"))
    thread.extend([Message.user("Go."), Message.assistant(*calls), answered])
    [request] = turn(framework, threads, "Well?", ["Sorry."])
    expected = ["user", "call c1", "call c2", "result c1", "result c2", "user"]
    assert framework.outline(request) == expected
    assert "no result" in json.dumps(request)
    assert [message.text for message in thread.history()[3:]] == ["Well?", "Sorry."]


@allows_repairs
def test_what_is_on_disk_while_a_tool_runs_is_enough_to_go_on(make, threads, thread):
    on_disk = []

    async def snapshot():
        on_disk.extend(thread.history())

    turn(make(), threads, "Go.", [[Call("c1")], "Done."], as_look_up(snapshot))
    thread.replace(on_disk)
    framework = make()
    outline = framework.outline(turn(framework, threads, "Well?", ["Sorry."])[0])
    assert outline == ["user", "call c1", "result c1", "user"]


@allows_repairs
def test_a_cancelled_run_leaves_a_thread_that_the_next_turn_can_use(framework, threads):
    async def main():
        started = asyncio.Event()

        async def hang():
            started.set()
            await asyncio.Event().wait()

        run = asyncio.create_task(framework.turn(threads, "Go.", [[Call("c1")]], as_look_up(hang)))
        await started.wait()
        run.cancel()
        await asyncio.wait([run])
        return await framework.turn(threads, "Well?", ["Sorry."])

    assert_paired(framework.outline(asyncio.run(main())[0]))
    said = [message.text for message in threads.open("t").history() if message.text]
    assert said == ["Go.", "Well?", "Sorry."]


def test_the_store_is_never_used_on_the_event_loop(framework):
    callers, rows = set(), []

    def get(**_):
        callers.add(threading.current_thread())
        return rows

    def append_results(new_results, **_):
        callers.add(threading.current_thread())
        rows.extend(new_results)

    store = haymow.CallbackStore(create_thread=dict, get=get, append_results=append_results)
    with Threads(store) as threads:
        turn(framework, threads, *TURNS[0])
    assert [it.text for it in rows if it.role == "assistant"][-1] == "Shall I write?"
    assert threading.current_thread() not in callers


def test_a_refused_prompt_raises_and_reaches_neither_the_model_nor_the_thread(framework):
    with Threads(":memory:", component=haymow.load(guests.moody())) as threads:
        with pytest.raises(haymow.ContextError):
            turn(framework, threads, "!no", [])
        assert threads.open("t").history() == []


@allows_repairs
@pytest.mark.parametrize("writer", ["openai-agents", "langchain", "pydantic-ai", "autogen"])
def test_a_thread_that_one_framework_wrote_goes_on_in_another(framework, writer, threads):
    turn(FRAMEWORKS[writer](), threads, *TURNS[0])
    [request] = turn(framework, threads, "yes", ["Done."])
    assert framework.outline(request) == [
        *("user", "call c1", "call c2", "result c1", "result c2"),
        *("call c3", "result c3", "assistant", "user"),
    ]
    assert f"Bob is at {ADDRESS}" in json.dumps(request)
