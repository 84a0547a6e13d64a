"""Finding and reading one component's binary."""

import hashlib
import os
import re
import stat
from collections.abc import Sequence
from pathlib import Path

from haymow._builtins import BUILT_INS, read_built_in
from haymow._loading._names import built_in_named
from haymow._terminal import printable, size_text
from haymow._wasm import Binary
from haymow.errors import LoadError
from haymow.host import Component

Source = str | os.PathLike[str] | bytes | type
Stack = Source | Component | Sequence[Source | Component]

# Two letters at least before the colon, which leaves C:name to Windows.
_REGISTERED = re.compile(r"[^:/\\]{2,}:[^:/\\]+")
_LARGEST_FILE = 512 << 20
_CHUNK = 1 << 20


def check_digest(name: str, data: bytes | memoryview, expected: str) -> None:
    actual = hashlib.sha256(data).hexdigest()
    if actual != str(expected).strip().lower().removeprefix("sha256:"):
        raise LoadError(
            f"{name} has the SHA-256 digest {actual}, not {printable(str(expected))}."
            " If you trust this file, pin its digest instead."
        )


def read(source: Source) -> Binary:
    if isinstance(source, bytes | bytearray | memoryview):
        name, data = "the component", bytes(source)
    elif isinstance(source, type):
        raise LoadError(
            f"{source.__name__} is a class, which can only run in this process. If you trust it,"
            " pass sandbox=False. Otherwise give its project's folder."
        )
    elif not isinstance(source, str | os.PathLike):
        raise LoadError(f"A component is a path, a name or bytes, not a {type(source).__name__}.")
    elif built_in := built_in_named(source):
        return read_built_in(built_in)
    else:
        name = printable(os.fsdecode(source))
        data = _read_file(_locate(source), name)
    return Binary(name, data, hashlib.sha256(data).hexdigest())


def path_of(source: str | os.PathLike[str]) -> Path:
    text = os.fsdecode(source)
    if not text:
        raise LoadError("The component's name is empty. Give a .wasm file, or a built-in.")
    return Path(os.path.expanduser(text))


def _locate(source: str | os.PathLike[str]) -> Path:
    path = path_of(source)
    if os.path.isdir(path):
        from haymow.authoring import build_folder

        return build_folder(path)
    if isinstance(source, str) and _REGISTERED.fullmatch(source) and not os.path.exists(path):
        from haymow.authoring import find_registered

        try:
            return find_registered(source)
        except LoadError as error:
            if not source.startswith("haymow:"):
                raise
            raise LoadError(f"{error} Nor is it a built-in: {', '.join(BUILT_INS)}.") from None
    return path


def _read_file(path: Path, name: str) -> bytes:
    try:
        status = path.stat()
        if stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode):
            raise LoadError(f"{name} is a device, not a component's file.")
        _check_size(status.st_size, name)
        with path.open("rb") as file:
            chunks = [file.read(status.st_size)]
            size = len(chunks[0])
            while chunk := file.read(_CHUNK):  # A pipe does not tell its size.
                chunks.append(chunk)
                _check_size(size := size + len(chunk), name)
        return b"".join(chunks)
    except FileNotFoundError:
        raise LoadError(
            f"{name} was not found. Give a .wasm file, a project's folder, a registered"
            f" namespace:name, or a built-in: {', '.join(BUILT_INS)}."
        ) from None
    except MemoryError:
        raise LoadError(f"{name} is too large for the memory that this process may use.") from None
    except (OSError, ValueError) as error:
        raise LoadError(f"{name} cannot be read: {getattr(error, 'strerror', error)}.") from None


def _check_size(size: int, name: str) -> None:
    if size > _LARGEST_FILE:
        raise LoadError(
            f"{name} is larger than the limit of {size_text(_LARGEST_FILE)} for a component."
            " Give the .wasm file that the build made."
        )
