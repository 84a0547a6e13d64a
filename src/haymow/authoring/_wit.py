"""The WIT of each interface version."""

import re
from pathlib import Path

from _haymow_wire import VERSIONS, has_final
from haymow.authoring._trees import read_tree

OLDEST, NEWEST = VERSIONS[0], VERSIONS[-1]


def wit_files(version: str) -> dict[str, bytes]:
    """Return the WIT files of an interface version.

    Only the oldest and the newest are stored. The others are derived from the newest, by changing
    the version number and removing `final` where they lack it.
    """
    files = read_tree(_root() / (OLDEST if version == OLDEST else NEWEST), "*.wit")
    for name, text in files.items():
        text = text.replace(NEWEST.encode(), version.encode())
        files[name] = text if has_final(version) else re.sub(rb" *final: bool,\r?\n", b"", text)
    return files


def checkpoint_wit_files() -> dict[str, bytes]:
    """Return the checkpoint package's files, with the paths that they take beside `wit_files`."""
    files = read_tree(_root() / "checkpoint", "*.wit")
    return {f"deps/checkpoint/{name}": text for name, text in files.items()}


def _root() -> Path:
    here = Path(__file__).parent
    # A wheel has its own copy. A checkout has the original.
    return here / "wit" if (here / "wit").is_dir() else here.parents[2] / "wit"
