"""A Python project's own files."""

import ast
import hashlib
import inspect
import sys
import textwrap
import threading
import warnings
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import _haymow_wire
import haymow_guest
from haymow.authoring._manifest import Manifest
from haymow.authoring._sources import own_sources
from haymow.authoring._trees import read_tree
from haymow.errors import LoadError

# A component can import these without declaring them. Modules that are new in Python 3.14 are
# named, because this process may run an older version.
SUPPLIED = sys.stdlib_module_names | {
    *("annotationlib", "compression", "__main__"),
    *("haymow_guest", "_haymow_wire", "wit_world", "poll_loop"),
    *("componentize_py_async_support", "componentize_py_runtime", "componentize_py_types"),
}

# Parsing takes a lock: Python 3.11 fails when two threads build syntax trees at once, and
# `catch_warnings` is global.
_parsing = threading.RLock()


class PythonSource:
    """A project's files, keyed by their path from `root`, the folder that imports start from."""

    def __init__(self, manifest: Manifest) -> None:
        self.root, self.entry_file = _locate_entry(manifest)
        try:
            self.files = own_sources(self.root, ".py") | _included(manifest, self.root)
            self.files[self.entry_file] = (self.root / self.entry_file).read_bytes()
        except OSError as error:
            raise LoadError(f"{error.filename} cannot be read: {error.strerror}.") from None

    @property
    def own_names(self) -> set[str]:
        """The top-level names that are imported from these files."""
        return top_level_names(name for name in self.files if name.endswith(".py")) - SUPPLIED

    def digest(self, *facts: str) -> str:
        """Return a SHA-256 digest of these files, the SDK that they run on, and `facts`."""
        digest = hashlib.sha256(repr(facts).encode())
        for name, data in (*sorted(self.files.items()), *sdk_files().items()):
            digest.update(f"{name!a} {len(data)}\n".encode() + data)
        return digest.hexdigest()

    @cached_property
    def trees(self) -> dict[str, ast.Module | Exception]:
        """The syntax tree of each Python file, or the exception that parsing it raised."""
        return {name: parse(data) for name, data in self.files.items() if name.endswith(".py")}


def sdk_files() -> dict[str, bytes]:
    return {
        f"{package.__name__}/{name}": data
        for package in (haymow_guest, _haymow_wire)
        for name, data in read_tree(Path(package.__path__[0]), "*.py").items()
    }


def without_nul(source: bytes, path: str | None = None) -> bytes:
    """Return `source`, or raise SyntaxError if it holds a NUL byte.

    Python's own error gives no line, and does not mention the usual cause, which is UTF-16.
    """
    if (at := source.find(b"\0")) < 0:
        return source
    cause = "it holds a NUL byte, as UTF-16 does. Save the file as UTF-8"
    raise SyntaxError(cause, (path, source.count(b"\n", 0, at) + 1, None, None))


def parse(source: bytes | str) -> ast.Module | Exception:
    # Warnings are ignored, or under -W error an escape such as "\d" would not parse.
    with _parsing, warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(without_nul(source) if isinstance(source, bytes) else source)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            return error


def parse_class(kind: type) -> ast.Module | Exception:
    with _parsing:
        try:
            return parse(textwrap.dedent(inspect.getsource(kind)))
        # A class that was typed at a prompt has no source.
        except (OSError, TypeError, SyntaxError) as error:
            return error


def top_level_names(files: Iterable[str]) -> set[str]:
    """The modules and packages that these files make importable."""
    return {name.partition("/")[0].partition(".")[0] for name in files}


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
