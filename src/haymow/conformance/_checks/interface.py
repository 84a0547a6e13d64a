"""What is checked without running the component. Nothing else can be checked until these pass."""

from typing import NamedTuple

from haymow._wasm import Binary, survey
from haymow.conformance._contract import Check
from haymow.errors import LoadError
from haymow.host import MissingImportError, Program, TypeMismatchError, program_for

EXPORTS = Check(
    "interface.exports",
    "MUST",
    "WIT",
    "It exports `hayride:ai/context`, 0.0.60 to 0.0.65.",
    "A host finds the context by that name.",
)
TYPES = Check(
    "interface.types",
    "MUST",
    "WIT",
    "Its types are exactly that version's.",
    "Names and order are the binary contract.",
)
IMPORTS = Check(
    "interface.imports",
    "MUST",
    "agents",
    "It imports only WASI 0.2 without HTTP, types, and a filter's inner context.",
    "A host cannot start a component whose imports it lacks.",
)
CHECKS = (EXPORTS, TYPES, IMPORTS)


class LinkFailure(NamedTuple):
    """The check that a component which cannot be linked fails, and those that it passed first."""

    check: Check
    problem: str
    passed: tuple[Check, ...]


def link(binary: Binary) -> Program | LinkFailure:
    """Raises `LoadError` for what is no valid component at all."""
    found = survey(binary.data, binary.name)
    try:
        found.version()
    except LoadError as error:
        return LinkFailure(EXPORTS, str(error), ())
    try:
        found.inner_version()
    except LoadError as error:
        return LinkFailure(IMPORTS, str(error), (EXPORTS,))
    try:
        return program_for(binary.data, binary.sha256, binary.name)
    except TypeMismatchError as error:
        return LinkFailure(TYPES, str(error), (EXPORTS,))
    except MissingImportError as error:
        return LinkFailure(IMPORTS, str(error), (EXPORTS, TYPES))
