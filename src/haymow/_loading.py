"""`load`: from whatever names a component to a `Component`."""

import hashlib
import os
import re
import stat
from collections.abc import Mapping
from pathlib import Path

from haymow._builtins import BUILT_INS, read_built_in
from haymow._terminal import printable
from haymow._wasm import Binary
from haymow.errors import LoadError
from haymow.host import Component, Limits, Mounts, Stage, grant, program_for, stage_of

__all__ = ["Source", "check_digest", "load", "read"]

Source = str | os.PathLike[str] | bytes

# Two letters at least before the colon, which leaves C:name to Windows.
_REGISTERED = re.compile(r"[^:/\\]{2,}:[^:/\\]+")


def load(
    source: Source,
    *,
    env: Mapping[str, str] | None = None,
    mounts: Mounts | None = None,
    limits: Limits | None = None,
    sha256: str | None = None,
    inner: Source | Component | None = None,
) -> Component:
    """Compile a component, or take it from the cache. None of its code runs yet.

    Args:
        source: A .wasm file, its bytes, a project's folder, a built-in ("in-memory",
            "in-memory-0.0.60" or "window"), or a registered "namespace:name[@version]".
        env: The component's settings. It sees no other variable.
        mounts: Folders that it may use, by the path that it sees. Read-only unless a `Mount` says
            otherwise.
        limits: Its time and memory.
        sha256: The hex digest that the binary must have.
        inner: For a filter, the component behind it. A source gets `limits`, but neither `env`
            nor `mounts`.
    """
    grants = grant(env, mounts, limits)
    binary = read(source)
    if sha256 is not None:
        check_digest(binary, sha256)
    program = program_for(binary.data, binary.sha256, binary.name)
    if inner is not None and not isinstance(inner, Component):
        inner = load(inner, limits=limits)
    return Component(Stage(program, binary.name, grants, stage_of(inner) if inner else None))


def check_digest(binary: Binary, expected: str) -> None:
    actual = hashlib.sha256(binary.data).hexdigest()
    if actual != str(expected).strip().lower().removeprefix("sha256:"):
        raise LoadError(
            f"{binary.name} has the SHA-256 digest {actual}, not {printable(str(expected))}."
            " If you trust this file, pin its digest instead."
        )


def read(source: Source) -> Binary:
    if isinstance(source, bytes | bytearray | memoryview):
        name, data = "the component", bytes(source)
    elif not isinstance(source, str | os.PathLike):
        raise LoadError(f"A component is a path, a name or bytes, not a {type(source).__name__}.")
    elif source in BUILT_INS:
        return read_built_in(str(source))
    else:
        name = printable(os.fsdecode(source))
        data = _read_file(_locate(source), name)
    return Binary(name, data, hashlib.sha256(data).hexdigest())


def _locate(source: str | os.PathLike[str]) -> Path:
    text = os.fsdecode(source)
    if not text:
        raise LoadError("The component's name is empty. Give a .wasm file, or a built-in.")
    path = Path(os.path.expanduser(text))
    if os.path.isdir(path):
        from haymow.authoring import build_folder

        return build_folder(path)
    if isinstance(source, str) and _REGISTERED.fullmatch(text) and not os.path.exists(path):
        from haymow.authoring import find_registered

        return find_registered(text)
    return path


def _read_file(path: Path, name: str) -> bytes:
    try:
        if stat.S_ISCHR(path.stat().st_mode):
            raise LoadError(f"{name} is a device, not a component's file.")
        return path.read_bytes()
    except FileNotFoundError:
        raise LoadError(
            f"{name} was not found. Give a .wasm file, a project's folder, a registered"
            f" namespace:name, or a built-in: {', '.join(BUILT_INS)}."
        ) from None
    except (OSError, ValueError) as error:
        raise LoadError(f"{name} cannot be read: {getattr(error, 'strerror', error)}.") from None
