"""Durable threads beside openai-agents' SQLiteSession. Both use WAL with synchronous=FULL.

The files go in the system's temporary folder: set TMPDIR to measure another disk.
"""

import asyncio
import json
import statistics
import tempfile
import time
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from agents import SQLiteSession

import haymow
from bench_floor import idle_guest
from harness import Row, race, text, timed

PEER = "SQLiteSession"
LENGTHS = (100, 1_000, 10_000)
TURNS = 5

Items = list[Any]


def conversation(start: int, count: int) -> Items:
    """Both sides are given plain dicts, so validating them is part of our time."""
    roles = ("user", "assistant")
    return [{"role": roles[n % 2], "content": text(n)} for n in range(start, start + count)]


def turns(length: int) -> list[Items]:
    return [conversation(length + 2 * turn, 2) for turn in range(TURNS)]


def our_turn(thread: haymow.Thread, length: int) -> float:
    def turn(pair: Items) -> None:
        thread.extend(pair)
        thread.messages()

    thread.replace(conversation(0, length))
    thread.messages()
    return statistics.median(timed(partial(turn, pair)) for pair in turns(length))


async def peers_turn(session: SQLiteSession, length: int, limit: int | None = None) -> float:
    await session.clear_session()
    await session.add_items(conversation(0, length))
    await session.get_items()
    seconds = []
    for pair in turns(length):
        began = time.perf_counter()
        await session.add_items(pair)
        await session.get_items(limit)
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


def measure_turns(folder: Path, loop: asyncio.Runner) -> list[Row]:
    # This guest returns its list where it lies, so a turn through it is all ours and the disk's.
    components = ["in-memory", idle_guest()]
    rows = []
    with (
        haymow.Threads(folder / "turns.db") as threads,
        closing(SQLiteSession("a", folder / "peer-turns.db")) as session,
    ):
        ours = [threads.create(component=component) for component in components]
        for length in LENGTHS:
            in_memory, bare, peer = race(
                *(partial(our_turn, thread, length) for thread in ours),
                lambda length=length: loop.run(peers_turn(session, length)),
            )
            work = f"turn at {length:,} messages"
            rows += [
                Row(f"{work}, in-memory", in_memory, PEER, peer, at_most=1.5),
                Row(f"{work}, without a guest's share", bare, PEER, peer, at_most=1),
            ]
    return rows


def measure_views(folder: Path, loop: asyncio.Runner) -> list[Row]:
    """A policy shows only part of the thread, so the peer reads as many of its newest messages."""
    length, rows = LENGTHS[-1], []
    with (
        haymow.Threads(folder / "views.db") as threads,
        closing(SQLiteSession("a", folder / "peer-views.db")) as session,
    ):
        for stack in ["window"], ["redact", "compact"]:
            thread = threads.create(component=haymow.load(stack, env={"MAX_TOKENS": "8000"}))
            our_turn(thread, length)
            shown = len(thread.messages())
            ours, peer = race(
                partial(our_turn, thread, length),
                lambda shown=shown: loop.run(peers_turn(session, length, shown)),
            )
            work = f"turn at {length:,} messages, {' and '.join(stack)}"
            rows.append(Row(work, ours, f"{PEER}'s last {shown}", peer))
    return rows


def measure_reopening(folder: Path, loop: asyncio.Runner) -> list[Row]:
    """By a full replay. bench_checkpoints.py has the components that need none."""
    path, items = folder / "long.db", conversation(0, LENGTHS[-1])
    with haymow.Threads(path) as threads:
        thread = threads.open("a", create=True)
        for start in range(0, len(items), 2):
            thread.extend(items[start : start + 2])

    def reopen(component: haymow.Component) -> float:
        began = time.perf_counter()
        with haymow.Threads(path, component=component) as threads:
            threads.open("a").messages()
            return time.perf_counter() - began

    with closing(SQLiteSession("a", folder / "peer-long.db")) as session:
        loop.run(session.add_items(items))
        in_memory, read = race(
            partial(reopen, haymow.load("in-memory")),
            lambda: timed(lambda: loop.run(session.get_items())),
        )
    count, size = f"{len(items):,} messages", len(json.dumps(items, separators=(",", ":")))
    return [
        Row(f"reopening {count}, in-memory", in_memory, f"one read of {PEER}", read, at_most=6),
        Row(f"file of {count}", path.stat().st_size, "their JSON", size, unit="B", at_most=2),
    ]


def measure_service(folder: Path, loop: asyncio.Runner) -> list[Row]:
    """What the lock and `AsyncThreads` add to a turn."""
    length = LENGTHS[1]
    threads = haymow.AsyncThreads(folder / "service.db", component="window")
    thread = loop.run(threads.create())

    async def ours(*, locked: bool) -> float:
        await thread.replace(conversation(0, length))
        await thread.messages()
        seconds = []
        for pair in turns(length):
            began = time.perf_counter()
            async with thread.lock() if locked else nullcontext():
                await thread.extend(pair)
                await thread.messages()
            seconds.append(time.perf_counter() - began)
        return statistics.median(seconds)

    with closing(SQLiteSession("a", folder / "peer-service.db")) as session:
        loop.run(ours(locked=False))
        shown = len(loop.run(thread.messages()))
        plain, locked, peer = race(
            lambda: loop.run(ours(locked=False)),
            lambda: loop.run(ours(locked=True)),
            lambda: loop.run(peers_turn(session, length, shown)),
        )
    loop.run(threads.close())
    work = f"async turn at {length:,} messages, window"
    beside = f"{PEER}'s last {shown}"
    return [Row(work, plain, beside, peer), Row(f"{work}, locked", locked, beside, peer)]


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder, asyncio.Runner() as loop:
        parts = (measure_turns, measure_views, measure_service, measure_reopening)
        return [row for part in parts for row in part(Path(folder), loop)]
