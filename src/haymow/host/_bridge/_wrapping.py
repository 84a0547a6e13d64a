"""Nests a guest, unchanged, beside the bridge, under a parent that has the guest's imports."""

from functools import cache
from itertools import count as naturals

from haymow._wasm import (
    COMPONENT_HEADER,
    Section,
    SectionEntry,
    Sort,
    Survey,
    encode_name,
    encode_number,
    encode_section,
    entries,
    entry_count,
    sections,
)
from haymow._wasm.wit import CHECKPOINT_INTERFACE, INTERFACE, message_type
from haymow.host._bridge._caller import CLOCK, bridge
from haymow.host._bridge._proxy import PROXY_IMPORT, PROXY_IMPORT_TYPE, proxy
from haymow.host._bridge._types import export_types

BRIDGE_EXPORT = "bridge"
# A digest is appended. The "x" is there because a word in a name cannot start with a digit.
MODULE_IMPORT = "haymow-module-x"

_CORE_MODULE = b"\x00\x11"
_Item = tuple[int, int]  # A sort and an index.
_PLACEHOLDERS: dict[int, tuple[int, bytes]] = {
    Sort.TYPE: (Section.TYPE, b"\x7f"),  # bool
    Sort.INSTANCE: (Section.INSTANCE, b"\x01\x00"),  # An instance with no exports.
}


@cache
def _assemble(text: str) -> bytes:
    # The import is late because `sandbox=False` imports this package, and must not need wasmtime.
    from wasmtime import wat2wasm

    return bytes(wat2wasm(text))


class _Parent:
    """A component under construction. Only types, instances and components are numbered."""

    def __init__(self) -> None:
        self.encoded = bytearray(COMPONENT_HEADER)
        self._counts: dict[int, int] = {Sort.TYPE: 0, Sort.INSTANCE: 0, Sort.COMPONENT: 0}

    def number(self, sort: int, items: int = 1) -> _Item:
        self._counts[sort] += items
        return sort, self._counts[sort] - 1

    def add(self, section: int, sort: int, entry: bytes) -> _Item:
        self.encoded += encode_section(section, b"\x01" + entry)
        return self.number(sort)

    def add_placeholder(self, sort: int) -> _Item:
        section, entry = _PLACEHOLDERS[sort]
        return self.add(section, sort, entry)

    def add_types(self, body: memoryview) -> _Item:
        self.encoded += encode_section(Section.TYPE, body)
        return self.number(Sort.TYPE, entry_count(body))

    def add_import(self, name: str, instance_type: str) -> _Item:
        holder = dict(sections(_assemble(f"(component (type {instance_type}))")))
        _, type_index = self.add_types(holder[Section.TYPE])
        description = _encode_item((Sort.INSTANCE, type_index))
        return self.add(Section.IMPORT, Sort.INSTANCE, b"\x00" + encode_name(name) + description)

    def import_modules(self, types: dict[str, bytes]) -> None:
        """Import core modules. They count from 0, since the parent has no others."""
        for index, (name, type_) in enumerate(types.items()):
            entry = b"\x00" + encode_name(name) + _CORE_MODULE + encode_number(index)
            self.encoded += encode_section(Section.CORE_TYPE, b"\x01" + type_)
            self.encoded += encode_section(Section.IMPORT, b"\x01" + entry)

    def nest(self, text: str, arguments: dict[str, _Item]) -> _Item:
        self.encoded += encode_section(Section.COMPONENT, _assemble(text))
        return self.instantiate(self.number(Sort.COMPONENT), arguments)

    def instantiate(self, component: _Item, arguments: dict[str, _Item]) -> _Item:
        entry = b"\x00" + encode_number(component[1]) + encode_number(len(arguments))
        entry += b"".join(encode_name(n) + _encode_item(item) for n, item in arguments.items())
        return self.add(Section.INSTANCE, Sort.INSTANCE, entry)


def _encode_item(item: _Item) -> bytes:
    return bytes([item[0]]) + encode_number(item[1])


def wrapping(
    guest: bytes | memoryview, found: Survey, modules: dict[str, bytes] | None = None
) -> tuple[bytes, bytes]:
    """Return the bytes to put before and after a guest's, to make the wrapped component.

    `modules` has the import name and the type of each core module that was split from the guest.
    """
    parent = _Parent()
    version, inner_version = found.version(), found.inner_version()
    inner_name = f"{INTERFACE}@{inner_version}"
    arguments = _copy_imports(parent, guest, but=inner_name)

    def types_of(version: str) -> _Item:
        return parent.nest(f"(component {export_types(message_type(version))})", {})

    if inner_version:
        host = parent.add_import(PROXY_IMPORT, PROXY_IMPORT_TYPE)
        arguments[inner_name] = parent.nest(
            proxy(message_type(inner_version)),
            {"types": types_of(inner_version), "host": host},
        )
    # The bridge needs a clock too. Import names must be unique and the host serves every 0.2
    # version alike, so it takes a version that the guest does not import.
    names = (f"wasi:clocks/wall-clock@0.2.{patch}" for patch in naturals())
    clock = parent.add_import(next(n for n in names if n not in found.imports), CLOCK)
    types = types_of(version)
    parent.import_modules(modules or {})

    parent.encoded += bytes([Section.COMPONENT]) + encode_number(len(guest))
    before, parent.encoded = bytes(parent.encoded), bytearray()
    _, instance = parent.instantiate(parent.number(Sort.COMPONENT), arguments)
    alias = bytes([Sort.INSTANCE, 0]) + encode_number(instance)

    def exported(name: str) -> _Item:
        return parent.add(Section.ALIAS, Sort.INSTANCE, alias + encode_name(name))

    given = {"types": types, "clock": clock, "guest": exported(f"{INTERFACE}@{version}")}
    if found.has_checkpoints:
        given["state"] = exported(CHECKPOINT_INTERFACE)
    caller = parent.nest(
        bridge(message_type(version), has_checkpoints=found.has_checkpoints), given
    )
    export = b"\x00" + encode_name(BRIDGE_EXPORT) + _encode_item(caller) + b"\x00"
    parent.add(Section.EXPORT, Sort.INSTANCE, export)
    return before, bytes(parent.encoded)


def _copy_imports(parent: _Parent, guest: bytes | memoryview, but: str) -> dict[str, _Item]:
    """Repeat the guest's imports with the types that they need.

    Types refer to each other by index. So each other type or instance that the guest defines among
    them gets a placeholder, which keeps every index the same and lets the imports be copied byte
    for byte.
    """
    listed = list(sections(guest))
    while listed and listed[-1][0] != Section.IMPORT:
        listed.pop()
    imported: dict[str, _Item] = {}
    copied: set[_Item] = set()

    def can_copy(section: int, entry: SectionEntry) -> bool:
        if section == Section.ALIAS:
            return entry.instance is None or (Sort.INSTANCE, entry.instance) in copied
        return section == Section.IMPORT and entry.name != but

    for section, body in listed:
        if section == Section.TYPE:
            parent.add_types(body)
        elif section == Section.INSTANCE:
            for _ in range(entry_count(body)):
                parent.add_placeholder(Sort.INSTANCE)
        elif section in (Section.ALIAS, Section.IMPORT, Section.EXPORT):
            for entry in entries(section, body):
                if entry.sort not in _PLACEHOLDERS:
                    continue
                if not can_copy(section, entry):
                    parent.add_placeholder(entry.sort)
                    continue
                item = parent.add(section, entry.sort, entry.encoded)
                copied.add(item)
                if section == Section.IMPORT:
                    imported[entry.name] = item
    return imported
