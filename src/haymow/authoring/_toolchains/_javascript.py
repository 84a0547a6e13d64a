"""Building a JavaScript project with componentize-js, which the project itself depends on."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from haymow.authoring._describing import FoundSettings
from haymow.authoring._manifest import Manifest
from haymow.authoring._sources import own_sources
from haymow.authoring._toolchains._inputs import check_interface
from haymow.authoring._toolchains._programs import not_on_path, require
from haymow.errors import LoadError

INSTALL_NODE = "Install Node.js 20 or newer, with npm, from https://nodejs.org."

# The tool is run directly, because `jco componentize` runs an older copy of it.
_TOOL = Path("node_modules", "@bytecodealliance", "componentize-js", "src", "cli.js")


class JavaScriptBuild:
    """Reads everything that goes into the component, and compiles it when asked."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self.inputs = own_sources(manifest.folder, ".js", ".mjs", ".wit")
        self.inputs[manifest.path.name] = manifest.path.read_bytes()
        if not (manifest.folder / manifest.entry).is_file():
            raise LoadError(
                f"{manifest.folder} has no {manifest.entry}. Add it, or name the policy's file "
                'with "entry" under "haymow" in package.json.'
            )
        check_interface(manifest, self.inputs)

    def settings(self) -> FoundSettings:
        """Return no settings: JavaScript is not scanned, so the manifest must declare them."""
        return FoundSettings({}, is_complete=False)

    def compile(self) -> bytes:
        folder = self._manifest.folder
        missing, node = not_on_path({"node": INSTALL_NODE}), shutil.which("node") or ""
        if node:
            self._check_syntax(node)
        # haymow never runs `npm install` itself: loading a folder must not run packages' scripts.
        above = (folder.resolve(), *folder.resolve().parents)
        tool = next((place / _TOOL for place in above if (place / _TOOL).is_file()), None)
        if not tool:
            missing["componentize-js"] = "Run `npm install` in the project's folder."
        require(folder, missing)
        with tempfile.TemporaryDirectory(prefix="haymow-build-") as stage:
            output = Path(stage, "out.wasm")
            done = self._run(
                *(node, str(tool), self._manifest.entry, "--out", str(output)),
                *("--wit", "wit", "--world-name", self._manifest.world),
                # These features would import wasi:http, which the host does not provide.
                *("--disable", "http", "fetch-event"),
            )
            if done.returncode:
                raise LoadError(f"{folder}: componentize-js failed.\n{_essence(done.stdout)}")
            return output.read_bytes()

    def _check_syntax(self, node: str) -> None:
        for name in self.inputs:
            if name.endswith((".js", ".mjs")):
                done = self._run(node, "--check", f"./{name}")
                line = re.search(r":(\d+)\r?\n", done.stdout)
                cause = re.search(r"^SyntaxError.*", done.stdout, re.MULTILINE)
                if done.returncode and line and cause:
                    where = f"{self._manifest.folder / name}:{line[1]}"
                    raise LoadError(f"{where}: {cause[0].strip()}.")

    def _run(self, *command: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run(
            command,
            cwd=self._manifest.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            check=False,
        )


def _essence(output: str) -> str:
    """Return the first lines of the tool's output, without its own stack trace."""
    lines = [line for line in output.splitlines() if line.strip()]
    return "\n".join([line for line in lines if not re.match(r"\s+at |\s+\d+: ", line)][:20])
