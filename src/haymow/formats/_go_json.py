"""The WIT `message` value, spelled in JSON as Hayride's Go bindings spell it.

Go reads more spellings than it writes: a field may be absent or null, or unknown, and bytes may be
base64. A `Spelling` notes those by their path, so that a transcript is written back as it came.
"""

import json
from dataclasses import dataclass, field
from typing import Any

from _haymow_wire.values import clean_text, freeze, thaw, to_base64
from haymow._conversion import Json, expect, from_base64, inside
from haymow._wasm import wit
from haymow.errors import MessageError

VERSION = "0.0.65"
CONTENT = wit.content_type(VERSION)

# Go spells everything as WIT does but for a tool's schema. There `schema-type` is `type`, the
# properties are an object, and empty properties and `required` are left out.
_SCHEMA = "tool-schema"
_PROPERTIES = wit.Type()


def _fields(record: wit.Record) -> dict[str, wit.Type]:
    if record.name != _SCHEMA:
        return record.fields
    return {"type": wit.STRING, "properties": _PROPERTIES, "required": record.fields["required"]}


@dataclass
class Spelling:
    quirks: Json = field(default_factory=dict)
    """By path: "absent", "null", "empty" or "base64"."""
    unknown: Json = field(default_factory=dict)
    """By the path of their record, the fields that the interface does not have."""


def _zero(kind: wit.Type) -> Any:
    if isinstance(kind, wit.Variant):
        return ("none", None)
    if isinstance(kind, wit.Record):
        return tuple(map(_zero, _fields(kind).values()))
    return {wit.BOOL: False, wit.STRING: "", wit.BYTES: b""}.get(kind, ())


def _omitted_when_empty(record: wit.Record, name: str) -> bool:
    return record.name == _SCHEMA and name != "type"


def read(value: Any, kind: wit.Type | None, spelling: Spelling, path: str = "") -> Any:
    """Return the WIT value, as nested tuples."""
    if kind is None:
        if value not in (None, {}):
            raise MessageError("it must be null.")
        if value is not None:
            spelling.quirks[path] = "empty"
        return None
    if isinstance(kind, wit.Variant):
        if len(expect(value, dict, "it")) != 1 or not value.keys() <= kind.cases.keys():
            raise MessageError(f"it must have just one key, out of {', '.join(kind.cases)}.")
        ((case, payload),) = value.items()
        with inside(case):
            return case, read(payload, kind.cases[case], spelling, f"{path}/{case}")
    if isinstance(kind, wit.Record):
        return _read_record(expect(value, dict, "it"), kind, spelling, path)
    if isinstance(kind, wit.List) and kind is not wit.PAIRS:
        items = enumerate(expect(value, list, "it"))
        return tuple(read(item, kind.item, spelling, f"{path}/{index}") for index, item in items)
    if kind is wit.BYTES:
        return _read_bytes(value, spelling, path)
    if kind is _PROPERTIES:
        return tuple((clean_text(k), _as_text(v)) for k, v in expect(value, dict, "it").items())
    if kind is wit.PAIRS:
        for pair in expect(value, list, "it"):
            if not isinstance(pair, list) or list(map(type, pair)) != [str, str]:
                raise MessageError('each item must be two strings, such as ["city", "Oslo"].')
        return tuple((clean_text(key), clean_text(text)) for key, text in value)
    return clean_text(expect(value, bool if kind is wit.BOOL else str, "it"))


def _read_record(value: Json, kind: wit.Record, spelling: Spelling, path: str) -> tuple[Any, ...]:
    if unknown := {name: item for name, item in value.items() if name not in _fields(kind)}:
        spelling.unknown[path] = unknown
    fields = []
    for name, inner in _fields(kind).items():
        where, omitted = f"{path}/{name}", _omitted_when_empty(kind, name)
        if value.get(name) is None:
            if name in value or not omitted:
                spelling.quirks[where] = "null" if name in value else "absent"
            fields.append(_zero(inner))
            continue
        with inside(name):
            fields.append(read(value[name], inner, spelling, where))
        if omitted and not value[name]:
            spelling.quirks[where] = "empty"
    return tuple(fields)


def _read_bytes(value: Any, spelling: Spelling, path: str) -> bytes:
    if (data := from_base64(value)) is not None:
        spelling.quirks[path] = "base64"
        return data
    if isinstance(value, list) and all(type(byte) is int and 0 <= byte < 256 for byte in value):
        return bytes(value)
    raise MessageError("it must be base64, or a list of numbers from 0 to 255.")


def _as_text(schema: Any) -> str:
    """Return a property's schema as WIT's JSON text. Go writes invalid JSON as a string."""
    if isinstance(schema, str) and _as_value(schema) is schema:
        return str(clean_text(schema))
    try:
        return json.dumps(freeze(schema), ensure_ascii=False, separators=(",", ":"))
    except ValueError as error:
        raise MessageError(f"{error}.") from None


def _as_value(text: str) -> Any:
    try:
        return thaw(freeze(json.loads(text)))
    except (ValueError, RecursionError):
        return text


def write(raw: Any, kind: wit.Type | None, spelling: Spelling, path: str = "") -> Any:
    """Return the JSON. A field that was absent or null is written so only if it is still empty."""
    if kind is None:
        return {} if spelling.quirks.get(path) == "empty" else None
    if isinstance(kind, wit.Variant):
        case, payload = raw
        return {case: write(payload, kind.cases[case], spelling, f"{path}/{case}")}
    if isinstance(kind, wit.Record):
        return _write_record(raw, kind, spelling, path)
    if isinstance(kind, wit.List) and kind is not wit.PAIRS:
        return [
            write(item, kind.item, spelling, f"{path}/{index}") for index, item in enumerate(raw)
        ]
    if kind is wit.BYTES:
        return to_base64(raw) if spelling.quirks.get(path) == "base64" else list(raw)
    if kind is _PROPERTIES:
        return {name: _as_value(text) for name, text in raw}
    return list(map(list, raw)) if kind is wit.PAIRS else raw


def _write_record(raw: tuple[Any, ...], kind: wit.Record, spelling: Spelling, path: str) -> Json:
    record: Json = {}
    for (name, inner), item in zip(_fields(kind).items(), raw, strict=True):
        where = f"{path}/{name}"
        usual = "absent" if _omitted_when_empty(kind, name) else None
        quirk = spelling.quirks.get(where, usual) if item == _zero(inner) else None
        if quirk != "absent":
            record[name] = None if quirk == "null" else write(item, inner, spelling, where)
    unknown = spelling.unknown.get(path)
    if isinstance(unknown, dict):
        record |= {name: item for name, item in unknown.items() if name not in _fields(kind)}
    return record
