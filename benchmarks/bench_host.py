"""Starting a process, and crossing into the sandbox beside wasmtime-py's own component API."""

import compileall
import json
import os
import subprocess
import sys
import tempfile
from types import SimpleNamespace

from wasmtime import Engine, Store, WasiConfig
from wasmtime.component import Component, Linker, Variant

import _haymow_wire
import haymow
from conversations import conversations
from harness import Row, race, timed
from haymow._builtins import read_built_in

_OUR_START = """
import haymow
context = haymow.load(["redact", "compact"]).context()
context.push(haymow.Message.user("Hi"))
context.messages()
"""
_BARE_START = """
import wasmtime.component, pydantic
class Model(pydantic.BaseModel):
    text: str
"""


def crossing() -> Row:
    """Both sides run `in-memory`, and get each message's JSON as one text."""
    texts = [json.dumps(it) for it in conversations()[0]["messages"][:200]]
    ours, engine = haymow.load("in-memory"), Engine()
    linker, theirs = Linker(engine), Component(engine, bytes(read_built_in("in-memory").data))
    linker.add_wasip2()

    def our_turns() -> float:
        with ours.context() as context:
            return timed(
                lambda: [
                    (context.push(haymow.Message.user(it)), context.messages()) for it in texts
                ]
            )

    def their_turns() -> float:
        store = Store(engine)
        store.set_wasi(WasiConfig())
        instance = linker.instantiate(store, theirs)
        interface = instance.get_export_index(store, "hayride:ai/context@0.0.65")
        new, push, read = (
            instance.get_func(store, instance.get_export_index(store, name, interface))
            for name in ("[constructor]context", "[method]context.push", "[method]context.messages")
        )
        handle = new(store)
        records = [
            SimpleNamespace(role="user", content=[Variant("text", it)], final=False) for it in texts
        ]
        return timed(lambda: [(push(store, handle, it), read(store, handle)) for it in records])

    mine, peer = (it / len(texts) for it in race(our_turns, their_turns, rounds=3))
    return Row(f"a push and a read of `in-memory`, up to {len(texts)}", mine, "wasmtime-py", peer)


def start(script: str, **env: str) -> float:
    command = [sys.executable, "-c", script]
    return timed(lambda: subprocess.run(command, env={**os.environ, **env}, check=True))


def measure() -> list[Row]:
    for package in (haymow, _haymow_wire):  # As an installer does, and did for the peer.
        compileall.compile_dir(package.__path__[0], quiet=1)
    start(_OUR_START)
    ours, bare = race(lambda: start(_OUR_START), lambda: start(_BARE_START))
    with tempfile.TemporaryDirectory() as cache:
        first = start(_OUR_START, HAYMOW_CACHE_DIR=cache)
    return [
        crossing(),
        Row(
            "from a process's start to its first view",
            ours,
            "the bare imports",
            bare,
        ),
        Row("the same, the first time on a machine", first),
    ]
