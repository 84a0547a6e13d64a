"""How far each path is from what haymow cannot change: the guest's own time, and the disk's.

The guest's share is what `in-memory` takes beyond a guest in WAT that does next to nothing.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import haymow
from bench_host import extend, first_read, keeper, message, one_push, read_again
from harness import Row, race, text, timed

TURNS = 20


def idle_guest() -> haymow.Component:
    return haymow.load(keeper())


def turn_and_commit(folder: Path) -> list[float]:
    """A turn on a thread of 1,000, and a bare commit of its two rows at the same durability."""
    pair = [message(text(0)), message(text(1))]
    with (
        haymow.Threads(folder / "ours.db") as threads,
        closing(sqlite3.connect(folder / "bare.db")) as bare,
    ):
        thread = threads.create()
        bare.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE t (x)")

        def turns() -> float:
            thread.replace(message(text(index)) for index in range(1000 - TURNS))
            return timed(lambda: [(thread.extend(pair), thread.messages()) for _ in range(TURNS)])

        def commit() -> None:
            with bare:
                bare.executemany("INSERT INTO t VALUES (?)", [[each.text] for each in pair])

        seconds = race(turns, lambda: timed(lambda: [commit() for _ in range(TURNS)]))
    return [each / TURNS for each in seconds]


def measure() -> list[Row]:
    real, idle = haymow.load("in-memory"), idle_guest()
    works = (one_push, extend, first_read, read_again)
    sides = [lambda w=w, c=c: w(c.context(), message) for w in works for c in (real, idle)]
    push, _, batch, idle_batch, first, _, again, idle_again = race(*sides, rounds=15)
    pushing, reading = batch - idle_batch, again - idle_again
    with tempfile.TemporaryDirectory() as folder:
        turn, commit = turn_and_commit(Path(folder))
    return [
        Row("one `push`", push, "the guest", pushing / 1000),
        Row("`extend` with 1,000", batch, "the guest", pushing),
        Row("first read of 1,000", first, "the guest", reading),
        Row("reading them again after a push", again, "the guest", reading),
        Row("turn at 1,000 messages", turn, "the guest and a commit", reading + commit),
    ]
