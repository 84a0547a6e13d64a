"""Turns a binary into native code that is linked, checked, and ready to instantiate."""

import logging
import os
import re
import threading
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

# `_engine` must be imported before wasmtime. Otherwise it leaves macOS's Mach ports on, and a
# forked child aborts.
from haymow.host._engine import engines, keep_at_exit

# isort: split
from wasmtime import Store, WasmtimeError, component as wasm

from haymow._terminal import printable
from haymow._wasm import Binary, MalformedError, Survey, survey
from haymow._wasm.wit import CHECKPOINT_INTERFACE, INTERFACE
from haymow.errors import LoadError
from haymow.host._bridge import PROXY_IMPORT
from haymow.host._budget import MemoryBudget
from haymow.host._runtime._compiling import Compiled, compile_bridged, compile_plain
from haymow.host._runtime._typecheck import mismatch
from haymow.host._sandbox import Functions, cause_of, wasi_linker

_logger = logging.getLogger("haymow")

_REMEMBERED = 16
_MOST_INSTANCES = 200
# What wasmtime says of a valid component that needs a feature which is off here.
_UNSUPPORTED = (
    (
        r"(?i)\bgc (feature|proposal|support|types)|requires? (the )?`?gc\b",
        "WebAssembly's garbage-collected types",
        "Build it for a target that keeps its objects in linear memory.",
    ),
    (
        r"legacy.exceptions",
        "the legacy form of WebAssembly exceptions",
        "With Clang, pass `-mllvm -wasm-use-legacy-eh=false`.",
    ),
    (
        r"(feature|support|proposal) (is not enabled|must be enabled|required)"
        r"|(requires?|without) the .* (feature|proposal)|when [\w ]+ is disabled",
        "a proposed WebAssembly feature",
        "Build it without that feature.",
    ),
)


class TypeMismatchError(LoadError):
    """A valid component exports the interface with other types than its version has."""


class MissingImportError(LoadError):
    """A valid component imports what the host cannot supply."""


class MiscountError(Exception):
    """The instance has more memories or tables than was thought. Divide the limit again."""


class Program:
    """Shared by every `Component` of the same bytes."""

    def __init__(self, binary: bytes | memoryview, sha256: str, name: str, *, bridge: bool) -> None:
        found = survey(binary, name)
        self.sha256 = sha256
        self.version = found.version()
        self.inner_version = found.inner_version()
        # The proxy has a memory, and the heap of exceptions is limited like one.
        self.memories = found.memories + bool(self.inner_version) + found.throws
        self._has_heap = found.throws
        self.tables = found.tables
        self.engine = engines.current()
        keep_at_exit(self)

        guest = Binary(name, binary, sha256)
        bridged, obstacle = None, ""
        if bridge:
            bridged, obstacle = self._compile_wrapped(guest, found)
        if obstacle and found.has_checkpoints:  # A fault in that export must cost no more than it.
            found, why_not = found.without_checkpoints(), obstacle
            bridged, obstacle = self._compile_wrapped(guest, found)
            if bridged:
                _logger.warning(
                    "%s exports %s with other types than it has (%s), so its threads are replayed"
                    " in full. Build it against that package's WIT.",
                    *(name, CHECKPOINT_INTERFACE, why_not),
                )
        self.is_bridged = bridged is not None
        self.has_checkpoints = self.is_bridged and found.has_checkpoints
        self._compiled = bridged or self._compile_unwrapped(guest, obstacle)
        served = {PROXY_IMPORT: _INNER_FUNCTIONS} if self.inner_version else {}
        with _programs.lock:  # wasmtime-py keeps host functions in a table that has no lock.
            self._linker = wasi_linker(self.engine, found.imports, served)
        with self._linker.root() as root:
            for import_name, module in self._compiled.modules.items():
                root.add_module(import_name, module)
        self._check_imports(name)
        if obstacle:
            _logger.warning(
                "%s cannot go through the bridge (%s). It runs, but ten or more times slower, and"
                " its history can hold only some 2 MB of blobs.",
                name,
                obstacle,
            )

    def _compile_wrapped(self, guest: Binary, found: Survey) -> tuple[Compiled | None, str]:
        try:
            return compile_bridged(self.engine, guest, found), ""
        except (WasmtimeError, MalformedError) as error:
            return None, cause_of(error)

    def _compile_unwrapped(self, guest: Binary, obstacle: str) -> Compiled:
        name = guest.name
        try:
            compiled = compile_plain(self.engine, guest)
        except WasmtimeError as error:
            raise LoadError(_explain_invalid(name, cause_of(error))) from None
        if difference := mismatch(self.engine, compiled.component, self.version):
            raise TypeMismatchError(
                f"{name} exports {INTERFACE}@{self.version} with other types than that version"
                f" has: {printable(difference)}. Build it against that version's WIT.",
            )
        if "async function" in obstacle:
            raise TypeMismatchError(
                f"{name} has an async function where {INTERFACE} has none ({obstacle})."
                " Build it against that version's WIT.",
            )
        if self.inner_version:
            raise MissingImportError(
                f"{name} cannot be stacked on another component ({obstacle})."
                f" Build it against the WIT of {INTERFACE}@{self.inner_version}.",
            )
        return compiled

    def _check_imports(self, name: str) -> None:
        """Link in a store that allows no instance: that checks every import, and runs no code."""
        with Store(self.engine) as store:
            store.set_limits(instances=0)
            try:
                self._linker.instantiate(store, self._compiled.component)
            except WasmtimeError as error:
                cause = cause_of(error)
                if cause.startswith("resource limit exceeded"):
                    return
                raise MissingImportError(_explain_import(name, cause)) from None

    def instantiate(self, store: Store, budget: MemoryBudget) -> wasm.Instance:
        store.set_limits(
            memory_size=budget.each_memory,
            memories=budget.memories + self.is_bridged - self._has_heap,  # That goes uncounted.
            table_elements=budget.each_table,
            tables=budget.tables,
            instances=_MOST_INSTANCES,
        )
        try:
            return self._linker.instantiate(store, self._compiled.component)
        except WasmtimeError as error:
            # A module that is instantiated twice has more than the binary defines.
            found = re.search(r"(memory|table) count too high", cause_of(error))
            if found and found[1] == "memory" and self.memories < _MOST_INSTANCES:
                self.memories = budget.memories * 2
            elif found and found[1] == "table" and self.tables < _MOST_INSTANCES:
                self.tables = budget.tables * 2
            else:
                raise
        raise MiscountError


def _served(method: str) -> Callable[..., Any]:
    return lambda call, _store, *arguments: getattr(call.inner, method)(*arguments)


# What the proxy imports. Each goes to the `InnerContexts` of the call that is running.
_INNER_FUNCTIONS: Functions = {
    name: _served(name.replace("-", "_"))
    for name in ("new", "push", "messages", "drop", "code", "data", "drop-error")
}


def _explain_invalid(name: str, cause: str) -> str:
    for pattern, feature, advice in _UNSUPPORTED:
        if re.search(pattern, cause):
            return f"{name} uses {feature}, which haymow does not support. {advice} ({cause})"
    return f"{name} is not a valid component: {cause}. Build or download it again."


def _explain_import(name: str, cause: str) -> str:
    found = re.match(r"component imports [\w ]+ `(.+?)`", cause)
    if not found:
        return f"{name} cannot be linked: {cause}."
    advice = "Build it without that import."
    if found[1].startswith("wasi:http/"):
        advice = "With componentize-js, pass `--disable http fetch-event`."
    return (
        f"{name} imports {found[1]}, which haymow does not supply in that form: a component gets"
        f" WASI 0.2 without HTTP. {advice} ({cause})"
    )


class _Programs:
    """The programs that were loaded last. Threads that want the same one compile it once."""

    def __init__(self) -> None:
        self._recent: OrderedDict[str, Program] = OrderedDict()
        self.reset_locks()

    def reset_locks(self) -> None:
        self.lock = threading.Lock()
        self._compiling: dict[str, threading.Lock] = {}

    def get(self, binary: bytes | memoryview, sha256: str, name: str) -> Program:
        with self._compiling.setdefault(sha256, threading.Lock()):
            try:
                program = self._recent.get(sha256) or Program(binary, sha256, name, bridge=True)
                with self.lock:
                    self._recent[sha256] = program
                    self._recent.move_to_end(sha256)
                    if len(self._recent) > _REMEMBERED:
                        self._recent.popitem(last=False)
                return program
            finally:
                with suppress(KeyError):
                    del self._compiling[sha256]


_programs = _Programs()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_programs.reset_locks)

program_for = _programs.get
