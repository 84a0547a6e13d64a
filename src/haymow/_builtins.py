"""The built-in components: their projects, and their binaries in a checkout and in a wheel.

Each has NAME.sha256, and in a checkout NAME.wasm. The binaries are nearly the same bytes, so a
wheel has one of them whole, and for each of the others NAME.delta, its differences from that one.
"""

import hashlib
import mmap
import shutil
import struct
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from haymow._atomic import write_atomically
from haymow._wasm import Binary, apply_delta, make_delta
from haymow.errors import LoadError

if TYPE_CHECKING:
    from haymow.authoring import Project

_BASE = "in-memory"
_BUILT_IN_FOLDER = Path(__file__).with_name("_builtin")
_IS_CHECKOUT = not (_BUILT_IN_FOLDER / "projects").is_dir()
_PROJECTS = (
    Path(__file__).parents[2] / "components" if _IS_CHECKOUT else _BUILT_IN_FOLDER / "projects"
)
# name: (project, interface version), for a project that is also built for an older interface.
_VARIANTS = {"in-memory-0.0.60": ("in-memory", "0.0.60")}

BUILT_INS = tuple(
    sorted([*_VARIANTS, *(file.parent.name for file in _PROJECTS.glob("*/pyproject.toml"))])
)


def built_in_folder(name: str) -> Path:
    """The project that a built-in is made from."""
    return _PROJECTS / (_VARIANTS[name][0] if name in _VARIANTS else name)


def built_in_interface(name: str) -> str | None:
    """The built-in's interface version, where that is not the one that its project names."""
    return _VARIANTS[name][1] if name in _VARIANTS else None


def read_built_in(name: str) -> Binary:
    """The whole component. Its digest is the stored one, since hashing would slow a warm start."""
    if _IS_CHECKOUT and not _file(name, "sha256").exists() and built_in_folder(name).is_dir():
        if sys.stderr and sys.stderr.isatty():
            print(f"Building {name}. That takes a few seconds, once.", file=sys.stderr)
        build_built_in(name)
    try:
        sha256 = _file(name, "sha256").read_text("ascii").strip()
        is_whole = _IS_CHECKOUT or name == _BASE
        return Binary(name, _map(_file(name, "wasm")) if is_whole else _unpack(name), sha256)
    except (OSError, ValueError, struct.error):
        raise LoadError(
            f"The built-in {name} is missing from this installation. Install haymow again."
        ) from None


def _file(name: str, kind: str) -> Path:
    return _BUILT_IN_FOLDER / f"{name}.{kind}"


def _map(path: Path) -> memoryview:
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


@cache
def _unpack(name: str) -> bytes:
    return apply_delta(_map(_file(_BASE, "wasm")), _map(_file(name, "delta")))


def _project(name: str) -> "Project":
    from haymow.authoring import Project  # Slow to import, and only a checkout needs it.

    return Project.at(built_in_folder(name), interface=built_in_interface(name))


def remove_stale() -> list[str]:
    """Delete each binary whose sources have changed. Return the names that need a build."""
    for name in BUILT_INS:
        if not _project(name).is_built(_file(name, "wasm")):
            _file(name, "sha256").unlink(missing_ok=True)  # First: it must never be stale.
            _file(name, "wasm").unlink(missing_ok=True)
    return [name for name in BUILT_INS if not _file(name, "sha256").exists()]


def build_built_in(name: str) -> None:
    """Builds differ from run to run, so of processes that race, all take the first one's."""
    binary = _file(name, "wasm")
    try:
        if not binary.exists():
            with suppress(FileExistsError):
                write_atomically(binary, _project(name).compile(), replace=False)
        digest = hashlib.sha256(binary.read_bytes()).hexdigest()
        write_atomically(_file(name, "sha256"), digest.encode())
    except OSError as error:
        raise LoadError(
            f"The built-in {name} cannot be built into {_BUILT_IN_FOLDER}: {error.strerror}."
            " Run `python hatch_build.py` as a user who can write there."
        ) from None


def pack_built_ins(folder: Path) -> None:
    """Write what a wheel has in place of a checkout's `_builtin` folder."""
    base = _file(_BASE, "wasm").read_bytes()
    (folder / f"{_BASE}.wasm").write_bytes(base)
    for name in BUILT_INS:
        shutil.copy(_file(name, "sha256"), folder)
        if name != _BASE:
            delta = make_delta(base, _file(name, "wasm").read_bytes())
            (folder / f"{name}.delta").write_bytes(delta)
    left_out = shutil.ignore_patterns(".*", "__pycache__", "dist")
    shutil.copytree(_PROJECTS, folder / "projects", ignore=left_out)
