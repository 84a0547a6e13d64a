"""Native code for a component: from this process, else from the cache, else from the compiler.

Every component that componentize-py builds holds the same interpreter. So large core modules are
compiled and cached apart, by their own digests, and the bridge's parent component imports them.
"""

import hashlib
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple
from weakref import WeakValueDictionary

from wasmtime import Engine, Module, WasmtimeError
from wasmtime.component import Component, ModuleType

from haymow._wasm import Binary, MalformedError, Split, Survey, split
from haymow.host import _cache
from haymow.host._bridge import MODULE_IMPORT, wrapping

_SLOW_TO_COMPILE = 1 << 20


class Compiled(NamedTuple):
    component: Component
    modules: dict[str, Module]  # What the linker must supply, by the names of its imports.


def compile_plain(engine: Engine, binary: Binary) -> Compiled:
    """The component as it is."""
    key = _cache.entry_key(binary.sha256)
    component = _cache.fetch(Component, engine, key)
    if component is None:
        _announce(binary)
        component = Component(engine, bytes(binary.data))
        _store(key, component, binary)
    return Compiled(component, {})


def compile_bridged(engine: Engine, binary: Binary, found: Survey) -> Compiled:
    """The component beside the bridge. One that cannot be taken apart is compiled whole."""
    before, after = wrapping(binary.data, found)
    key = _cache.entry_key(binary.sha256, before, after)
    # Neither is needed when everything is cached.
    parts = cache(partial(split, binary.data))
    announce = cache(partial(_announce, binary))

    def with_modules(component: Component) -> Compiled:
        return Compiled(component, _imported_modules(engine, component, parts, announce))

    if cached := _cache.fetch(Component, engine, key):
        with suppress(KeyError):  # The digest was stale: see `_store`.
            return with_modules(cached)
    compiled = None
    with suppress(WasmtimeError, MalformedError):
        rest, modules = parts()
        if modules:
            types = {MODULE_IMPORT + digest: module.type for digest, module in modules.items()}
            compiled = with_modules(Component(engine, rest.join(wrapping(rest, found, types))))
    if compiled is None:
        announce()
        compiled = Compiled(Component(engine, b"".join((before, binary.data, after))), {})
    _store(key, compiled.component, binary)
    return compiled


def _imported_modules(
    engine: Engine, component: Component, parts: Callable[[], Split], announce: Callable[[], None]
) -> dict[str, Module]:
    def compile_module(digest: str) -> Module:
        code = parts().modules[digest].code
        announce()
        return Module(engine, code)

    # The parent repeats no import of a module from the guest, so each of these is haymow's own.
    return {
        name: _modules.get(engine, name.removeprefix(MODULE_IMPORT), compile_module)
        for name, item in component.type.imports(engine).items()
        if isinstance(item.ty, ModuleType)
    }


def _store(key: str, component: Component, binary: Binary) -> None:
    # A built-in's digest is read from a file beside it, and may be stale while it is rebuilt.
    if hashlib.sha256(binary.data).hexdigest() == binary.sha256:
        _cache.store(key, component)


def _announce(binary: Binary) -> None:
    if len(binary.data) > _SLOW_TO_COMPILE and sys.stderr and sys.stderr.isatty():
        print(
            f"Compiling {binary.name} to native code. That takes a few seconds, and only the first"
            " time.",
            file=sys.stderr,
        )


class _SharedModules:
    """The modules that some program still uses. Threads that want the same one compile it once."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """A forked child has a new engine, which cannot link its parent's modules."""
        self._live: WeakValueDictionary[str, Module] = WeakValueDictionary()
        self._locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()

    def get(self, engine: Engine, digest: str, compile_module: Callable[[str], Module]) -> Module:
        key = _cache.entry_key(digest, b"module")
        with self._lock:
            lock = self._locks.setdefault(digest, threading.Lock())
        with lock:
            if module := self._live.get(digest):
                _cache.keep(key, module)
            elif not (module := _cache.fetch(Module, engine, key)):
                module = compile_module(digest)
                _cache.store(key, module)
            self._live[digest] = module
            return module


_modules = _SharedModules()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_modules.reset)
