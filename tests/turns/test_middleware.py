import asyncio
import threading
import warnings
from contextlib import suppress

import pytest

import haymow
from haymow import Message, ToolCall, ToolResult
from haymow.turns import Agent, Turn
from support.scripted import Scripted, at, call, results, texts


def ping() -> str:
    return "pong"


def test_middleware_wraps_every_operation_with_the_first_outermost(thread):
    log = []

    def logger(name):
        async def middleware(turn, call_next):
            log.append(f"{name}>{turn.step.kind}:{turn.step.name}")
            await call_next(turn)
            log.append(f"{name}<{turn.step.kind}")

        return middleware

    async def search(turn: Turn) -> str:
        assert turn.step.call.name == "search"
        return await turn.run("rank", ping)

    model = Scripted(call("search"), "Done")
    agent = Agent(model, name="bo", tools=[search], middleware=[logger("a"), logger("b")])
    agent.run_sync(thread, "Go")
    generate = ["a>generate:scripted", "b>generate:scripted", "b<generate", "a<generate"]
    assert log == [
        *("a>turn:bo", "b>turn:bo", *generate, "a>tool_call:search", "b>tool_call:search"),
        *("a>step:rank", "b>step:rank", "b<step", "a<step", "b<tool_call", "a<tool_call"),
        *(*generate, "b<turn", "a<turn"),
    ]
    assert results(thread) == [("pong", False)]


@pytest.mark.parametrize("kind", ["turn", "generate"])
def test_changed_messages_reach_each_model_call_once_and_never_the_history(thread, kind):
    async def hint(turn, call_next):
        turn.messages = [Message.user("Hint") if m.text == "Go" else m for m in turn.messages]
        turn.messages.insert(0, Message.system("Note"))
        await call_next(turn)

    model = Scripted(call("ping"), "Done")
    Agent(model, tools=[ping], middleware=[at(kind, hint)]).run_sync(thread, "Go")
    assert [model.saw(0), model.saw(1)] == [["Note", "Hint"], ["Note", "Hint", "ping", "pong"]]
    assert texts(thread.history()) == ["Go", "", "", "Done"]


@pytest.mark.parametrize("kind", ["turn", "generate"])
@pytest.mark.parametrize("calls_on", [True, False])
def test_the_history_holds_the_answer_that_middleware_gave(thread, kind, calls_on):
    async def censor(turn, call_next):
        assert turn.response is None
        if calls_on:
            await call_next(turn)
            assert turn.response.text == "Rude"
        turn.response = Message.assistant("Polite")

    model = Scripted("Rude")
    turn = Agent(model, middleware=[at(kind, censor)]).run_sync(thread, "Go")
    assert (turn.response.text, texts(thread.history())) == ("Polite", ["Go", "Polite"])
    assert len(model.requests) == calls_on


@pytest.mark.parametrize("calls_on", [True, False])
def test_resuming_a_finished_turn_stores_no_second_answer(thread, calls_on):
    async def sign(turn, call_next):
        if calls_on:
            await call_next(turn)
        text = turn.response.text if calls_on else str(len(turn.messages))
        turn.response = {"role": "assistant", "content": f"{text}, Bo"}

    agent = Agent(Scripted("Hello"), middleware=[at("turn", sign)])
    answer = agent.run_sync(thread, "Hi").response
    assert agent.run_sync(thread).response == answer
    assert thread.history()[1:] == [answer]


def test_an_answer_after_a_failure_leaves_no_call_open(thread):
    async def apologise(turn, call_next):
        if turn.step.name == "stop":
            raise PermissionError
        try:
            await call_next(turn)
        except PermissionError:
            turn.response = Message.assistant("Sorry")

    model = Scripted([call("ping"), call("stop")])
    Agent(model, tools=[ping], middleware=[apologise]).run_sync(thread, "Go")
    assert [is_error for _, is_error in results(thread)] == [False, True]
    assert thread.history()[-1].text == "Sorry"


def test_calls_that_middleware_makes_up_are_run(thread):
    async def route(turn, call_next):
        if turn.messages[-1].role == "user":
            turn.response = Message.assistant(ToolCall(name="ping"))
        else:
            await call_next(turn)

    Agent(Scripted("Done"), tools=[ping], middleware=[at("generate", route)]).run_sync(thread, "Go")
    assert results(thread) == [("pong", False)]


def test_an_exception_of_middleware_ends_the_turn_even_in_a_tool_call(thread):
    async def stop(turn, call_next):
        raise PermissionError

    agent = Agent(Scripted(call("ping")), tools=[ping], middleware=[at("tool_call", stop)])
    with pytest.raises(PermissionError):
        agent.run_sync(thread, "Go")
    assert results(thread) == []


@pytest.mark.parametrize("kind", ["turn", "generate"])
def test_calling_on_again_repeats_neither_the_input_nor_a_tool(thread, kind):
    async def retry(turn, call_next):
        try:
            await call_next(turn)
        except ConnectionError:
            assert turn.step.kind == kind
            await call_next(turn)

    model = Scripted(call("ping"), ConnectionError(), "Done")
    Agent(model, tools=[ping], middleware=[at(kind, retry)]).run_sync(thread, "Go")
    assert texts(thread.history()) == ["Go", "", "", "Done"]


def test_a_failed_tool_can_be_tried_again(thread, tracing):
    attempts = iter([0, 2])

    def divide() -> float:
        return 1 / next(attempts)

    async def retry(turn, call_next):
        await call_next(turn)
        if turn.response.content[0].is_error:
            await call_next(turn)

    model, middleware = Scripted(call("divide"), "Done"), [at("tool_call", retry)]
    agent = Agent(model, tools=[divide], middleware=middleware, tracer_provider=tracing)
    agent.run_sync(thread, "Go")
    assert results(thread) == [("0.5", False)]
    assert all(span.status.is_ok for span in tracing.spans)


def test_operations_side_by_side_each_see_their_own_and_restore_the_outer(thread):
    both = asyncio.Barrier(2)

    async def name(turn):
        await both.wait()
        return turn.step.name

    async def outer(turn, call_next):
        step = turn.step
        assert await asyncio.gather(turn.run("a", name), turn.run("b", name)) == ["a", "b"]
        with suppress(ZeroDivisionError):
            await turn.run("fails", lambda: 1 / 0)
        assert turn.step is step
        await turn.run("recall", lambda: turn.messages.append(Message.user("Recalled")))
        await call_next(turn)

    model = Scripted("Done")
    turn = Agent(model, middleware=[at("generate", outer)]).run_sync(thread, "Go")
    assert (model.saw(), turn.step.kind) == (["Go", "Recalled"], "turn")


def test_middleware_can_answer_an_operation_of_your_own(thread):
    async def cached(turn, call_next):
        turn.response = Message.tool("Cached")

    async def search(turn: Turn) -> Message:
        return await turn.run("fetch", lambda: 1 / 0)

    model = Scripted(call("search"), "Done")
    Agent(model, tools=[search], middleware=[at("step", cached)]).run_sync(thread, "Go")
    assert results(thread) == [("Cached", False)]


def test_an_agent_inside_a_tool_has_a_turn_of_its_own(threads, thread):
    async def delegate(turn: Turn) -> str:
        async def peek(inner, call_next):
            assert (turn.step.name, inner.private) == ("delegate", {})
            await call_next(inner)

        turn.private["secret"] = 1
        inner = await Agent(Scripted("Inner"), middleware=[peek]).run(threads.create(), "Help")
        turn.measure_all(inner.measurements)
        return inner.response.text

    turn = Agent(Scripted(call("delegate"), "Done"), tools=[delegate]).run_sync(thread, "Go")
    assert (results(thread), turn.measurements["input_tokens"]) == ([("Inner", False)], 300)


def test_private_lasts_for_one_turn_and_is_never_stored(thread):
    async def note(turn, call_next):
        turn.private.setdefault("hush", []).append(turn.step.kind)
        await call_next(turn)

    agent = Agent(model := Scripted("One", "Two"), middleware=[note])
    for input in ("1", "2"):
        assert agent.run_sync(thread, input).private == {"hush": ["turn", "generate"]}
    assert "hush" not in repr([thread.history(), model.requests])


def test_labels_and_the_principal_outlast_the_window(threads):
    thread = threads.create(component=haymow.load("window", env={"MAX_MESSAGES": "2"}))
    model = Scripted("One", "Two", "Three")
    agent = Agent(model)
    agent.run_sync(thread, Message.user("Mail", labels=["outside", "mail"]))
    turn = agent.run_sync(thread, Message.user("More", labels=["outside"]), principal="ada")
    assert "Mail" not in model.saw()
    assert (turn.labels(), turn.acting_for()) == (["mail", "outside"], "ada")
    thread.clear()
    assert agent.run_sync(thread, "Afresh").labels() == []


@pytest.mark.parametrize(
    ("sender", "own", "expected"), [("ada", "bot", "ada"), (None, "bot", "bot"), (None, None, None)]
)
def test_a_turn_acts_for_the_latest_sender_and_never_an_earlier_one(thread, sender, own, expected):
    seen = set()

    async def watch(turn, call_next):
        seen.add(turn.acting_for())
        await call_next(turn)

    thread.push(Message.user("Earlier", principal="root"))
    model = Scripted([call("ping") for _ in range(10)], "Done")
    agent = Agent(model, principal=own, tools=[ping], middleware=[watch])
    turn = agent.run_sync(thread, "Go", principal=sender)
    thread.push(Message.user(ToolResult(content="Late"), principal="a tool"))
    assert seen == {turn.acting_for()} == {expected}


async def forgets(turn, call_next): ...


async def answers_with_text(turn, call_next):
    turn.response = "Hello"


async def answers_as_user(turn, call_next):
    turn.response = Message.user("Hello")


async def wraps_itself(turn, call_next):
    await turn.run("again", ping)


@pytest.mark.parametrize(
    ("middleware", "cause"),
    [
        (forgets, "ended with no response"),
        (answers_with_text, "must be a Message, not str"),
        (answers_as_user, "cannot have the role 'user'"),
        (wraps_itself, "check turn.step.kind"),
        (lambda turn, call_next: None, "must be an async function"),
    ],
)
def test_a_mistake_in_middleware_is_explained_and_stores_no_answer(thread, middleware, cause):
    with pytest.raises((TypeError, RuntimeError), match=cause):
        Agent(Scripted(), middleware=[middleware]).run_sync(thread, "Go")
    assert texts(thread.history()) == ["Go"]


def test_labels_and_the_sender_are_current_without_using_the_store_on_the_event_loop():
    callers, rows, seen = set(), [], []

    def get(**_):
        callers.add(threading.current_thread())
        return rows

    def write(turn: Turn):
        """Push as another writer would."""
        turn.thread.push(Message.user("Psst", labels=["outside"], principal="eve"))
        seen.append(("in the tool", turn.labels(), turn.acting_for()))

    async def watch(turn, call_next):
        seen.append(("before", turn.labels(), turn.acting_for()))
        await call_next(turn)
        seen.append(("after", turn.labels(), turn.acting_for()))

    store = haymow.CallbackStore(
        create_thread=dict,
        get=get,
        append_results=lambda new_results, **_: rows.extend(new_results),
    )
    agent = Agent(
        Scripted(call("write"), "Done."), tools=[write], middleware=[at("tool_call", watch)]
    )
    with haymow.Threads(store) as threads, warnings.catch_warnings(action="ignore"):
        thread = threads.open("t")
        callers.clear()
        agent.run_sync(thread, "Go.", principal="ada")
    later = ["outside"], "eve"
    assert seen == [("before", [], "ada"), ("in the tool", *later), ("after", *later)]
    assert threading.current_thread() not in callers
