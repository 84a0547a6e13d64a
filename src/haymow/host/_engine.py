"""The wasmtime engine that this process compiles with."""

import os
import sys
import threading

# On macOS wasmtime aborts in a forked child if Mach ports are on, and in any process whose engines
# disagree about them. A program that has imported wasmtime itself may make an engine with the
# default, which is on. To tell, this module must be the first of haymow's to import wasmtime.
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


class _Engines:
    """A forked child needs an engine of its own, and still runs code from its parent's."""

    def __init__(self) -> None:
        self.all: list[Engine] = []
        self._lock = threading.Lock()
        self._current: Engine | None = None
        self._is_forked = False

    def after_fork(self) -> None:
        """The threads that wasmtime compiles with do not survive a fork."""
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
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=engines.after_fork)
