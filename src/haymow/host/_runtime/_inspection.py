"""A report on a binary that need not be able to run."""

import hashlib
from dataclasses import dataclass

from haymow._wasm import survey
from haymow._wasm.description import Description, read_description
from haymow.errors import LoadError
from haymow.host._runtime._program import program_for


@dataclass
class Inspection:
    name: str
    size: int
    sha256: str
    is_component: bool = False
    version: str | None = None
    inner_version: str | None = None  # The version that a filter imports.
    imports: tuple[str, ...] = ()
    exports: tuple[str, ...] = ()
    description: Description | None = None
    is_bridged: bool = False
    problem: str | None = None  # Why it cannot run here.


def examine(binary: bytes | memoryview, name: str) -> Inspection:
    """Compile and link it, but run none of its code."""
    report = Inspection(name, len(binary), hashlib.sha256(binary).hexdigest())
    try:
        found = survey(binary, name)
        report.is_component = True
        report.description = read_description(binary, name)
        report.imports, report.exports = tuple(found.imports), found.exports
        report.version = found.version()
        report.inner_version = found.inner_version()
        report.is_bridged = program_for(binary, report.sha256, name).is_bridged
    except LoadError as error:
        report.problem = str(error)
    return report
