"""Hayride's registry on disk: ~/.hayride/registry/morphs/NAMESPACE/VERSION/NAME.wasm.

On Windows, .hayride is in %APPDATA%.
"""

import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from semver import Version

from haymow._atomic import write_atomically
from haymow._terminal import printable
from haymow.errors import LoadError

# The namespace, name and version each become a file or folder name, so none may hold a separator or
# be only dots.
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

    def hayride_caveats(self) -> list[str]:
        """Return a warning for each package of this namespace that Hayride would not find."""
        if os.path.realpath(registry_folder()) != os.path.realpath(_hayrides_folder()):
            return [f"Hayride itself ignores HAYRIDE_DIR, and looks only in {_hayrides_folder()}."]
        # For a name with no version, Hayride looks only in the namespace's highest version.
        folders = (it.name for it in (registry_folder() / self.namespace).glob("*") if it.is_dir())
        highest = max(filter(Version.is_valid, folders), key=Version.parse, default=None)
        latest = {it.name: it for it in registered() if it.namespace == self.namespace}
        why = f"looks only in the namespace's highest version, {highest}"
        if highest is None:
            why = "needs a strict semantic version"
        return [
            f"In Hayride, write {package} in full: for a name without a version, it {why}."
            for package in latest.values()
            if package.version != highest
        ]


def registry_folder() -> Path:
    chosen = os.environ.get("HAYRIDE_DIR")
    return _morphs(chosen) if chosen else _hayrides_folder()


def _hayrides_folder() -> Path:
    """Return the folder that Hayride itself reads, whatever HAYRIDE_DIR says."""
    home = os.environ.get("APPDATA", "~") if sys.platform == "win32" else "~"
    return _morphs(os.path.join(home, ".hayride"))


def _morphs(home: str) -> Path:
    return Path(os.path.expanduser(home), "registry", "morphs")


def parse_package(text: str) -> Package:
    """Parse `namespace:name@version`. The version is required."""
    found = _PACKAGE.fullmatch(text)
    if not found or not _SEMVER.fullmatch(found[3] or ""):
        raise _not_a_name(text, "namespace:name@1.2.3")
    return Package(*found.groups())


def registered() -> list[Package]:
    """List all registered packages, sorted by name and then from the lowest version up."""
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
    """Write a component to the registry. Return False if the same file was already there."""
    path = package.path
    if path.is_file():
        if path.read_bytes() == binary:
            return False
        if not force:
            raise _taken(package)
    try:
        write_atomically(path, binary, replace=force)
    except FileExistsError:
        if not path.is_file():
            raise  # A file stands where a folder is needed.
        if path.read_bytes() == binary:
            return False
        raise _taken(package) from None
    return True


def _taken(package: Package) -> LoadError:
    return LoadError(
        f"{package} is already registered, as a different file. "
        "Give it a new version, or replace it with --force."
    )


def _not_a_name(text: str, form: str) -> LoadError:
    return LoadError(
        f"'{printable(text)}' is not a package's name. Write {form}, "
        "with letters, digits, dashes and underscores."
    )


def _precedence(version: str) -> tuple[Version, ...]:
    """Return a sort key for a version. Names that are not semantic versions sort first."""
    # Not `Version.parse`, which refuses the leading zeros of a version such as 2026.01.5.
    found = _SEMVER.fullmatch(version)
    return (Version(int(found[1]), int(found[2]), int(found[3]), found[4]),) if found else ()
