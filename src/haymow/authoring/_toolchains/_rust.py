"""Building a Rust project with Cargo. Rust's own linker makes the component."""

import json
import tomllib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from haymow.authoring._describing import FoundSettings
from haymow.authoring._manifest import Manifest
from haymow.authoring._toolchains._inputs import read_inputs
from haymow.authoring._toolchains._programs import Program, not_on_path, require

INSTALL_RUST = "Install Rust with rustup (https://rustup.rs)."
_INSTALL_TARGET = (
    "Run `rustup target add wasm32-wasip2`, or with conda,"
    " `conda install rust-std-wasm32-unknown-unknown`."
)
# A build uses the first of these targets that is installed. Only wasm32-wasip2 has files, clocks
# and `println!`.
_TARGETS = {
    "wasm32-wasip2": (),
    "wasm32-unknown-unknown": ("-C", "linker=wasm-component-ld"),
}


class RustBuild:
    """Reads everything that goes into the component, and compiles it when asked."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self.inputs = read_inputs(manifest, _is_input, _path_dependencies)

    def settings(self) -> FoundSettings:
        """Return no settings: Rust source is not scanned, so the manifest must declare them."""
        return FoundSettings({}, is_complete=False)

    def compile(self) -> bytes:
        folder = self._manifest.folder
        target = choose_target(folder)
        output = Program("cargo", folder).run(
            *("rustc", "--lib", "--crate-type", "cdylib", "--release", "--target", target),
            *("--quiet", "--color", "never", "--message-format", "json-render-diagnostics"),
            *("--", *_TARGETS[target]),
        )
        # Cargo writes this file as it builds, which must not make the build stale.
        if (lock := folder / "Cargo.lock").is_file():
            self.inputs[lock.name] = lock.read_bytes()
        events = [json.loads(line) for line in output.split("\n") if line.startswith('{"reason"')]
        files = [name for event in events for name in event.get("filenames", ())]
        return Path([name for name in files if name.endswith(".wasm")][-1]).read_bytes()


def choose_target(folder: Path) -> str:
    missing = not_on_path({"cargo": INSTALL_RUST, "rustc": INSTALL_RUST})
    libraries = partial(Program("rustc", folder).run, "--print", "target-libdir", "--target")
    asked = () if "rustc" in missing else _TARGETS
    target = next((it for it in asked if Path(libraries(it).strip()).is_dir()), "")
    require(folder, missing if target else missing | {"a WebAssembly target": _INSTALL_TARGET})
    return target


def _is_input(name: str) -> bool:
    return name != "README.md"


def _path_dependencies(folder: Path) -> Iterator[str]:
    try:
        document = tomllib.loads((folder / "Cargo.toml").read_text("utf-8-sig"))
    except (OSError, ValueError):
        return  # Cargo will say what is wrong.
    yield from _paths_in(document)


def _paths_in(table: dict[str, Any]) -> Iterator[str]:
    """Yield every `path` value at any depth, to cover target, workspace and patch tables."""
    for key, value in table.items():
        if key == "path" and isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            yield from _paths_in(value)
