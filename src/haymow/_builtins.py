"""The built-in components: their projects, and their binaries in a checkout and in a wheel.

Each has NAME.sha256, and in a checkout NAME.wasm. The binaries are nearly the same bytes, so a
wheel has one of them whole, and for each of the others NAME.delta, its differences from that one.
In a checkout, NAME.sources stands for the files that the binary was last found to be built from.
"""

import hashlib
import mmap
import os
import shutil
import struct
import sys
from collections.abc import Iterator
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
# What goes into every built-in beside its own project, from a checkout's root.
_SHARED_SOURCES = ("src/haymow_guest", "src/_haymow_wire", "src/haymow/authoring", "wit")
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
    if _IS_CHECKOUT and built_in_folder(name).is_dir():
        _bring_up_to_date(name)
    try:
        sha256 = _file(name, "sha256").read_text("ascii").strip()
        is_whole = _IS_CHECKOUT or name == _BASE
        return Binary(name, _map(_file(name, "wasm")) if is_whole else _unpack(name), sha256)
    except (OSError, ValueError, struct.error):
        raise LoadError(
            f"The built-in {name} is missing from this installation. Install haymow again."
        ) from None


def _bring_up_to_date(name: str) -> None:
    """Reading the sources is slow, so that is done only when a file's size or time has changed."""
    note, sources = _file(name, "sources"), _sources_state(built_in_folder(name))
    with suppress(OSError):
        if note.read_bytes() == sources and _file(name, "sha256").exists():
            return
    _remove_if_stale(name)
    if not (_file(name, "wasm").exists() and _file(name, "sha256").exists()):
        if sys.stderr and sys.stderr.isatty():
            print(f"Building {name}. That takes a few seconds, once.", file=sys.stderr)
        build_built_in(name)
    with suppress(OSError):  # A checkout that is read-only is checked each time.
        write_atomically(note, sources)


@cache
def _sources_state(project: Path) -> bytes:
    """Once for each process, which like an import does not follow later edits."""
    folders = [project, *(Path(__file__).parents[2] / it for it in _SHARED_SOURCES)]
    files = sorted(file for folder in folders for file in _files_in(str(folder)))
    return hashlib.sha256(repr(files).encode()).hexdigest().encode()


def _files_in(folder: str) -> Iterator[tuple[str, int, int]]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name == "__pycache__":
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from _files_in(entry.path)
            elif entry.is_file():
                yield entry.path, entry.stat().st_size, entry.stat().st_mtime_ns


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
        _remove_if_stale(name)
    return [name for name in BUILT_INS if not _file(name, "sha256").exists()]


def _remove_if_stale(name: str) -> None:
    if not _project(name).is_built(_file(name, "wasm")):
        try:
            _file(name, "sha256").unlink(missing_ok=True)  # First: it must never be stale.
            _file(name, "wasm").unlink(missing_ok=True)
        except OSError as error:
            raise _unwritable(name, error) from None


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
        raise _unwritable(name, error) from None


def _unwritable(name: str, error: OSError) -> LoadError:
    return LoadError(
        f"The built-in {name} cannot be built into {_BUILT_IN_FOLDER}: {error.strerror}."
        " Run `python hatch_build.py` as a user who can write there."
    )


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
