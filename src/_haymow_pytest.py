"""haymow's pytest plugin.

pytest imports this in every project where haymow is installed. So it lies outside the package, and
imports none of it: the conformance checks are loaded when `--haymow-component` is given.
"""

import os
import re
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("haymow", "conformance of WebAssembly context components")
    group.addoption(
        "--haymow-component",
        action="append",
        metavar="COMPONENT",
        help="Add a test for each conformance check of this file, project or stack. Repeatable.",
    )
    group.addoption(
        "--haymow-profile",
        choices=["lossless", "subsequence", "rewrite"],
        help="What it claims of its view. Default: its description's, or lossless.",
    )
    group.addoption("--haymow-strict", action="store_true", help="Fail on a SHOULD too.")
    group.addoption(
        "--haymow-no-sandbox",
        action="store_true",
        help="Run Python source that you trust in this process, with no build.",
    )
    group.addoption("--haymow-seed", type=int, default=0, metavar="N", help="For the random input.")
    group.addoption("--haymow-max-tokens", type=int, metavar="N", help="Claim: no view is larger.")
    group.addoption(
        "--haymow-never-contains",
        action="append",
        default=[],
        metavar="TEXT",
        help="Claim: no view has this text. Repeatable.",
    )
    group.addoption(
        "--haymow-conversations",
        action="append",
        default=[],
        metavar="PATH",
        help="Also play the transcripts in this file or folder. Repeatable.",
    )
    group.addoption(
        "--haymow-waive",
        action="append",
        metavar="CHECK=REASON",
        help="A SHOULD that it breaks on purpose. Repeatable.",
    )
    group.addoption(
        "--haymow-env",
        action="append",
        metavar="NAME=VALUE",
        help="A setting for the component. Repeatable.",
    )
    group.addoption(
        "--haymow-inner",
        action="append",
        metavar="COMPONENT",
        help="The component behind a filter. Repeat it to stack several. Default: in-memory.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Projects(), "haymow-projects")
    if config.getoption("haymow_component"):
        config.pluginmanager.import_plugin("haymow.conformance._pytest")


class _Projects:
    """Swaps modules and paths, so that several projects in one run can each import `policy`."""

    def __init__(self) -> None:
        self._current: Path | None = None
        self._set_aside: dict[Path, dict[str, ModuleType]] = {}

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self._enter(collector.path)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._enter(item.path)

    def _enter(self, path: Path) -> None:
        project = _project_of(path)
        if project in (None, self._current):
            return
        assert project is not None
        self._current = project
        roots = [root for name in ("tests", "src", "") if (root := project / name).is_dir()]
        names = {entry.stem for root in roots for entry in root.iterdir()}
        for name, module in list(sys.modules.items()):
            if (
                name.partition(".")[0] in names
                and (owner := _owner_of(module))
                and owner != project
            ):
                self._set_aside.setdefault(owner, {})[name] = sys.modules.pop(name)
        sys.modules.update(self._set_aside.pop(project, {}))
        first = [str(root) for root in roots if root.name != "tests" or str(root) in sys.path]
        sys.path[:] = [*first, *(entry for entry in sys.path if entry not in first)]


def _owner_of(module: ModuleType) -> Path | None:
    place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    return _project_of(Path(place)) if place else None


@cache
def _project_of(path: Path) -> Path | None:
    """The component's project that a file or folder is part of."""
    if path.name == "site-packages":
        return None
    if os.path.isfile(manifest := path / "pyproject.toml") and os.access(manifest, os.R_OK):
        return path if re.search(rb"\[tool\.haymow[].]", manifest.read_bytes()) else None
    return _project_of(path.parent) if path.parent != path else None
