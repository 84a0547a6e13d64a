"""Captures what a guest prints, in a file that is emptied as it grows.

A file is used because wasmtime's output callback panics when the process exits.
"""

import logging
import os
import sys
import tempfile
import weakref
from contextlib import suppress

from wasmtime import WasiConfig

from haymow._terminal import printable

_logger = logging.getLogger("haymow.guest")

_KEPT_BYTES = 8 << 10
_LOGGED_LINES = 100


class Output:
    def __init__(self, wasi: WasiConfig, name: str) -> None:
        self._name = name
        self._seen = 0
        self._unlogged = b""
        self._skipped = 0
        self._tail = b""
        self._descriptor, path = tempfile.mkstemp(prefix="haymow-")
        self.close = weakref.finalize(self, _remove, self._descriptor, path)
        # The file stays open at exit, since an `atexit` handler may still use the context. Windows
        # is the exception: there the file could not be unlinked while open, and must be removed.
        self.close.atexit = sys.platform == "win32"
        try:
            _keep_descriptors_free(self._descriptor)
            wasi.stderr_file = path
        except BaseException:
            self.close()
            raise
        with suppress(PermissionError):  # Windows cannot unlink an open file.
            os.unlink(path)

    def drain(self) -> None:
        """Keep the tail of the new output, and truncate the file to free its disk space."""
        if not self.close.alive:
            return  # The descriptor is closed, and its number may have been reused.
        try:
            size = os.lseek(self._descriptor, 0, os.SEEK_END)  # Quicker than `fstat`.
            if size <= self._seen:
                return
            start = max(self._seen, size - _KEPT_BYTES)
            # Truncating leaves NULs before the guest's next write.
            new = _read(self._descriptor, start, size - start).lstrip(b"\0")
            waiting = self._unlogged + new
            self._skipped += start - self._seen + max(len(waiting) - _KEPT_BYTES, 0)
            self._unlogged = waiting[-_KEPT_BYTES:]
            self._tail = (self._tail + new)[-_KEPT_BYTES:]
            # The guest writes on at its own offset, which leaves a hole that takes no space.
            self._seen = size
            os.ftruncate(self._descriptor, 0)
        except OSError:
            pass  # Lost output must not fail a call.

    def log(self, *, trapped: bool = False) -> None:
        self.drain()
        if not self._unlogged:
            return
        lines = self._unlogged.decode(errors="replace").removesuffix("\n").split("\n")
        if self._skipped or len(lines) > _LOGGED_LINES:
            lines = ["(earlier output was left out)", *lines[-_LOGGED_LINES:]]
        self._unlogged, self._skipped = b"", 0
        for line in lines:
            _logger.info("%s: %s", self._name, printable(line), extra={"trapped": trapped})

    def tail(self) -> str:
        return printable(self._tail.decode(errors="replace"))


def _keep_descriptors_free(newest: int) -> None:
    """Double the soft limit on open files once half is in use. Each context takes two."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if soft != hard and 0 < soft <= 2 * newest:
            wanted = 2 * soft if hard == resource.RLIM_INFINITY else min(2 * soft, hard)
            with suppress(ValueError, OSError):  # macOS has a ceiling below its hard limit.
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _read(descriptor: int, start: int, size: int) -> bytes:
    if hasattr(os, "pread"):
        return os.pread(descriptor, size, start)
    os.lseek(descriptor, start, os.SEEK_SET)
    return os.read(descriptor, size)


def _remove(descriptor: int, path: str) -> None:
    os.close(descriptor)
    with suppress(OSError):
        os.unlink(path)
