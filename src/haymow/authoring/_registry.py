"""Hayride's registry on disk: ~/.hayride/registry/morphs/NAMESPACE/VERSION/NAME.wasm."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from semver import Version

from haymow._atomic import write_atomically
from haymow._terminal import printable
from haymow.errors import LoadError

# Each piece becomes one folder or file, so none may hold a separator or be only dots.
_PIECE = r"[A-Za-z0-9_](?:[A-Za-z0-9_.+-]{0,126}[A-Za-z0-9_+-])?"
_PACKAGE = re.compile(f"({_PIECE}):({_PIECE})(?:@({_PIECE}))?")
_SEMVER = re.compile(r"(\d+)\.(\d+)\.(\d+)(?:-([\w.-]+))?(?:\+[\w.-]+)?", re.ASCII)


class Package(NamedTuple):
    namespace: str
    name: str
    version: str

    def __str__(self) -> str:
        return f"{self.namespace}:{self.name}@{self.version}"

    @property
    def path(self) -> Path:
        return registry_folder() / self.namespace / self.version / f"{self.name}.wasm"


def registry_folder() -> Path:
    home = os.environ.get("HAYRIDE_DIR") or "~/.hayride"
    return Path(os.path.expanduser(home), "registry", "morphs")


def parse_package(text: str) -> Package:
    """Read a full name, as registering needs."""
    found = _PACKAGE.fullmatch(text)
    if not found or not _SEMVER.fullmatch(found[3] or ""):
        raise _not_a_name(text, "namespace:name@1.2.3")
    return Package(*found.groups())


def registered() -> list[Package]:
    """Everything that either tool put there, by name and then from the lowest version up."""
    files = (path for path in registry_folder().glob("*/*/*.wasm") if path.is_file())
    packages = (Package(path.parts[-3], path.stem, path.parts[-2]) for path in files)
    return sorted(packages, key=lambda it: (it.namespace, it.name, _precedence(it.version), it))


def find_registered(name: str) -> Path:
    """The file of `namespace:name@version`, or of the highest version if none is given."""
    found = _PACKAGE.fullmatch(name)
    if not found:
        raise _not_a_name(name, "namespace:name or namespace:name@1.2.3")
    versions = [package for package in registered() if package[:2] == (found[1], found[2])]
    if wanted := [package for package in versions if found[3] in (None, package.version)]:
        return wanted[-1].path
    others = printable(", ".join(package.version for package in versions))
    advice = f"It has: {others}." if versions else "See `haymow list` and `haymow register`."
    raise LoadError(f"{name} is not registered in {printable(str(registry_folder()))}. {advice}")


def register_package(package: Package, binary: bytes, *, force: bool) -> bool:
    """Return False if this very file was there already."""
    path = package.path
    if path.is_file() and path.read_bytes() == binary:
        return False
    try:
        write_atomically(path, binary, replace=force)
    except FileExistsError:
        if not path.is_file():
            raise  # A file stands where a folder is needed.
        if path.read_bytes() == binary:
            return False
        raise LoadError(
            f"{package} is already registered, as a different file. "
            "Give it a new version, or replace it with --force."
        ) from None
    return True


def _not_a_name(text: str, form: str) -> LoadError:
    return LoadError(
        f"'{printable(text)}' is not a package's name. Write {form}, "
        "with letters, digits, dashes and underscores."
    )


def _precedence(version: str) -> tuple[Version, ...]:
    """Semantic versioning's order. A folder with any other name comes first."""
    # Not `Version.parse`, which refuses the leading zeros of a version such as 2026.01.5.
    found = _SEMVER.fullmatch(version)
    return (Version(int(found[1]), int(found[2]), int(found[3]), found[4]),) if found else ()
