"""The disk cache of compiled code.

An entry is wasmtime's serialized component or module, followed by a CRC-32.

The CRC covers the entry's name too, so that a file copied over another's name counts as damaged.

Loading an entry runs it as native code, so the folder is used only if no one else can write to it.
Whatever else goes wrong here costs a compile and nothing more.
"""

import hashlib
import logging
import os
import re
import stat
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import IO, TypeVar

# `_engine` must be imported before wasmtime. It checks whether the program imported wasmtime first,
# and a wrong answer turns Mach ports on, which aborts forked children on macOS.
from haymow.host._engine import SETTINGS

# isort: split
import wasmtime
from wasmtime import Engine, Module, WasmtimeError
from wasmtime.component import Component

from haymow._atomic import DRAFT_SUFFIX, write_atomically

_logger = logging.getLogger("haymow")

Code = TypeVar("Code", Component, Module)

_MOST_BYTES = 2 << 30
_PIECE = 1 << 18
_ABANDONED_SECONDS = 3600
_OURS = re.compile(rf"[0-9a-f]{{64}}\.(cwasm|\w+{re.escape(DRAFT_SUFFIX)})")


def cache_folder() -> Path:
    if chosen := os.environ.get("HAYMOW_CACHE_DIR"):
        return Path(os.path.realpath(os.path.expanduser(chosen)))
    from platformdirs import user_cache_dir

    return Path(os.path.realpath(user_cache_dir("haymow", appauthor=False)))


def entry_key(sha256: str, *wrapping: bytes) -> str:
    return hashlib.sha256(b"\0".join((_machine(), sha256.encode(), *wrapping))).hexdigest()


@cache
def _machine() -> bytes:
    """Identify the compiler and the CPU, so machines that share a home folder get an entry each."""
    features = ""
    with suppress(OSError), open("/proc/cpuinfo", errors="replace") as info:
        features = next((line for line in info if line.startswith(("flags", "Features"))), "")
    processor = os.uname().machine if hasattr(os, "uname") else ""
    return repr((_wasmtime_version(), SETTINGS, sys.platform, processor, features)).encode()


def _wasmtime_version() -> str:
    """Read wasmtime's version from its dist-info folder's name, which is faster than `version`."""
    found = list(Path(wasmtime.__file__).parent.parent.glob("wasmtime-*.dist-info"))
    return found[0].stem.partition("-")[2] if len(found) == 1 else version("wasmtime")


def why_untrusted(path: Path) -> str | None:
    """Why native code must not be loaded from this path, if there is a reason."""
    if not hasattr(os, "geteuid"):  # On Windows, a user's cache folder is private by its ACL.
        return None
    for place in (path, *path.parents):
        try:
            status = place.lstat()
        except OSError:
            continue
        # In a sticky folder such as /tmp, others cannot replace what is ours.
        is_sticky = place != path and status.st_mode & stat.S_ISVTX
        if status.st_uid not in (0, os.geteuid()):
            return f"{place} belongs to another user"
        if status.st_mode & stat.S_IWOTH and not is_sticky:
            return f"other users can write to {place}"
        is_shared = place == path or not _is_own_group(status.st_gid)
        if status.st_mode & stat.S_IWGRP and is_shared and not is_sticky:
            return f"other users of its group can write to {place}"
    return None


def _is_own_group(group_id: int) -> bool:
    """Return whether this is the user's private group, which many systems create."""
    import grp
    import pwd

    try:
        group, user = grp.getgrgid(group_id), pwd.getpwuid(os.geteuid())
    except KeyError:
        return False
    return group.gr_name == user.pw_name and set(group.gr_mem) <= {user.pw_name}


def fetch(kind: type[Code], engine: Engine, key: str) -> Code | None:
    path = _path(key)
    try:
        if not path.is_file() or why_untrusted(path.parent) or why_untrusted(path):
            return None
        code = _load(kind, engine, path)
    except (OSError, ValueError, WasmtimeError):
        return None
    with suppress(OSError):
        os.utime(path)  # `_trim` deletes the least recently used entries first.
    return code


def keep(key: str, code: Component | Module) -> None:
    """Record a use of code that is already in memory, and store it again if its entry is gone."""
    try:
        if not why_untrusted(cache_folder()):
            os.utime(_path(key))
    except FileNotFoundError:
        store(key, code)
    except OSError:
        pass  # A read-only cache is still usable.


def _path(key: str) -> Path:
    return cache_folder() / f"{key}.cwasm"


def _load(kind: type[Code], engine: Engine, path: Path) -> Code:
    """Load an entry from a private copy.

    wasmtime maps the file that it is given, so a later write to the entry would change running
    code.
    """
    if sys.platform != "win32":
        # `deserialize_file` copies the code once, where `deserialize` copies it three times. On
        # macOS it is also the only way for instances to share their initial memory. It can fail,
        # for example without /dev/fd, and then `deserialize` is used.
        with suppress(OSError, WasmtimeError), _unnamed_file() as copy:
            copy.writelines(_checked_pieces(path))
            copy.flush()
            return kind.deserialize_file(engine, f"/dev/fd/{copy.fileno()}")
    return kind.deserialize(engine, b"".join(_checked_pieces(path)))


def _unnamed_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("haymow-code"), "w+b")
    return tempfile.TemporaryFile()


def _checked_pieces(path: Path) -> Iterator[bytes]:
    """Yield an entry's code in pieces, then raise ValueError if its checksum is wrong."""
    with path.open("rb") as file:
        left, checksum = os.fstat(file.fileno()).st_size - 4, zlib.crc32(path.name.encode())
        while left > 0 and (piece := file.read(min(left, _PIECE))):
            left, checksum = left - len(piece), zlib.crc32(piece, checksum)
            yield piece
        if file.read() != checksum.to_bytes(4, "little"):
            raise ValueError(f"{path} is damaged")


def store(key: str, code: Component | Module) -> None:
    place = cache_folder()
    try:
        for missing in reversed([path for path in (place, *place.parents) if not path.exists()]):
            missing.mkdir(mode=0o700, exist_ok=True)
        if reason := why_untrusted(place):
            raise PermissionError(reason)
        path, data = _path(key), code.serialize()
        checksum = zlib.crc32(data, zlib.crc32(path.name.encode()))
        write_atomically(path, data, checksum.to_bytes(4, "little"), mode=0o600)
        _trim()
    except OSError as error:
        _warn_once(place, str(error.strerror or error))


@cache
def _warn_once(place: Path, reason: str) -> None:
    _logger.warning(
        "Compiled code is not cached in %s: %s. Set HAYMOW_CACHE_DIR to a folder that only you can"
        " write to.",
        place,
        reason,
    )


def cache_entries() -> dict[Path, os.stat_result]:
    """List the cache's files, leaving out any others that HAYMOW_CACHE_DIR holds."""
    found = {}
    for path in cache_folder().glob("*"):
        with suppress(FileNotFoundError):
            if _OURS.fullmatch(path.name):
                found[path] = path.stat()
    return found


def _trim() -> None:
    total = 0
    for path, status in sorted(cache_entries().items(), key=lambda entry: -entry[1].st_mtime):
        total += status.st_size
        is_old = time.time() - status.st_mtime > _ABANDONED_SECONDS
        if is_old if path.suffix == DRAFT_SUFFIX else total > _MOST_BYTES:
            with suppress(OSError):
                path.unlink()
