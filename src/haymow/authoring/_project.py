"""A project's folder, and building it only when something that goes into it has changed."""

import dataclasses
import hashlib
import os
import sys
from pathlib import Path

from haymow._atomic import write_atomically
from haymow._wasm import encode_name, encode_section
from haymow._wasm.description import encode_description
from haymow.authoring._describing import describe
from haymow.authoring._manifest import Manifest, read_manifest
from haymow.authoring._python import PythonBuild
from haymow.authoring._toolchains import GoBuild, JavaScriptBuild, RustBuild
from haymow.errors import LoadError

_Build = PythonBuild | JavaScriptBuild | RustBuild | GoBuild

# A change to a builder's files changes what a build gives, so they are part of the fingerprint.
_BUILDERS: dict[str, tuple[type[_Build], tuple[str, ...]]] = {
    "python": (PythonBuild, ("_patches.py", "_module.py", "_python.py")),
    "js": (JavaScriptBuild, ("_toolchains/_javascript.py",)),
    "rust": (RustBuild, ("_toolchains/_rust.py",)),
    "go": (GoBuild, ("_toolchains/_go.py",)),
}


class Project:
    """A snapshot of a project's sources, which can be built or compared with an earlier build."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        builder, files = _BUILDERS[manifest.language]
        try:
            self._build = builder(manifest)
        except OSError as error:
            raise LoadError(f"{error.filename} cannot be read: {error.strerror}.") from None
        self._description = describe(manifest, self._build.settings())
        self._builders = {name: (Path(__file__).parent / name).read_bytes() for name in files}
        self._take_fingerprint()

    def _take_fingerprint(self) -> None:
        manifest = self.manifest
        described = encode_description(self._description)
        digest = hashlib.sha256(repr((manifest.entry, manifest.world, described)).encode())
        for name, data in (*sorted(self._build.inputs.items()), *self._builders.items()):
            digest.update(f"{name!a} {len(data)}\n".encode() + data)
        self.fingerprint = digest.hexdigest()
        # The fingerprint is stored in a custom section at the end of the component, so no separate
        # file can get out of date.
        self._stamp = encode_section(0, encode_name("haymow-sources") + self.fingerprint.encode())

    @classmethod
    def at(cls, folder: Path, *, interface: str | None = None) -> "Project":
        manifest = read_manifest(folder)
        return cls(dataclasses.replace(manifest, interface=interface or manifest.interface))

    def is_built(self, output: Path) -> bool:
        try:
            with output.open("rb") as file:
                file.seek(-len(self._stamp), os.SEEK_END)
                return file.read() == self._stamp
        except OSError:
            return False

    def compile(self) -> bytes:
        binary = self._build.compile()
        self._take_fingerprint()  # A lock file that the compiler wrote is an input too.
        description = self._description
        if isinstance(self._build, PythonBuild):  # Its class says which marks it takes.
            description = dataclasses.replace(description, marks=tuple(self._build.world.marks))
        return binary + encode_description(description) + self._stamp

    def build(self, output: Path) -> None:
        """Compile the project into `output`. A failure leaves the last build in place."""
        binary = self.compile()
        try:
            write_atomically(output, binary)
        except OSError as error:
            raise LoadError(
                f"{output} cannot be written: {error.strerror}. "
                "Choose another place with `haymow build -o FILE`."
            ) from None


def build_folder(folder: Path) -> Path:
    """Return the project's component, built first if it is stale."""
    project = Project.at(folder)
    output = project.manifest.output
    if not project.is_built(output):
        if sys.stderr and sys.stderr.isatty():
            print(f"Building {project.manifest.name}, whose sources are new...", file=sys.stderr)
        project.build(output)
    return output
