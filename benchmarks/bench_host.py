"""Pushing and reading, with the default limits on, against wasmtime-py on the same component."""

import compileall
import os
import runpy
import subprocess
import sys
from pathlib import Path

import _haymow_wire
import haymow
import peer
from harness import Row, race, text, timed
from haymow import Blob, Message

_OUR_START = """
import haymow
context = haymow.load("in-memory").context()
context.push(haymow.Message.user("Hi"))
context.messages()
"""
_BARE_START = """
import wasmtime.component, pydantic
class Model(pydantic.BaseModel):
    text: str
"""


def message(content):
    return Message.user(content if isinstance(content, str) else Blob(data=content))


def keeper() -> bytes:
    """A guest in WAT that does next to nothing."""
    return runpy.run_path(str(Path(__file__).parent.parent / "tests/support/guests.py"))["keeper"]()


# Each takes a new context, and a function that makes that side's message.


def one_push(context, make):
    pushed = [make(text(index)) for index in range(500)]
    return timed(lambda: [context.push(each) for each in pushed]) / len(pushed)


def extend(context, make):
    pushed = [make(text(index)) for index in range(1000)]
    return timed(lambda: context.extend(pushed))


def first_read(context, make):
    extend(context, make)
    return timed(context.messages)


def read_again(context, make):
    first_read(context, make)
    context.push(make(text(1000)))
    return timed(context.messages)


def blob(context, make):
    data = os.urandom(1 << 20)
    return timed(lambda: (context.push(make(data)), context.messages()))


def measure() -> list[Row]:
    component = haymow.load("in-memory")
    rows = []
    for name, work, target in (
        ("one `push`", one_push, 2.5),
        ("`extend` with 1,000", extend, 10),
        ("first read of 1,000", first_read, 8),
        ("reading them again after a push", read_again, 12),
        ("1 MiB of random bytes, in and out", blob, 40),
    ):
        ours, theirs = race(
            lambda work=work: work(component.context(), message),
            lambda work=work: work(peer.PlainContext(), peer.record),
        )
        rows.append(Row(name, ours, peer.NAME, theirs, at_least=target))

    fast = keeper()
    ours, theirs = race(
        lambda: one_push(haymow.load(fast).context(), message),
        lambda: one_push(peer.PlainContext(fast), peer.record),
        rounds=15,
    )
    rows.insert(1, Row("one `push`, to a guest in WAT", ours, peer.NAME, theirs, at_least=10))

    def start(script):
        return lambda: timed(lambda: subprocess.run([sys.executable, "-c", script], check=True))

    for package in (haymow, _haymow_wire):  # As an installer does, and did for the peer.
        compileall.compile_dir(package.__path__[0], quiet=1)
    ours, bare = race(start(_OUR_START), start(_BARE_START), rounds=15)
    rows.append(Row("warm start to first read", ours, "the bare imports", bare, at_most=1.5))
    return rows
