"""The files that a compiler may read, which decide whether a build is stale."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from haymow.authoring._manifest import Manifest
from haymow.authoring._sources import source_paths
from haymow.errors import LoadError


def read_inputs(
    manifest: Manifest,
    is_input: Callable[[str], bool],
    dependencies: Callable[[Path], Iterable[str]],
) -> dict[str, bytes]:
    """Read a build's inputs, keyed by relative path. Any file counts, since source can embed it.

    `dependencies` gives the other folders that a folder's package is built from.
    """
    root = manifest.folder.resolve()
    folders, inputs = [root], {}
    for folder in folders:
        for path in source_paths(folder):
            name = Path(os.path.relpath(path, root)).as_posix()
            # A .wasm file may be the output of `haymow build -o`. Counting it would make every
            # build stale at once.
            if path.suffix != ".wasm" and is_input(name):
                inputs[name] = path.read_bytes()
        others = {(folder / other).resolve() for other in dependencies(folder)}
        folders += sorted(other for other in others if other.is_dir() and other not in folders)
    check_interface(manifest, inputs)
    return inputs


def check_interface(manifest: Manifest, inputs: dict[str, bytes]) -> None:
    interface = f"hayride:ai/context@{manifest.interface}"
    if not any(interface.encode() in inputs[name] for name in inputs if name.endswith(".wit")):
        command = f"haymow new --lang {manifest.language} --wit {manifest.interface}"
        raise LoadError(
            f"{manifest.path} asks for {interface}, which {manifest.folder / 'wit'} lacks. "
            f"Copy wit/ from the output of `{command}`."
        )
