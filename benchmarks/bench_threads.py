"""Threads under `["redact", "compact"]` with default settings, on the longest conversation.

A turn appends two messages and reads the view. The peer is openai-agents' SQLiteSession, which is
given the same messages and reads them all, as its runner does. Both use WAL with synchronous=FULL,
in the system's temporary folder. Times are the process's CPU time, so they leave out the disk.
"""

import asyncio
import gc
import json
import sqlite3
import statistics
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import psutil
from agents import SQLiteSession

import haymow
from conversations import conversations
from harness import Row, cpu_time
from haymow import Message
from haymow.formats import openai_chat

PEER, STACK = "SQLiteSession", ["redact", "compact"]
SAMPLES = 8  # Places in the conversation at which a thread is reopened.
CROWD, CROWD_LENGTH, CROWD_TURNS = 150, 200, 8
OPEN_THREADS = 20
LARGE_BUDGET = 1_000_000

Items = list[dict[str, Any]]


def longest() -> Items:
    return max((it["messages"] for it in conversations()), key=len)


def pairs(messages: list[Any]) -> list[list[Any]]:
    return [messages[start : start + 2] for start in range(0, len(messages), 2)]


def turn(thread: haymow.Thread, pair: list[Message]) -> None:
    thread.extend(pair)
    thread.messages()


async def peers_turn(session: SQLiteSession, pair: Any) -> None:
    await session.add_items(pair)
    await session.get_items()


def copy_of(path: Path) -> Path:
    """The store as it is at this moment, which is what a killed process would leave."""
    copy = path.with_suffix(".copy")
    copy.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(copy)) as target:
        source.backup(target)
    return copy


def one_thread(folder: Path, stack: haymow.Component, items: Items) -> list[Row]:
    path, turns = folder / "one.db", pairs(openai_chat.decode(items))
    warm, cold = [], {name: [] for name in ("killed", "closed", "popped", "forked")}

    def reopen(copy: Path, pair: list[Message]) -> None:
        def run(name: str, work: Callable[[haymow.Thread], object], id: str = "a") -> None:
            with haymow.Threads(copy, component=stack) as threads:
                cold[name].append(cpu_time(lambda: work(threads.open(id))))
                if name == "closed":
                    threads.open("a").fork("b")

        run("killed", partial(turn, pair=pair))
        run("closed", partial(turn, pair=pair))
        run("forked", partial(turn, pair=pair), "b")
        run("popped", lambda thread: (thread.pop(), thread.messages()))

    with haymow.Threads(path, component=stack) as threads:
        thread = threads.open("a", create=True)
        for number, pair in enumerate(turns, start=1):
            if number % max(len(turns) // SAMPLES, 1) == 0:
                reopen(copy_of(path), pair)
            warm.append(cpu_time(partial(turn, thread, pair)))
    with closing(SQLiteSession("a", folder / "peer.db")) as session, asyncio.Runner() as loop:
        peer = [cpu_time(partial(loop.run, peers_turn(session, it))) for it in pairs(items)]
    ours = statistics.median(warm)
    sizes = path.stat().st_size, (folder / "peer.db").stat().st_size
    works = {
        "closed": "a turn on a worker that has not got the thread open",
        "killed": "the same, after the last worker was killed",
        "forked": "the first turn of a fork",
        "popped": "a `pop` and a read",
    }
    return [
        Row("a warm turn", ours, PEER, statistics.median(peer)),
        *(Row(it, statistics.median(cold[key]), "a warm turn", ours) for key, it in works.items()),
        Row(f"the file of {len(items):,} messages", sizes[0], PEER, sizes[1], "B"),
    ]


def crowd(folder: Path, stack: haymow.Component, items: Items) -> Row:
    ids = [str(number) for number in range(CROWD)]
    items = items[: CROWD_LENGTH + 2 * CROWD_TURNS]
    messages, start = openai_chat.decode(items), len(items) - 2 * CROWD_TURNS
    threads = haymow.AsyncThreads(folder / "crowd.db", component=stack, max_memory=4 << 30)
    sessions = [SQLiteSession(id, folder / "peer-crowd.db") for id in ids]

    async def prepare() -> list[haymow.AsyncThread]:
        first = await threads.create()
        await first.extend(messages[:start])
        forks = [await first.fork(id) for id in ids]
        for fork, session in zip(forks, sessions, strict=True):
            await fork.messages()
            await peers_turn(session, items[:start])
        return forks

    async def our_turn(thread: haymow.AsyncThread, pair: list[Message]) -> None:
        await thread.extend(pair)
        await thread.messages()

    async def together(take: Callable[..., Any], members: list[Any], pair: Any) -> None:
        await asyncio.gather(*(take(member, pair) for member in members))

    with asyncio.Runner() as loop:
        forks, ours, peer = loop.run(prepare()), [], []
        for pair, peers in zip(pairs(messages[start:]), pairs(items[start:]), strict=False):
            ours.append(cpu_time(partial(loop.run, together(our_turn, forks, pair))) / CROWD)
            peer.append(cpu_time(partial(loop.run, together(peers_turn, sessions, peers))) / CROWD)
        loop.run(threads.close())
    for session in sessions:
        session.close()
    work = f"a warm turn, {CROWD} threads of {start} messages at once"
    return Row(work, statistics.median(ours), PEER, statistics.median(peer))


def replay(folder: Path, stack: haymow.Component, items: Items) -> Row:
    path = folder / "imported.db"
    with haymow.Threads(path) as threads:
        threads.open("a", create=True).extend(openai_chat.decode(items))
    with haymow.Threads(path, component=stack) as threads:
        seconds = cpu_time(threads.open("a").messages)
    return Row("replaying one message, where there is no checkpoint", seconds / len(items))


def lengthened(items: Items) -> Iterator[Message]:
    """The conversation over and over, with new ids for its calls."""
    for number in range(1000):
        again = json.loads(json.dumps(items))
        for item in again:
            for call in item.get("tool_calls") or ():
                call["id"] += f"_{number}"
            if "tool_call_id" in item:
                item["tool_call_id"] += f"_{number}"
        yield from openai_chat.decode(again)


def largest_edit(items: Items) -> Row:
    """Push until the view has shrunk twice, and take the longest push."""
    seconds, shrunk, shown = [], 0, 0
    with haymow.load(STACK, env={"MAX_TOKENS": str(LARGE_BUDGET)}).context() as context:
        for message in lengthened(items):
            seconds.append(cpu_time(partial(context.push, message)))
            if len(seconds) % 200 == 0:
                before, shown = shown, sum(len(it.model_dump_json()) for it in context.messages())
                if (shrunk := shrunk + (shown < before)) == 2:
                    break
    return Row(f"the longest push at a budget of {LARGE_BUDGET:,} tokens", max(seconds))


def own_memory() -> int:
    """What the process alone has written to. Instances share the rest of their pages."""
    gc.collect()
    process = psutil.Process()
    if psutil.LINUX:
        return sum(it.anonymous for it in process.memory_maps())
    return process.memory_full_info().uss


def memory(folder: Path, items: Items) -> Row:
    path, turns = folder / "memory.db", pairs(openai_chat.decode(items))
    start = max(len(turns) - 25, 0)
    with haymow.Threads(path, component=STACK) as threads:
        first = threads.create()
        first.extend([message for pair in turns[:start] for message in pair])
        first.messages()
        forks, before = [first.fork() for _ in range(OPEN_THREADS)], own_memory()
        for fork in forks:
            for pair in turns[start:]:
                turn(fork, pair)
        return Row("memory of an open thread", (own_memory() - before) / OPEN_THREADS, unit="B")


def measure() -> list[Row]:
    stack, items = haymow.load(STACK), longest()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # With a heap of its own.
            memory_row = pool.submit(memory, folder, items).result()
        warm, *others = one_thread(folder, stack, items)
        rest = replay(folder, stack, items), largest_edit(items)
        return [warm, crowd(folder, stack, items), *others, *rest, memory_row]
