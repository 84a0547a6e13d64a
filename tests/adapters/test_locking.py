"""One run at a time on a thread, in every adapter and in `turns`."""

import asyncio
import contextvars
import itertools
import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

import haymow
from haymow import AsyncThreads, BusyError, Threads
from haymow.threads import _locks
from support.frameworks import FRAMEWORKS, AutoGen, Call, Turns, as_look_up
from support.processes import processes, receive
from support.stores import DictStore, run_sql
from support.timing import SOON

ADAPTERS = {**FRAMEWORKS, "autogen streamed": lambda: AutoGen(streamed=True)}
AGENTS = {**ADAPTERS, "turns": Turns}
ONE_OF_EACH = ["openai-agents", "langchain", "pydantic-ai", "autogen", "turns"]
WITH_A_TOOL = [[Call("c1")], "Done."]


def only(names):
    return pytest.mark.parametrize("make", names, indirect=True)


@pytest.fixture(params=AGENTS)
def make(request):
    return AGENTS[request.param]


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "agent.db")


@pytest.fixture(scope="module")
def component():
    return haymow.load("in-memory")


@pytest.fixture
def threads(path, component):
    with Threads(path, component=component) as threads:
        yield threads


@pytest.fixture
def rival(path, component):
    """The same store, as another process has it."""
    with Threads(path, component=component) as threads:
        yield threads


def is_free(threads, wait=0):
    def attempt():
        with threads.open("t").lock(wait=wait):
            return True

    try:
        return contextvars.Context().run(attempt)
    except BusyError:
        return False


def said(threads):
    return [m.text or m.content[0].type for m in threads.open("t").history() if m.content]


class Gate:
    """A tool that runs until it is let go."""

    def __init__(self):
        self.entered, self.open = asyncio.Event(), asyncio.Event()
        self.tool = as_look_up(self._wait)

    async def _wait(self):
        self.entered.set()
        await self.open.wait()


async def overlap(agent, first, second):
    """Send a second message while the first one's tool runs. Return the second's request."""
    gate = Gate()
    one = asyncio.create_task(agent.turn(first, "Refund.", WITH_A_TOOL, gate.tool))
    await gate.entered.wait()
    two = asyncio.create_task(agent.turn(second, "Hello?", ["Hi."]))
    await asyncio.wait([two], timeout=0.3)
    assert not two.done()
    gate.open.set()
    await one
    [request] = await two
    return request


IN_ORDER = ["Refund.", "tool_call", "tool_result", "Done.", "Hello?", "Hi."]


def test_a_message_that_arrives_during_a_tool_waits_for_the_answer(make, threads, rival):
    agent = make()
    request = asyncio.run(overlap(agent, threads, rival))
    assert agent.outline(request) == ["user", "call c1", "result c1", "assistant", "user"]
    assert "found" in json.dumps(request)
    asyncio.run(agent.turn(threads, "Bye.", ["Bye!"]))
    assert said(threads) == [*IN_ORDER, "Bye.", "Bye!"]


@only(ONE_OF_EACH)
def test_runs_take_turns_on_a_store_that_has_no_locks(make, component):
    with Threads(DictStore(), component=component) as threads:
        asyncio.run(overlap(make(), threads, threads))
        assert said(threads) == IN_ORDER


def test_async_threads_serve_as_well(make, path, component, rival):
    async def main():
        async with AsyncThreads(path, component=component) as threads:
            await overlap(make(), threads, threads)

    asyncio.run(main())
    assert said(rival) == IN_ORDER
    assert is_free(rival)


@pytest.mark.parametrize(
    "script", [WITH_A_TOOL, [[Call("c1")]], []], ids=["answer", "late", "early"]
)
def test_the_lock_is_free_once_a_run_has_answered_or_failed(make, threads, rival, script):
    async def look():
        held.append(not is_free(rival))

    async def main():
        failure = None
        try:
            await make().turn(threads, "Go.", script, as_look_up(look))
        except Exception as error:
            failure = error  # With its traceback, in a task that goes on.
        assert (failure is None) == (script == WITH_A_TOOL)
        assert is_free(rival, wait=SOON if failure else 0)

    held = []
    asyncio.run(main())
    assert held == [True] * bool(script)


@pytest.mark.filterwarnings("ignore::haymow.formats.FormatWarning")
@pytest.mark.parametrize("how", ["asyncio", "anyio"])
def test_a_cancelled_run_frees_the_lock(make, threads, rival, how):
    async def run(scope, gate):
        with scope:
            await make().turn(threads, "Go.", WITH_A_TOOL, gate.tool)

    async def main():
        gate, scope = Gate(), anyio.CancelScope()
        task = asyncio.create_task(run(scope, gate))
        await gate.entered.wait()
        (task if how == "asyncio" else scope).cancel()
        await asyncio.wait([task])
        assert await asyncio.to_thread(is_free, rival, SOON)
        await make().turn(threads, "Again.", ["Fine."])

    asyncio.run(main())
    assert said(threads)[-2:] == ["Again.", "Fine."]


def test_a_run_that_is_cancelled_while_it_waits_stores_nothing(make, threads, rival):
    async def main():
        task = asyncio.create_task(make().turn(threads, "Go.", ["Done."]), context=outside)
        await asyncio.wait([task], timeout=0.3)
        task.cancel()
        await asyncio.wait([task])

    outside = contextvars.copy_context()
    with rival.open("t", create=True).lock():
        asyncio.run(main())
    assert is_free(rival)
    assert said(threads) == []


@only(ADAPTERS)
def test_a_wait_ends_in_busy_error_with_nothing_stored(make, threads, rival):
    with rival.open("t", create=True).lock(), pytest.raises(BusyError, match=r"within 0\.1 s"):
        asyncio.run(make().turn(threads, "Go.", ["Done."], wait=0.1))
    assert said(threads) == []


@only(ONE_OF_EACH)
def test_a_run_that_waited_through_an_erasure_stores_nothing(make, threads, rival):
    async def main():
        gate = Gate()
        one = asyncio.create_task(make().turn(threads, "One", WITH_A_TOOL, gate.tool))
        await gate.entered.wait()
        two = asyncio.create_task(make().turn(threads, "Two", ["b"]))
        await asyncio.wait([two], timeout=1)
        rival.delete("t")
        rival.open("t", create=True)
        gate.open.set()
        return await asyncio.gather(one, two, return_exceptions=True)

    assert list(map(type, asyncio.run(main()))) == [haymow.ThreadNotFoundError] * 2
    assert said(threads) == []


def test_a_run_that_has_lost_the_lock_cannot_write(make, threads, path):
    async def lose():
        run_sql(path, "DELETE FROM haymow_locks")

    with pytest.raises(BusyError, match="lost the lock"):
        asyncio.run(make().turn(threads, "Go.", WITH_A_TOOL, as_look_up(lose)))
    assert said(threads) in (["Go."], ["Go.", "tool_call"])


# AutoGen gives no sign of where its tools run, so they do not share the lock.
@only([name for name in AGENTS if not name.startswith("autogen")])
def test_the_lock_nests_around_a_run_and_inside_its_tool(make, threads):
    async def lock_again():
        with thread.lock(wait=0):
            locked.append(True)

    thread, locked = threads.open("t", create=True), []
    with thread.lock():
        asyncio.run(make().turn(threads, "Go.", WITH_A_TOOL, as_look_up(lock_again)))
        asyncio.run(make().turn(threads, "More.", ["Fine."]))
    asyncio.run(make().turn(threads, "Last.", [[Call("c2")], "Bye."], as_look_up(lock_again)))
    assert locked == [True, True]


@pytest.mark.filterwarnings("ignore::haymow.formats.FormatWarning")
@pytest.mark.parametrize(
    ("make", "inner"),
    [(a, b) for a, b in itertools.product(ONE_OF_EACH, ONE_OF_EACH[:-1]) if a != "autogen"],
    indirect=["make"],
)
def test_a_sub_agent_of_any_framework_neither_waits_nor_stores(make, inner, threads, rival):
    async def delegate():
        for store in threads, rival:
            requests.extend(await AGENTS[inner]().turn(store, "Sub task", ["Sub answer"], wait=1))

    requests = []
    asyncio.run(make().turn(threads, "Go.", WITH_A_TOOL, as_look_up(delegate)))
    assert len(requests) == 2
    assert said(threads) == ["Go.", "tool_call", "tool_result", "Done."]


@only(["langchain", "pydantic-ai", "openai-agents", "openai-agents streamed"])
def test_a_run_that_a_finished_tool_left_behind_waits_its_turn(make, threads):
    async def follow_up():
        await second_call.wait()
        await make().turn(threads, "Later", ["Fine."])

    async def tool():
        if not tasks:
            tasks.append(asyncio.create_task(follow_up()))
        else:
            second_call.set()
            await asyncio.wait(tasks, timeout=0.5)

    async def main():
        await make().turn(threads, "Go.", [[Call("c1")], [Call("c2")], "Done."], as_look_up(tool))
        await tasks[0]

    tasks, second_call = [], asyncio.Event()
    asyncio.run(main())
    assert said(threads)[-3:] == ["Done.", "Later", "Fine."]


@only(ONE_OF_EACH)
def test_waiting_runs_leave_the_loops_executor_free(make, threads):
    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
        gate = Gate()
        runs = [asyncio.create_task(make().turn(threads, "Go.", WITH_A_TOOL, gate.tool))]
        await gate.entered.wait()
        runs += [asyncio.create_task(make().turn(threads, f"q{n}", [f"a{n}"])) for n in range(6)]
        await asyncio.wait(runs, timeout=0.5)
        await asyncio.wait_for(asyncio.to_thread(int), SOON)
        gate.open.set()
        await asyncio.gather(*runs)

    asyncio.run(main())
    later = said(threads)[4:]
    assert sorted(zip(later[::2], later[1::2], strict=True)) == [
        (f"q{n}", f"a{n}") for n in range(6)
    ]


def hang_in_a_tool(name, path, pipe):
    async def hang():
        pipe.send("in the tool")
        time.sleep(600)

    _locks.LEASE_SECONDS = 2
    asyncio.run(AGENTS[name]().turn(Threads(path), "Go.", WITH_A_TOOL, as_look_up(hang)))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::haymow.formats.FormatWarning")
@pytest.mark.skipif(processes.get_start_method() != "fork", reason="It needs fork.")
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_the_next_run_goes_on_when_a_process_is_killed_in_a_tool(name, path, component):
    ours, theirs = processes.Pipe()
    process = processes.Process(target=hang_in_a_tool, args=(name, path, theirs), daemon=True)
    process.start()
    try:
        receive(ours)
        with Threads(path, component=component) as threads:
            assert not is_free(threads)
            os.kill(process.pid, signal.SIGKILL)
            asyncio.run(AGENTS[name]().turn(threads, "Hello?", ["Hi."]))
            assert said(threads)[-2:] == ["Hello?", "Hi."]
    finally:
        process.kill()
        process.join()
