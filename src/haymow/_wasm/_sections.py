"""The entries of those sections of a component that the host has to understand."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from haymow._wasm._binary import MalformedError, Reader


class Section(IntEnum):
    MODULE = 1
    CORE_TYPE = 3
    COMPONENT = 4
    INSTANCE = 5
    ALIAS = 6
    TYPE = 7
    IMPORT = 10
    EXPORT = 11


class CoreSection(IntEnum):
    TYPE = 1
    IMPORT = 2
    FUNCTION = 3
    TABLE = 4
    MEMORY = 5
    GLOBAL = 6
    EXPORT = 7
    CODE = 10
    TAG = 13


class Sort(IntEnum):
    CORE = 0
    FUNCTION = 1
    VALUE = 2
    TYPE = 3
    COMPONENT = 4
    INSTANCE = 5


class SectionEntry(NamedTuple):
    """An import, export or alias. Each adds one item to the index space of its sort."""

    sort: int
    name: str
    encoded: bytes
    instance: int | None = None  # The instance whose export an alias names.


def entry_count(body: memoryview) -> int:
    """How many entries a section says that it has."""
    entries = Reader(body).number()
    if entries > len(body):
        raise MalformedError("a section claims more entries than it has bytes")
    return entries


def entries(section: int, body: memoryview) -> Iterator[SectionEntry]:
    reader = Reader(body)
    for _ in range(reader.number()):
        start, name, instance = reader.at, "", None
        if section == Section.ALIAS:
            sort, target, index = _sort(reader), reader.byte(), reader.number()
            if target == 2:  # An outer alias.
                reader.number()
            else:
                name, instance = reader.name(), index if target == 0 else None
        elif section == Section.IMPORT:
            name, sort = _name(reader), _description(reader)
        else:
            name, sort = _name(reader), _sort(reader)
            reader.number()
            if reader.byte():
                _description(reader)
        yield SectionEntry(sort, name, bytes(body[start : reader.at]), instance)


def _name(reader: Reader) -> str:
    form, name = reader.byte(), reader.name()
    for _ in range(reader.number() if form == 2 else 0):  # Attributes: a kind and a text each.
        reader.byte()
        reader.name()
    return name


def _sort(reader: Reader) -> int:
    sort = reader.byte()
    if sort == Sort.CORE:
        reader.byte()
    return sort


def _description(reader: Reader) -> int:
    sort = _sort(reader)
    if sort in (Sort.TYPE, Sort.VALUE):
        is_fresh = reader.byte() == 1
        if is_fresh and sort == Sort.TYPE:
            return sort
    reader.number()
    return sort
