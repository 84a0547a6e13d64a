"""Building a Python project with componentize-py."""

import json
import os
import re
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from _haymow_wire.build import DEPENDENCIES, OWN, REPORT, SHORTCUTS_SECTION
from haymow._wasm import encode_name, encode_section
from haymow._wasm.wit import CHECKPOINT_INTERFACE
from haymow.authoring import _patches
from haymow.authoring._describing import FoundSettings
from haymow.authoring._manifest import Manifest
from haymow.authoring._source import PythonSource, find_settings, first_mistake, sdk_files
from haymow.authoring._trees import write_tree
from haymow.authoring._wit import checkpoint_wit_files, wit_files
from haymow.errors import LoadError

# componentize-py looks for the resources in a module named after the interface, and for a class of
# that name in the application. The interface is renamed to this, so that a project can have its own
# `context.py`.
_RESOURCES = "haymow_context"
_GLUE = {
    f"{_RESOURCES}.py": "from haymow_guest._runtime import ExportedContext as Context\n"
    "from haymow_guest._runtime import ExportedError as Error\n",
    "_haymow_app.py": "from haymow_guest._startup import start\n"
    "start({entry!r}, {version!r}, is_filter={is_filter}, has_checkpoints={has_checkpoints},"
    " marks={marks!r})\n"
    "class HaymowContext: pass\n"
    "if {has_checkpoints}:\n"
    "    from haymow_guest._checkpoints import ExportedState as HaymowState\n",
}
_WITH_CHECKPOINTS = """package hayride:contexts@0.0.1;
world with-checkpoints {{ include {world}; export {interface}; }}
"""
_RUN = "import sys, componentize_py; sys.exit(componentize_py.script())"


class _World(NamedTuple):
    is_filter: bool
    has_checkpoints: bool
    marks: list[str]


class PythonBuild:
    """Reads everything that goes into the component, and compiles it when asked."""

    def __init__(self, manifest: Manifest) -> None:
        # `packaging` is slow to import, and a policy with no sandbox needs only its manifest.
        from haymow.authoring._dependencies import dependency_files

        self._manifest = manifest
        self._source = source = PythonSource(manifest)
        self._dependencies = dependency_files(manifest)
        entry = source.files[source.entry_file]
        clues = {"calls": rb"calls=True", "hidden": rb"class .*\(.*\bRedactor\b"}
        self.world = _World(
            is_filter=bool(re.search(rb"class .*\(.*\b(Filter|Redactor)\b", entry)),
            has_checkpoints=any(b"checkpoints=True" in text for text in source.files.values()),
            marks=[name for name, clue in clues.items() if re.search(clue, entry)],
        )
        trees = {
            "wit": wit_files(manifest.interface) | checkpoint_wit_files(),
            "sdk": sdk_files(),
            "own": source.files,
            "dependencies": self._dependencies,
        }
        self.inputs = {f"{top}/{name}": data for top in trees for name, data in trees[top].items()}

    def settings(self) -> FoundSettings:
        return find_settings(self._source, self._dependencies)

    def compile(self) -> bytes:
        if mistake := first_mistake(self._source, self._manifest.entry, self._dependencies):
            raise LoadError(self._explain(mistake._asdict() | {"file": OWN + mistake.file}))
        if (installed := metadata.version("componentize-py")) != _patches.COMPONENTIZE_PY:
            raise LoadError(
                f"haymow builds with componentize-py {_patches.COMPONENTIZE_PY}, and {installed} "
                f"is installed. Run `pip install componentize-py=={_patches.COMPONENTIZE_PY}`."
            )
        with tempfile.TemporaryDirectory(prefix="haymow-build-") as name:
            stage = Path(name)
            write_tree(stage, self.inputs)
            # The WIT world has to be chosen before the policy is imported, so it is guessed from
            # the source. If the guess is wrong, the guest reports the right world and the build
            # runs again.
            report = self._componentize(stage, self.world)
            if report and report.get("other_world"):
                self.world = _World(*report["other_world"])
                report = self._componentize(stage, self.world)
            if report:
                raise LoadError(self._explain(report))
            binary = _patches.patch((stage / "out.wasm").read_bytes())
        return binary + encode_section(0, encode_name(SHORTCUTS_SECTION))

    def _componentize(self, stage: Path, world: _World) -> dict[str, Any] | None:
        entry, version = self._manifest.entry, self._manifest.interface
        for name, text in _GLUE.items():
            text = text.format(entry=entry, version=version, **world._asdict())
            (stage / "sdk" / name).write_text(text, "utf-8")
        world_name, options = "filter" if world.is_filter else "in-memory", []
        if world.has_checkpoints:
            text = _WITH_CHECKPOINTS.format(world=world_name, interface=CHECKPOINT_INTERFACE)
            (stage / "wit" / "with-checkpoints.wit").write_text(text, "utf-8")
            world_name = "with-checkpoints"
            options = ["--export-interface-name", f"{CHECKPOINT_INTERFACE}=haymow_state"]
        (stage / "dependencies").mkdir(exist_ok=True)
        # Give componentize-py an empty environment, or it bundles from this process's
        # site-packages.
        (stage / "env" / "lib" / "site-packages").mkdir(parents=True, exist_ok=True)
        done = subprocess.run(
            [
                *(sys.executable, "-P", "-c", _RUN, "--quiet"),
                *("--wit-path", "wit", "--world", world_name, *options),
                *("--export-interface-name", f"hayride:ai/context@{version}={_RESOURCES}"),
                *("componentize", "_haymow_app", "--output", "out.wasm"),
                *("-p", "sdk", "-p", "own", "-p", "dependencies"),
            ],
            cwd=stage,
            env={**os.environ, "VIRTUAL_ENV": str(stage / "env"), "RUST_BACKTRACE": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if done.returncode == 0:
            return None
        output = (done.stdout + done.stderr).decode(errors="replace")
        if found := re.search(f"^\\s*{REPORT}(.*)", output, re.MULTILINE):
            report: dict[str, Any] = json.loads(found[1])
            return report
        ending = "\n".join(output.strip().splitlines()[-30:])
        return {"cause": f"componentize-py ended with status {done.returncode}.\n{ending}"}

    def _explain(self, report: dict[str, Any]) -> str:
        file = report.get("file") or ""
        if file.startswith(OWN):
            where = str(self._source.root / file.removeprefix(OWN))
        else:
            where = file.removeprefix(DEPENDENCIES) or str(self._manifest.folder)
        if report.get("line"):
            where += f":{report['line']}"
        advice = ""
        if report.get("in_stdlib"):
            advice = " That part of the standard library does not exist inside a component."
        elif report.get("missing") == "haymow":
            advice = " A component imports haymow_guest: haymow itself is the host."
        elif report.get("missing"):
            advice = (
                " Only the project's own modules and the pure-Python packages in "
                "[project] dependencies of its pyproject.toml are bundled."
            )
        return f"{where}: {report['cause'].rstrip('.')}.{advice}"
