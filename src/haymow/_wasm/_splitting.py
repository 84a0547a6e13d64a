"""Takes the large core modules out of a component, so that each can be compiled by itself."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

from haymow._wasm._binary import HEADER_SIZE, encode_number, encode_section, sections
from haymow._wasm._module_type import imported_names, module_type
from haymow._wasm._sections import CoreSection, Section, entries

_LARGE_CODE = 100_000  # In bytes. That much takes about a fifth of a second to compile.
_MOST_MODULES = 16  # Each costs a file descriptor and an entry in the cache.
_OUTER_MODULE_ALIAS = b"\x01\x00\x11\x02"  # One alias, of a core module, from further out.


class CoreModule(NamedTuple):
    code: bytes
    type: bytes


class Split(NamedTuple):
    """`rest` is valid inside a component whose first core modules are `modules`, in order."""

    rest: bytes
    modules: dict[str, CoreModule]  # By their SHA-256 digests.


def split(component: bytes | memoryview) -> Split:
    """Take the large core modules out of a component that `survey` has accepted.

    An outer alias replaces each module. Unlike an import it needs no type definition, so no index
    moves at any depth of nesting, and the component's own imports stay as they were.
    """
    modules: dict[str, CoreModule] = {}
    # A module's type lists only the exports in use, since wasmtime checks each for every instance.
    used = set(_used_names(component))

    def without_modules(component: bytes | memoryview, depth: int) -> bytes:
        pieces = [component[:HEADER_SIZE]]
        for section, body in sections(component):
            if section == Section.COMPONENT:
                pieces.append(encode_section(section, without_modules(body, depth + 1)))
            elif section == Section.MODULE and (index := _take(body, modules, used)) is not None:
                alias = _OUTER_MODULE_ALIAS + encode_number(depth) + encode_number(index)
                pieces.append(encode_section(Section.ALIAS, alias))
            else:
                pieces += (bytes([section]), encode_number(len(body)), body)
        return b"".join(pieces)

    return Split(without_modules(component, 1), modules)


def _used_names(component: bytes | memoryview) -> Iterator[str]:
    """Every name by which an export of a core module may be reached."""
    for section, body in sections(component):
        if section == Section.COMPONENT:
            yield from _used_names(body)
        elif section == Section.MODULE:
            yield from imported_names(body)
        elif section == Section.ALIAS:
            yield from (entry.name for entry in entries(section, body))


def _take(module: memoryview, modules: dict[str, CoreModule], used: set[str]) -> int | None:
    """The module's index among those that were taken out, or None if it stays."""
    if len(dict(sections(module)).get(CoreSection.CODE, b"")) < _LARGE_CODE:
        return None
    code = bytes(module)
    digest = hashlib.sha256(code).hexdigest()
    if digest not in modules:
        if len(modules) == _MOST_MODULES or not (type_ := module_type(code, used)):
            return None
        modules[digest] = CoreModule(code, type_)
    return list(modules).index(digest)
