"""The peer for the host's benchmarks: wasmtime-py's own component API, used as it is documented."""

from functools import cache
from types import SimpleNamespace

from wasmtime import Config, Engine, Store, WasiConfig
from wasmtime.component import Component, Linker, Variant

from haymow._builtins import read_built_in

NAME = "wasmtime-py"


@cache
def _compiled(binary: bytes | None):
    config = Config()
    config.macos_use_mach_ports = False  # All the engines of a process must agree on this.
    engine = Engine(config)
    linker = Linker(engine)
    linker.add_wasip2()
    return engine, linker, Component(engine, binary or bytes(read_built_in("in-memory").data))


def record(content: str | bytes):
    part = Variant("text" if isinstance(content, str) else "blob", content)
    return SimpleNamespace(role="user", content=[part], final=False)


class PlainContext:
    def __init__(self, binary: bytes | None = None) -> None:
        """By default, of `in-memory`."""
        engine, linker, component = _compiled(binary)
        self._store = store = Store(engine)
        store.set_wasi(WasiConfig())
        instance = linker.instantiate(store, component)
        interface = instance.get_export_index(store, "hayride:ai/context@0.0.65")
        new, self._push, self._messages = (
            instance.get_func(store, instance.get_export_index(store, name, interface))
            for name in ("[constructor]context", "[method]context.push", "[method]context.messages")
        )
        self._handle = new(store)

    def push(self, message) -> None:
        self._push(self._store, self._handle, message)

    def extend(self, messages) -> None:
        for message in messages:
            self.push(message)

    def messages(self):
        return self._messages(self._store, self._handle)
