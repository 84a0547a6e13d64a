"""The wasmtime engine that this process compiles with."""

import ctypes
import os
import sys
import threading
import weakref

# On macOS, wasmtime aborts in a forked child if Mach ports are on, so haymow turns them off. But it
# also aborts if two engines in a process disagree about them. So if the program imported wasmtime
# itself, and may make an engine with the default, they stay on. For this test to work, no other
# module of haymow may import wasmtime before this one.
_USE_MACH_PORTS = "wasmtime" in sys.modules

from wasmtime import Config, Engine  # noqa: E402

# Part of the compile cache's key.
SETTINGS = {
    "epoch_interruption": True,
    # Exceptions and `externref` need wasmtime's collector. Without structs and arrays only a throw
    # allocates in its heap, so `survey` can tell which components need a share of memory for it.
    "gc_support": True,
    "wasm_gc": False,
}


def keep_at_exit(owner: object) -> None:
    """If it is alive at exit, leave it and the wasmtime objects in it for the system to free.

    Python may empty wasmtime-py's modules first, and each destructor would then print an error.
    They cannot be closed beforehand, since any `atexit` handler may still use a context.
    """
    weakref.finalize(owner, _keep, weakref.ref(owner))


def _keep(reference: "weakref.ref[object]") -> None:
    if (owner := reference()) is not None:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


class _Engines:
    """This process's engines. A forked child makes its own, and keeps its parent's for old code."""

    def __init__(self) -> None:
        self.all: list[Engine] = []
        self._lock = threading.Lock()
        self._current: Engine | None = None
        self._is_forked = False

    def after_fork(self) -> None:
        """Drop the current engine, because its compiler threads do not survive a fork."""
        self._lock, self._current, self._is_forked = threading.Lock(), None, True

    def current(self) -> Engine:
        with self._lock:
            if self._current is None:
                config = Config()
                for name, value in SETTINGS.items():
                    setattr(config, name, value)
                config.macos_use_mach_ports = _USE_MACH_PORTS
                config.parallel_compilation = not self._is_forked
                self._current = Engine(config)
                self.all.append(self._current)
            return self._current


engines = _Engines()
keep_at_exit(engines)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=engines.after_fork)
