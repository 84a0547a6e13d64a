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

import _haymow_wire
import haymow_guest
from _haymow_wire.build import DEPENDENCIES, OWN, REPORT
from haymow.authoring import _patches
from haymow.authoring._dependencies import dependency_files
from haymow.authoring._manifest import Manifest
from haymow.authoring._sources import own_sources
from haymow.authoring._trees import read_tree, write_tree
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
        self._manifest = manifest
        self._root, entry_file = _locate_entry(manifest)
        own = own_sources(self._root, ".py") | _included(manifest, self._root)
        own[entry_file] = (self._root / entry_file).read_bytes()
        self._looks_like_filter = bool(re.search(rb"class .*\(.*\bFilter\b", own[entry_file]))
        trees = {
            "wit": wit_files(manifest.interface),
            "sdk/haymow_guest": read_tree(Path(haymow_guest.__file__).parent, "*.py"),
            "sdk/_haymow_wire": read_tree(Path(_haymow_wire.__file__).parent, "*.py"),
            "own": own,
            "dependencies": dependency_files(manifest),
        }
        self.inputs = {f"{top}/{name}": data for top in trees for name, data in trees[top].items()}

    def compile(self) -> bytes:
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
            return _patches.patch((stage / "out.wasm").read_bytes())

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
            where = str(self._root / file.removeprefix(OWN))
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


def _locate_entry(manifest: Manifest) -> tuple[Path, str]:
    """The folder that imports start from, and the entry's file within it."""
    stem = manifest.entry.partition(":")[0].replace(".", "/")
    for root in (manifest.folder, manifest.folder / "src"):
        for name in (f"{stem}/__init__.py", f"{stem}.py"):
            if (root / name).is_file():
                return root, name
    raise LoadError(
        f"{manifest.folder} has no {stem}.py. Add it, or name the policy's module with `entry` "
        "under [tool.haymow] in pyproject.toml."
    )


def _included(manifest: Manifest, root: Path) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for pattern in manifest.include:
        parts = Path(pattern).parts
        if any("**" in part and part != "**" for part in parts):
            raise LoadError(
                f"{manifest.where(pattern)}: in {pattern!r}, ** must stand alone, as in '**/*.txt'."
            )
        inside = bool(parts) and not Path(pattern).anchor and ".." not in parts
        # Before Python 3.13, a ** at the end matches only folders.
        matches = root.glob(f"{pattern}/*" if parts[-1] == "**" else pattern) if inside else ()
        found = [path for path in matches if path.is_file()]
        if not found:
            raise LoadError(f"{manifest.where(pattern)}: {pattern!r} matches no file in {root}.")
        files |= {path.relative_to(root).as_posix(): path.read_bytes() for path in found}
    return files
