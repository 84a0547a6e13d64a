"""Reading a message's JSON in every spelling that the host's `Message` reads."""

from typing import Any

from _haymow_wire import Fields
from _haymow_wire.values import binary, boolean
from haymow_guest._parts import PART_TYPES, Part, Tool


def read_fields(value: object) -> Fields:
    """The arguments for a message's or a part's constructor, from its JSON object."""
    fields = dict(_expect(value, dict, "a message or a part"))
    for name, read in _READERS.items():
        if name in fields:
            fields[name] = read(fields[name])
    return fields


def _expect(value: object, kind: type, what: str) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"{what} must be a {kind.__name__}, not {type(value).__name__}")
    return value


def _read_part(value: object) -> str | Part:
    if isinstance(value, str):
        return value
    fields = read_fields(value)
    kind = fields.pop("type", None)
    if not isinstance(kind, str) or kind not in PART_TYPES:
        raise ValueError(f"{kind!r} is not a part's type. Choose from: {', '.join(PART_TYPES)}.")
    return PART_TYPES[kind](**fields)


def _read_content(content: object) -> list[str | Part]:
    items = [content] if isinstance(content, str | dict) else _expect(content, list, "content")
    return list(map(_read_part, items))


def _read_tools(tools: object) -> list[Tool]:
    return [Tool(**_expect(tool, dict, "a tool")) for tool in _expect(tools, list, "tools")]


_READERS: dict[str, Any] = {
    "content": _read_content,
    "tools": _read_tools,
    "labels": lambda labels: _expect(labels, list, "labels"),
    "data": lambda data: None if data is None else binary(data),
    "final": boolean,
    "is_error": boolean,
}
