"""Compiles the built-in components into the package, when a wheel or an editable install is made.

`python hatch_build.py` does the same by hand. Either way, only what is stale is built.
With HAYMOW_DEFER_BUILDS set, an editable install leaves each to be built when it is first loaded.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT / "src"))

from haymow import _builtins  # noqa: E402


def build_stale() -> None:
    def build(name: str) -> None:
        print(f"Building {name}.wasm", file=sys.stderr)
        _builtins.build_built_in(name)

    # A build keeps two cores busy for only part of its time, and takes half a gigabyte.
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(build, _builtins.remove_stale()))


class BuildHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._stage = TemporaryDirectory(prefix="haymow-wheel-")
        if version == "editable" and os.environ.get("HAYMOW_DEFER_BUILDS"):
            _builtins.remove_stale()
            return
        build_stale()
        if version != "editable":
            _builtins.pack_built_ins(Path(self._stage.name))
            build_data["force_include"][self._stage.name] = "haymow/_builtin"
            build_data["force_include"][str(ROOT / "wit")] = "haymow/authoring/wit"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._stage.cleanup()


if __name__ == "__main__":
    build_stale()
