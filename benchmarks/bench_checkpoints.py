"""Reopening a thread from a checkpoint, and what checkpoints add to its turns and its file."""

import asyncio
import random
import shutil
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest import mock

from agents import SQLiteSession

import haymow
from harness import Row, race, timed
from haymow.threads._replay._checkpointing import Checkpointer

PEER = "one read of SQLiteSession at 10,000"
STACKS = (["window"], ["compact"], ["redact", "window"], ["redact", "compact"])
LENGTHS = (10_000, 100_000)
TURNS = 1_000  # The last ones of the shorter thread are taken one by one.
CRASHES = 5

_LETTERS = "eeeetttaaaooiinnsshhrrdlcumwfgypbvk"


def conversation(count: int) -> list[dict[str, str]]:
    """Texts of 200 characters that compress about as well as English does."""
    chance = random.Random(1)
    words = ["".join(chance.choices(_LETTERS, k=chance.randint(2, 8))) for _ in range(3000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    drawn = chance.choices(words, weights, k=count * 50)
    texts = (" ".join(drawn[n * 50 : n * 50 + 50])[:200] for n in range(count))
    return [{"role": ("user", "assistant")[n % 2], "content": it} for n, it in enumerate(texts)]


def reopen(path: Path, component: haymow.Component) -> float:
    began = time.perf_counter()
    with haymow.Threads(path, component=component) as threads:
        threads.open("a").messages()
        return time.perf_counter() - began


def reopen_copy(path: Path, component: haymow.Component) -> float:
    """Reopening may leave a newer checkpoint, which must not help the next round."""
    return reopen(Path(shutil.copy(path, path.with_suffix(".copy"))), component)


def snapshot(path: Path, name: str) -> Path:
    """The file as a process that is killed now would leave it."""
    copy = path.with_name(name)
    with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(copy)) as target:
        source.backup(target)
    return copy


def take_turns(thread: haymow.Thread, items: list, path: Path) -> tuple[float, float, list[Path]]:
    """A turn's mean time, with checkpoints and less the time in them, and some snapshots."""
    total, saving, snapshots = 0.0, [], []
    save_if_due = Checkpointer.save_if_due

    def timed_save(*arguments, **options) -> None:
        saving.append(timed(partial(save_if_due, *arguments, **options)))

    crashes = random.Random(2).sample(range(TURNS // 2, TURNS), CRASHES)
    with mock.patch.object(Checkpointer, "save_if_due", timed_save):
        for turn in range(TURNS):
            total += timed(partial(thread.extend, items[2 * turn : 2 * turn + 2]))
            total += timed(thread.messages)
            if turn in crashes:
                snapshots.append(snapshot(path, f"killed-{turn}.db"))
    return total / TURNS, (total - sum(saving)) / TURNS, snapshots


def size_without_checkpoints(path: Path) -> int:
    with closing(sqlite3.connect(snapshot(path, "bare.db"), isolation_level=None)) as db:
        db.execute("DELETE FROM haymow_checkpoints")
        query = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count,"
        return db.execute(f"{query} pragma_freelist_count, pragma_page_size").fetchone()[0]


def measure_stack(stack: list[str], items: list, read) -> list[Row]:
    name, component = ",".join(stack), haymow.load(stack)
    short, long = LENGTHS
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "short.db")
        with haymow.Threads(path, component=component) as threads:
            thread = threads.open("a", create=True)
            thread.extend(items[: short - 2 * TURNS])
            turn, bare_turn, killed = take_turns(thread, items[short - 2 * TURNS : short], path)
        long_path = snapshot(path, "long.db")
        with haymow.Threads(long_path, component=component) as threads:
            for start in range(short, long, short):
                threads.open("a").extend(items[start : start + short])
        at_short, at_long, peer, *after_kill = race(
            partial(reopen, path, component),
            partial(reopen, long_path, component),
            read,
            *(partial(reopen_copy, copy, component) for copy in killed),
        )
        size, bare_size = path.stat().st_size, size_without_checkpoints(path)
    return [
        Row(f"reopening {short:,} messages, {name}", at_short, PEER, peer, at_most=1),
        Row(f"reopening {long:,} messages, {name}", at_long, PEER, peer, at_most=1),
        Row(f"reopening after a kill, {name}", statistics.mean(after_kill), PEER, peer),
        Row(f"mean turn, {name}", turn, "less its checkpoints", bare_turn, at_most=1.1),
        Row(f"file, {name}", size, "less its checkpoints", bare_size, unit="B", at_most=1.1),
    ]


def measure() -> list[Row]:
    items = conversation(LENGTHS[-1])
    with (
        tempfile.TemporaryDirectory() as folder,
        asyncio.Runner() as loop,
        closing(SQLiteSession("a", Path(folder, "peer.db"))) as session,
    ):
        loop.run(session.add_items(items[: LENGTHS[0]]))
        read = partial(timed, lambda: loop.run(session.get_items()))
        return [row for stack in STACKS for row in measure_stack(stack, items, read)]
