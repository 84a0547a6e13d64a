"""Native code on disk. An entry is wasmtime's serialized component, then a CRC-32 of it.

Loading an entry runs it as native code, so the folder is used only if no one else can write to it.
Whatever else goes wrong here costs a compile and nothing more.
"""

import hashlib
import logging
import mmap
import os
import re
import stat
import sys
import time
import zlib
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

from wasmtime import Engine, WasmtimeError
from wasmtime.component import Component

from haymow._atomic import DRAFT_SUFFIX, write_atomically
from haymow.host._engine import SETTINGS

_logger = logging.getLogger("haymow")

_MOST_BYTES = 2 << 30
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
    """With the CPU in the key, machines that share a home folder keep an entry each."""
    features = ""
    with suppress(OSError), open("/proc/cpuinfo", errors="replace") as info:
        features = next((line for line in info if line.startswith(("flags", "Features"))), "")
    processor = os.uname().machine if hasattr(os, "uname") else ""
    return repr((version("wasmtime"), SETTINGS, sys.platform, processor, features)).encode()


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
    """Many systems give each user a group of their own, and make new folders writable by it."""
    import grp
    import pwd

    try:
        group, user = grp.getgrgid(group_id), pwd.getpwuid(os.geteuid())
    except KeyError:
        return False
    return group.gr_name == user.pw_name and set(group.gr_mem) <= {user.pw_name}


def fetch(engine: Engine, key: str) -> Component | None:
    path = cache_folder() / f"{key}.cwasm"
    try:
        if not path.is_file() or why_untrusted(path.parent) or why_untrusted(path):
            return None
        with (
            path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped,
            memoryview(mapped) as entry,
        ):
            if _checksum(entry[:-4]) != entry[-4:]:
                return None
        component = Component.deserialize_file(engine, str(path))
    except (OSError, ValueError, WasmtimeError):
        return None
    with suppress(OSError):
        path.touch()  # The entries that were used longest ago go first.
    return component


def _checksum(code: bytearray | memoryview) -> bytes:
    return zlib.crc32(code).to_bytes(4, "little")


def store(key: str, component: Component) -> None:
    place = cache_folder()
    try:
        for missing in reversed([path for path in (place, *place.parents) if not path.exists()]):
            missing.mkdir(mode=0o700, exist_ok=True)
        if reason := why_untrusted(place):
            raise PermissionError(reason)
        code = component.serialize()
        write_atomically(place / f"{key}.cwasm", code, _checksum(code), mode=0o600)
        _trim()
    except OSError as error:
        _logger.warning(
            "Compiled code is not cached in %s: %s. Set HAYMOW_CACHE_DIR to a folder that only"
            " you can write to.",
            place,
            error.strerror or error,
        )


def cache_entries() -> dict[Path, os.stat_result]:
    """Only haymow's own files, since HAYMOW_CACHE_DIR may hold others."""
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
