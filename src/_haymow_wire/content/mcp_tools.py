"""Maps tool definitions to and from `hayride:mcp/types`, for interfaces 0.0.61 and later."""

from typing import Any

from _haymow_wire.content import unmapped
from _haymow_wire.content.simple_parts import named
from _haymow_wire.jsontext import dumps, loads
from _haymow_wire.notes import Codec, Fields, Note, Pairs, WitValue

_SCHEMAS = {"input_schema": "input-properties", "output_schema": "output-properties"}
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_JSON_TYPES = ("string", "number", "integer", "boolean", "array", "object")


def _lower(tool: Fields) -> tuple[WitValue, Note]:
    note: Note = {}
    schemas = []
    for field, wit_name in _SCHEMAS.items():
        raw, layout = _lower_schema(tool.get(field, {}), unmapped.kept_pairs(tool, wit_name))
        schemas.append(raw)
        if layout:
            note[field] = layout
    given = tool.get("annotations", {})
    title = given.get("title")
    annotations = (title if isinstance(title, str) else "", *(given.get(h) is True for h in _HINTS))
    carried = _lift_annotations(annotations)
    if rest := {key: value for key, value in given.items() if key not in carried}:
        note["annotations"] = rest
    head = (tool["name"], tool.get("title", ""), tool.get("description", ""))
    return (*head, *schemas, annotations), note


def _lift(raw: WitValue, note: Note) -> Fields:
    name, title, description, *schemas, annotations = raw
    tool = {"name": name, "title": title, "description": description}
    tool["annotations"] = {**note.get("annotations", {}), **_lift_annotations(annotations)}
    for (field, wit_name), schema in zip(_SCHEMAS.items(), schemas, strict=True):
        properties = _lift_properties(schema[1])
        tool[field] = _lift_schema(schema, properties, note.get(field, {}))
        unmapped.keep(tool, wit_name, schema[1], _lower_properties(properties))
    return tool


def _lift_annotations(raw: WitValue) -> Fields:
    return {key: value for key, value in zip(("title", *_HINTS), raw, strict=True) if value}


def _lower_schema(schema: Fields, as_written: Pairs) -> tuple[WitValue, Note]:
    kind, properties, required = (schema.get(key) for key in ("type", "properties", "required"))
    if not isinstance(properties, dict):
        properties = {}
    if not (isinstance(required, list) and all(isinstance(name, str) for name in required)):
        required = []
    pairs = _lower_properties(properties)
    if as_written and _lower_properties(_lift_properties(as_written)) == pairs:
        pairs = as_written
    raw = (kind if isinstance(kind, str) else "", pairs, tuple(required))

    carried = _lift_schema(raw, properties, {})
    rest = {key: value for key, value in schema.items() if key not in carried}
    layout: Note = {"rest": rest} if rest else {}
    if [*carried, *rest] != list(schema):  # A provider's prompt cache depends on the order.
        layout["order"] = list(schema)
    return raw, layout


def _lift_schema(raw: WitValue, properties: Fields, layout: Note) -> Fields:
    carried = {"type": raw[0], "properties": properties, "required": list(raw[2])}
    schema = {key: value for key, value in carried.items() if value}
    for key, value in layout.get("rest", {}).items():
        schema.setdefault(key, value)
    return {**{key: None for key in layout.get("order", ()) if key in schema}, **schema}


def _lower_properties(properties: Fields) -> Pairs:
    return tuple((name, dumps(schema)) for name, schema in properties.items())


def _lift_properties(pairs: Pairs) -> Fields:
    return {name: _lift_property(text) for name, text in pairs}


def _lift_property(text: str) -> Any:
    try:
        return loads(text, depth=2)
    except ValueError:  # The interface allows any text here, not only JSON.
        return {"type" if text in _JSON_TYPES else "description": text}


CODEC = Codec(_lower, _lift, lambda raw: named("tool", raw[0]))
