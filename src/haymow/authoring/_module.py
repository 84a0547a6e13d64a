"""A core WebAssembly module whose exported functions can be replaced. Standard library only."""

from collections.abc import Callable

from haymow._wasm import HEADER_SIZE, Reader, encode_name, encode_number, encode_section, sections

_TYPES, _IMPORTS, _FUNCTIONS, _EXPORTS, _CODE, _DATA = 1, 2, 3, 7, 10, 11  # ids of sections
_FUNCTION, _TABLE, _MEMORY, _GLOBAL = range(4)  # kinds of import and export
_I32 = b"\x7f"


class Module:
    """An editable core module. New code is only appended, so existing indices stay valid."""

    def __init__(self, binary: memoryview) -> None:
        self._header = bytes(binary[:HEADER_SIZE])
        self._sections: list[tuple[int, bytes | memoryview]] = list(sections(binary))
        self._changed: dict[int, bytes] = {}
        reader = Reader(self._section(_EXPORTS))
        self._exports = {
            reader.name(): (reader.byte(), reader.number()) for _ in range(reader.number())
        }

    def defines(self, name: str) -> bool:
        """Return whether the module exports a function of this name that it does not import."""
        kind, index = self._exports.get(name, (None, 0))
        return kind == _FUNCTION and index >= len(self._imported_functions())

    def function(self, name: str) -> int:
        """The index of an exported or imported function."""
        if name in self._exports:
            return self._exports[name][1]
        return self._imported_functions().index(name)

    def replace(self, name: str, code: bytes, *, params: int, results: int, locals_: int) -> None:
        """Export `code` in place of a function. Every value is an i32."""
        signature = b"\x60" + bytes([params]) + _I32 * params + bytes([results]) + _I32 * results
        body = b"\x01" + bytes([locals_]) + _I32 + code + b"\x0b"
        index = self._append(_FUNCTIONS, encode_number(self._append(_TYPES, signature)))
        self._append(_CODE, encode_number(len(body)) + body)
        self._exports[name] = _FUNCTION, len(self._imported_functions()) + index
        self._changed[_EXPORTS] = encode_number(len(self._exports)) + b"".join(
            encode_name(export) + bytes([kind]) + encode_number(at)
            for export, (kind, at) in self._exports.items()
        )

    def edit_data(self, edit: Callable[[bytes | memoryview], bytes | None]) -> None:
        """Replace the section of data with what `edit` makes of it, unless that is None."""
        if edited := edit(self._section(_DATA)):
            self._changed[_DATA] = edited

    def encode(self) -> bytes:
        return self._header + b"".join(
            encode_section(section_id, self._changed.get(section_id, body))
            for section_id, body in self._sections
        )

    def _section(self, section_id: int) -> bytes | memoryview:
        return self._changed.get(section_id) or dict(self._sections).get(section_id, b"\x00")

    def _append(self, section_id: int, item: bytes) -> int:
        reader = Reader(self._section(section_id))
        count = reader.number()
        self._changed[section_id] = encode_number(count + 1) + reader.data[reader.at :] + item
        return count

    def _imported_functions(self) -> list[str]:
        reader, names = Reader(self._section(_IMPORTS)), []
        for _ in range(reader.number()):
            reader.name()
            name, kind = reader.name(), reader.byte()
            if kind == _FUNCTION:
                reader.number()
                names.append(name)
            elif kind in (_TABLE, _MEMORY):
                if kind == _TABLE:
                    reader.byte()
                has_maximum = reader.byte() & 1
                for _ in range(1 + has_maximum):
                    reader.number()
            elif kind == _GLOBAL:
                reader.take(2)
            else:  # a tag
                reader.byte()
                reader.number()
        return names
