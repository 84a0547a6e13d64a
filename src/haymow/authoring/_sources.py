"""Which of a project's files are its own source."""

import os
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

_NEVER = frozenset({"__pycache__", "node_modules"})
_NOT_AT_THE_TOP = frozenset({"build", "dist", "test", "tests"})
_TESTS = ("test_*.py", "*_test.py", "conftest.py", "*.test.js", "*.test.mjs")


def own_sources(root: Path, *suffixes: str) -> dict[str, bytes]:
    """Read the files with these suffixes, except tests, hidden files, environments and builds."""
    return {
        path.relative_to(root).as_posix(): path.read_bytes()
        for path in _walk(root, _NOT_AT_THE_TOP, frozenset())
        if path.suffix in suffixes and not any(fnmatch(path.name, test) for test in _TESTS)
    }


def source_paths(root: Path) -> Iterator[Path]:
    """Every file but hidden ones, environments and build output."""
    return _walk(root, frozenset({"dist", "target"}), frozenset())


def _walk(folder: Path, skipped: frozenset[str], above: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # A symbolic link leads back to a parent folder.
        return
    for name in sorted(os.listdir(folder)):
        path = folder / name
        if name.startswith(".") or name in _NEVER or name in skipped:
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not any((path / m).exists() for m in ("pyvenv.cfg", "conda-meta")):
            yield from _walk(path, frozenset(), above | {real})
