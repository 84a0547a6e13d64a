"""Components for tests, each built once and kept between runs.

A build is not reproducible, and every new binary costs the host a compile of its own.
"""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import platformdirs
import pytest

from haymow.authoring._project import Project

ROOT = Path(__file__).resolve().parents[2]
# Not under HAYMOW_CACHE_DIR, which tests point at empty folders.
CACHE = platformdirs.user_cache_path("haymow-tests")
_KEPT = 40


def built(folder: str | Path, *, interface: str | None = None) -> Path:
    """The component of a project's folder. A relative one starts at the repository's root."""
    project = Project.at(ROOT / folder, interface=interface)
    output = CACHE / project.fingerprint[:20] / f"{project.manifest.name}.wasm"
    output.parent.mkdir(parents=True, exist_ok=True)
    # SQLite's lock works on every platform, and dies with the process that holds it.
    with closing(sqlite3.connect(output.parent / "lock", timeout=600)) as lock:
        lock.execute("BEGIN EXCLUSIVE")
        if not project.is_built(output):
            (_build_with_npm if project.manifest.language == "js" else Project.build)(
                project, output
            )
            _forget_old_builds()
        output.touch()
    return output


def _build_with_npm(project: Project, output: Path) -> None:
    """Install its packages in a copy, so that the source tree stays clean."""
    npm = shutil.which("npm")
    if npm is None and os.environ.get("CI") != "true":
        pytest.skip("npm is not installed, so no JavaScript component can be built")
    assert npm, "CI must have npm"
    with tempfile.TemporaryDirectory(prefix="with spaces ") as copy:
        shutil.copytree(project.manifest.folder, copy, dirs_exist_ok=True)
        subprocess.run([npm, "install", "--no-audit", "--no-fund"], cwd=copy, check=True)
        Project.at(Path(copy)).build(output)


def _forget_old_builds() -> None:
    try:
        builds = sorted(CACHE.glob("*/*.wasm"), key=lambda path: path.stat().st_mtime)
    except FileNotFoundError:
        return  # Another process is doing the same.
    for path in builds[:-_KEPT]:
        path.unlink(missing_ok=True)
