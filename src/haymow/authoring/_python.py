"""Building a Python project with componentize-py."""

import json
import os
import re
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

from _haymow_wire.build import DEPENDENCIES, FORWARDING_SECTION, OWN, REPORT
from haymow._wasm import encode_name, encode_section
from haymow.authoring import _patches
from haymow.authoring._describing import FoundSettings
from haymow.authoring._manifest import Manifest
from haymow.authoring._source import PythonSource, find_settings, first_mistake, sdk_files
from haymow.authoring._trees import write_tree
from haymow.authoring._wit import wit_files
from haymow.errors import LoadError

# componentize-py wants the resources in a module named after the interface, and a class of that
# name in the application. The name is ours, so that an author may have a `context.py`.
_RESOURCES = "haymow_context"
_GLUE = {
    f"{_RESOURCES}.py": "from haymow_guest._runtime import ExportedContext as Context\n"
    "from haymow_guest._runtime import ExportedError as Error\n",
    "_haymow_app.py": "from haymow_guest._startup import start\n"
    "start({entry!r}, {version!r}, is_filter={is_filter})\n"
    "class HaymowContext: pass\n",
}
_RUN = "import sys, componentize_py; sys.exit(componentize_py.script())"


class PythonBuild:
    """Reads everything that goes into the component, and compiles it when asked."""

    def __init__(self, manifest: Manifest) -> None:
        # `packaging` is slow to import, and a policy with no sandbox needs only its manifest.
        from haymow.authoring._dependencies import dependency_files

        self._manifest = manifest
        self._source = source = PythonSource(manifest)
        self._dependencies = dependency_files(manifest)
        entry = source.files[source.entry_file]
        self._looks_like_filter = bool(re.search(rb"class .*\(.*\bFilter\b", entry))
        trees = {
            "wit": wit_files(manifest.interface),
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
            # The world must be chosen before the policy is imported. A wrong guess costs a retry.
            report = self._componentize(stage, is_filter=self._looks_like_filter)
            if report and report.get("other_world"):
                report = self._componentize(stage, is_filter=not self._looks_like_filter)
            if report:
                raise LoadError(self._explain(report))
            binary = _patches.patch((stage / "out.wasm").read_bytes())
        return binary + encode_section(0, encode_name(FORWARDING_SECTION))

    def _componentize(self, stage: Path, *, is_filter: bool) -> dict[str, Any] | None:
        entry, version = self._manifest.entry, self._manifest.interface
        for name, text in _GLUE.items():
            text = text.format(entry=entry, version=version, is_filter=is_filter)
            (stage / "sdk" / name).write_text(text, "utf-8")
        (stage / "dependencies").mkdir(exist_ok=True)
        # Unless it finds an environment here, it bundles from the builder's own site-packages.
        (stage / "env" / "lib" / "site-packages").mkdir(parents=True, exist_ok=True)
        done = subprocess.run(
            [
                *(sys.executable, "-P", "-c", _RUN, "--quiet"),
                *("--wit-path", "wit", "--world", "filter" if is_filter else "in-memory"),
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
