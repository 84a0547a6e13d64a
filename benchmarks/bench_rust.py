"""The Rust template as a guest: size, first load, push, read and a durable turn."""

import asyncio
import os
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from agents import SQLiteSession

import haymow
import peer
from bench_host import extend, first_read, message, one_push, read_again
from bench_threads import PEER, our_turn, peers_turn
from harness import Row, race
from haymow._loading import read
from haymow.authoring import build_folder, create_project

_FIRST_LOAD = """
import sys, time, haymow, wasmtime.component
load, began = haymow.load, time.perf_counter()
load(sys.argv[1]).context().messages()
print(time.perf_counter() - began)
"""


def first_load(source: str | Path) -> float:
    """To the first read, in a new process with an empty compile cache."""
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"HAYMOW_CACHE_DIR": cache}
        return float(subprocess.check_output([sys.executable, "-c", _FIRST_LOAD, source], env=env))


def measure_calls(binary: bytes) -> list[Row]:
    component, rows = haymow.load(binary), []
    for name, work, target in (
        ("one `push`", one_push, 10),
        ("`extend` with 1,000", extend, 1),
        ("first read of 1,000", first_read, 1),
        ("reading them again after a push", read_again, 1),
    ):
        ours, theirs = race(
            lambda work=work: work(component.context(), message),
            lambda work=work: work(peer.PlainContext(binary), peer.record),
        )
        rows.append(Row(name, ours, peer.NAME, theirs, at_least=target))
    return rows


def measure_turn(binary: bytes, folder: Path) -> Row:
    with (
        asyncio.Runner() as loop,
        haymow.Threads(folder / "ours.db", component=haymow.load(binary)) as threads,
        closing(SQLiteSession("a", folder / "peer.db")) as session,
    ):
        ours, theirs = race(
            partial(our_turn, threads.create(), 1000), lambda: loop.run(peers_turn(session, 1000))
        )
    return Row("turn at 1,000 messages", ours, PEER, theirs, at_most=0.5)


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        create_project(folder / "policy", "rust", "0.0.65")
        try:
            path = build_folder(folder / "policy")
        except haymow.LoadError as error:
            print(f"Not measured: {error}", file=sys.stderr)
            return []
        binary, python = path.read_bytes(), "`in-memory`, in Python"
        ours, theirs = race(partial(first_load, path), partial(first_load, "in-memory"), rounds=3)
        return [
            Row("size", len(binary), python, len(read("in-memory").data), unit="B"),
            Row("first load", ours, python, theirs, at_least=1),
            *measure_calls(binary),
            measure_turn(binary, folder),
        ]
