"""The built-in components, which `hatch_build.py` compiles into the package."""

import mmap
from pathlib import Path

from haymow._wasm import Binary
from haymow.errors import LoadError

BUILT_INS = ("in-memory", "in-memory-0.0.60", "window")
_BUILT_IN_FOLDER = Path(__file__).with_name("_builtin")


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
