"""The built-in components, which `hatch_build.py` compiles into the package."""

import mmap
from pathlib import Path

from haymow._wasm import Binary
from haymow.errors import LoadError

_BUILT_IN_FOLDER = Path(__file__).with_name("_builtin")
# A wheel has its own copy of the projects. A checkout has the originals.
_PROJECTS = _BUILT_IN_FOLDER / "projects"
if not _PROJECTS.is_dir():
    _PROJECTS = Path(__file__).parents[2] / "components"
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
    """Map the file, and take its digest from beside it: with a warm cache little of it is read."""
    try:
        sha256 = (_BUILT_IN_FOLDER / f"{name}.sha256").read_text("ascii").strip()
        with (_BUILT_IN_FOLDER / f"{name}.wasm").open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError):
        raise LoadError(
            f"The built-in {name} is missing from this installation. Install haymow again."
        ) from None
    return Binary(name, memoryview(mapped), sha256)
