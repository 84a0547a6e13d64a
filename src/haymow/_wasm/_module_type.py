"""A core module's imports and exports, written as the type that a component imports it by."""

from collections.abc import Container, Iterator
from contextlib import suppress

from haymow._wasm._binary import Reader, encode_number, sections
from haymow._wasm._sections import CoreSection

_FUNCTION, _TABLE, _MEMORY, _GLOBAL, _TAG = range(5)  # The kinds of import and export.
_DEFINED_IN = {
    _FUNCTION: CoreSection.FUNCTION,
    _TABLE: CoreSection.TABLE,
    _MEMORY: CoreSection.MEMORY,
    _GLOBAL: CoreSection.GLOBAL,
    _TAG: CoreSection.TAG,
}
_MODULE_TYPE, _DECLARE_IMPORT, _DECLARE_TYPE, _DECLARE_EXPORT = b"\x50", b"\x00", b"\x01", b"\x03"
_FUNCTION_TYPE, _END = 0x60, 0x0B
# The numbers, v128, funcref, externref and exnref.
_VALUE_TYPES = frozenset(b"\x7f\x7e\x7d\x7c\x7b\x70\x6f\x69")
# In a constant expression: i32.const, i64.const, global.get, ref.null and ref.func.
_TAKES_A_NUMBER = frozenset(b"\x41\x42\x23\xd0\xd2")
# f32.const, f64.const, and adding, subtracting and multiplying integers.
_TAKES_BYTES = {0x43: 4, 0x44: 8, **dict.fromkeys(b"\x6a\x6b\x6c\x7c\x7d\x7e", 0)}


class _UnknownFormError(Exception):
    pass


def imported_names(module: bytes | memoryview) -> Iterator[str]:
    """The names that a module imports, up to the first import of a form that is not known here."""
    with suppress(_UnknownFormError):
        for reader, _ in _entries(dict(sections(module)), CoreSection.IMPORT):
            yield _import(reader)[0]


def module_type(module: bytes | memoryview, wanted: Container[str]) -> bytes | None:
    """Encode a module's type with only the `wanted` exports, or return None for an unknown form.

    The types of the GC proposal are such a form.
    """
    try:
        declarations = list(_declarations(dict(sections(module)), wanted))
    except _UnknownFormError:
        return None
    return _MODULE_TYPE + encode_number(len(declarations)) + b"".join(declarations)


def _entries(bodies: dict[int, memoryview], section: int) -> Iterator[tuple[Reader, int]]:
    """Yield the reader and the start of each entry. The caller must read past the entry."""
    reader = Reader(bodies.get(section, b"\x00"))
    for _ in range(reader.number()):
        yield reader, reader.at


def _declarations(bodies: dict[int, memoryview], wanted: Container[str]) -> Iterator[bytes]:
    # Every type is declared, in order, so the indices in what is copied below stay right.
    for reader, start in _entries(bodies, CoreSection.TYPE):
        _require(reader.byte() == _FUNCTION_TYPE)
        for _ in ("parameters", "results"):
            _require(_VALUE_TYPES.issuperset(reader.take(reader.number())))
        yield _DECLARE_TYPE + reader.data[start : reader.at]

    types: dict[int, list[bytes]] = {kind: [] for kind in _DEFINED_IN}
    for reader, start in _entries(bodies, CoreSection.IMPORT):
        _, kind, type_ = _import(reader)
        types[kind].append(type_)
        yield _DECLARE_IMPORT + reader.data[start : reader.at]
    for kind, section in _DEFINED_IN.items():
        for reader, _ in _entries(bodies, section):
            types[kind].append(_item_type(reader, kind))
            if kind == _GLOBAL:
                _skip_constant(reader)

    for reader, start in _entries(bodies, CoreSection.EXPORT):
        name, kind = reader.name(), reader.byte()
        name_and_kind, index = reader.data[start : reader.at], reader.number()
        _require(index < len(types.get(kind, ())))
        if name in wanted:
            yield _DECLARE_EXPORT + name_and_kind + types[kind][index]


def _import(reader: Reader) -> tuple[str, int, bytes]:
    _, name, kind = reader.name(), reader.name(), reader.byte()
    _require(kind in _DEFINED_IN)
    return name, kind, _item_type(reader, kind)


def _item_type(reader: Reader, kind: int) -> bytes:
    start = reader.at
    if kind in (_TABLE, _GLOBAL):
        _require(reader.byte() in _VALUE_TYPES)
    if kind in (_GLOBAL, _TAG):
        reader.byte()
    if kind in (_FUNCTION, _TAG):
        reader.number()
    if kind in (_TABLE, _MEMORY):
        _require((flags := reader.byte()) < 8)  # 1: a maximum follows. 2: shared. 4: 64 bits.
        for _ in range(1 + (flags & 1)):
            reader.number()
    return bytes(reader.data[start : reader.at])


def _skip_constant(reader: Reader) -> None:
    while (opcode := reader.byte()) != _END:
        if opcode in _TAKES_A_NUMBER:
            reader.number()
        else:
            _require(opcode in _TAKES_BYTES)
            reader.take(_TAKES_BYTES[opcode])


def _require(is_known: bool) -> None:
    if not is_known:
        raise _UnknownFormError
