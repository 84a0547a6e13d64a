"""The files of a project's declared dependencies, taken from where they are installed."""

import json
import sys
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from haymow.authoring._manifest import Manifest
from haymow.errors import LoadError

# Environment markers in requirements are evaluated for the guest, not for this machine.
_GUEST = {
    "implementation_name": "cpython",
    "os_name": "posix",
    "platform_machine": "wasm32",
    "platform_python_implementation": "CPython",
    "platform_system": "wasi",
    "python_full_version": "3.14.0",
    "python_version": "3.14",
    "sys_platform": "wasi",
}
_NATIVE = (".so", ".pyd", ".dylib", ".dll")


class _Unusable(Exception):
    """A dependency cannot be bundled. The message is a predicate, such as "is not installed"."""


def dependency_files(manifest: Manifest) -> dict[str, bytes]:
    """Return the files of all dependencies, from the project's `.venv` or else from `sys.path`.

    Nothing is downloaded.
    """
    own = [*manifest.folder.glob(".venv/[Ll]ib/site-packages")]
    own += manifest.folder.glob(".venv/lib/python*/site-packages")
    collector = _Collector([*map(str, own), *sys.path])
    for declared in manifest.dependencies:
        try:
            requirement = Requirement(declared)
        except InvalidRequirement:
            problem = f"{declared!r} is not a requirement such as 'name>=1.0'."
        else:
            try:
                collector.add(requirement, extras={""})
                continue
            except _Unusable as error:
                problem = f"{requirement.name} {error}"
        raise LoadError(f"{manifest.where(declared)}: {problem}")
    return collector.files


class _Collector:
    def __init__(self, search: list[str]) -> None:
        self._search = search
        self._seen: set[tuple[str, frozenset[str]]] = set()
        self.files: dict[str, bytes] = {}

    def add(self, requirement: Requirement, extras: set[str]) -> None:
        name, marker = canonicalize_name(requirement.name), requirement.marker
        if name == "haymow":  # The SDK is always bundled, and the host cannot run in a component.
            return
        if marker and not any(marker.evaluate({**_GUEST, "extra": extra}) for extra in extras):
            return
        installed = self._find(requirement)
        if (key := (name, frozenset(requirement.extras))) in self._seen:
            return
        self._seen.add(key)
        self.files |= _files_of(installed)
        for needed in map(Requirement, installed.requires or ()):
            try:
                self.add(needed, {"", *requirement.extras})
            except _Unusable as error:
                raise _Unusable(f"needs {needed.name}, which {error}") from None

    def _find(self, requirement: Requirement) -> metadata.Distribution:
        advice = f"Run `pip install '{requirement.name}{requirement.specifier}'`."
        for found in metadata.distributions(name=requirement.name, path=self._search):
            if requirement.specifier.contains(found.version, prereleases=True):
                return found
            raise _Unusable(f"is installed at {found.version}, which does not match. {advice}")
        raise _Unusable(f"is not installed. {advice}")


def _files_of(installed: metadata.Distribution) -> dict[str, bytes]:
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if installed.files is None or origin.get("dir_info", {}).get("editable"):
        raise _Unusable("does not list its files. Install it with pip, and without -e.")
    files = {}
    for file in installed.files:
        if file.suffix in _NATIVE:
            raise _Unusable(
                f"has native code ({file.name}). A component can hold only pure-Python packages."
            )
        path = Path(str(file.locate()))
        is_record = file.parts[0].endswith(".dist-info") and file.name != "METADATA"
        # componentize-py.toml would add its package's own interfaces to the component.
        if is_record or file.suffix == ".pyc" or file.name == "componentize-py.toml":
            continue
        if ".." not in file.parts and not file.is_absolute() and path.is_file():
            files[file.as_posix()] = path.read_bytes()
    return files
