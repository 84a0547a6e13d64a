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
from haymow.authoring._javascript import JavaScriptBuild
from haymow.authoring._manifest import Manifest, read_manifest
from haymow.authoring._python import PythonBuild
from haymow.errors import LoadError

# A change to one of these changes what a build gives, so they are part of the fingerprint.
_BUILDERS = ("_javascript.py", "_patches.py", "_module.py", "_python.py")


class Project:
    """A project's sources as they were when this was made."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        try:
            self._build = (JavaScriptBuild if manifest.language == "js" else PythonBuild)(manifest)
        except OSError as error:
            raise LoadError(f"{error.filename} cannot be read: {error.strerror}.") from None
        self._sections = encode_description(describe(manifest, self._build.settings()))
        digest = hashlib.sha256(repr((manifest.entry, manifest.world, self._sections)).encode())
        builders = {name: Path(__file__).with_name(name).read_bytes() for name in _BUILDERS}
        for name, data in (*sorted(self._build.inputs.items()), *builders.items()):
            digest.update(f"{name!a} {len(data)}\n".encode() + data)
        self.fingerprint = digest.hexdigest()
        # A custom section that ends the component: no other file has to be kept in step with it.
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
        return self._build.compile() + self._sections + self._stamp

    def build(self, output: Path) -> None:
        """A failure leaves the last good build in place."""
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
