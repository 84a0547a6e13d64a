"""Compiles the built-in components into the package, when a wheel or an editable install is made.

`python hatch_build.py` does the same by hand. Either way, only what is stale is built.
"""

import hashlib
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parent
OUTPUT = ROOT / "src" / "haymow" / "_builtin"


def build_stale() -> list[Path]:
    """Return the files that the package needs."""
    sys.path.insert(0, str(ROOT / "src"))
    from haymow._atomic import write_atomically
    from haymow._builtins import BUILT_INS, built_in_folder, built_in_interface
    from haymow.authoring import Project

    files = []
    for name in BUILT_INS:
        component, digest = OUTPUT / f"{name}.wasm", OUTPUT / f"{name}.sha256"
        project = Project.at(built_in_folder(name), interface=built_in_interface(name))
        if not project.is_built(component):
            print(f"Building {component.name}", file=sys.stderr)
            binary = project.compile()
            digest.unlink(missing_ok=True)  # The host trusts it, so it must never be stale.
            write_atomically(component, binary)
        if not digest.exists():
            write_atomically(digest, hashlib.sha256(component.read_bytes()).hexdigest().encode())
        files += [component, digest]
    return files


class BuildHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        files = build_stale()
        if version != "editable":
            build_data["artifacts"] += [f"/{file.relative_to(ROOT).as_posix()}" for file in files]
            build_data["force_include"][str(ROOT / "wit")] = "haymow/authoring/wit"
            for file in ROOT.glob("components/*/**/*"):
                if file.suffix in (".py", ".toml"):
                    within = file.relative_to(ROOT / "components").as_posix()
                    build_data["force_include"][str(file)] = f"haymow/_builtin/projects/{within}"


if __name__ == "__main__":
    build_stale()
