"""Maps content to and from interface 0.0.60, which has no bytes. The envelope is a text part."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from _haymow_wire import arguments
from _haymow_wire.content import simple_parts, unmapped
from _haymow_wire.jsontext import dumps, loads
from _haymow_wire.notes import Codec, Entry, Fields, Note, WitValue, lift_all, lower_all, stated
from _haymow_wire.values import binary, to_base64

ENVELOPE_TYPE = "application/vnd.haymow.envelope+json"
PACKED_START = '{"content":'
_TEXT, _JSON = "text", "application/json"


def seal(text: str) -> WitValue:
    return "text", (text, ENVELOPE_TYPE)


def unseal(raw: WitValue) -> str | None:
    return raw[1][0] if raw[0] == "text" and raw[1][1] == ENVELOPE_TYPE else None


def lower(parts: Sequence[Fields]) -> tuple[tuple[WitValue, ...], Note]:
    """Convert parts to WIT values, and return them with their note.

    This version has one part for each tool. The first tool of a `Tools` gets `opens` if the group
    has `extra`, or would otherwise merge with the group before it.
    """
    flat: list[Fields] = []
    for part in parts:
        if part["type"] != "tools" or not part["tools"]:
            flat.append(part)
            continue
        tools = [{"type": "tool", **tool} for tool in part["tools"]]
        if part.get("extra") or (flat and flat[-1]["type"] == "tool"):
            tools[0]["opens"] = {"extra": part.get("extra", {})}
        flat += tools
    return lower_all(flat, _CODEC)


def lift(raws: Sequence[WitValue], entries: Sequence[Entry]) -> list[Fields]:
    parts: list[Fields] = []
    for part in lift_all(raws, entries, _CODEC):
        if part["type"] != "tool":
            parts.append(part)
            continue
        del part["type"]
        opens = part.pop("opens", None)
        if opens or not (parts and parts[-1].get("tools")):
            parts.append({**(opens or {}), "type": "tools", "tools": []})
        parts[-1]["tools"].append(part)
    return parts


def _lower_part(part: Fields) -> tuple[WitValue, Note]:
    match part["type"]:
        case "tools":
            return simple_parts.NONE, {"as": "tools"}
        case "tool":
            return _lower_tool(part)
        case "tool_call":
            pairs, layout = arguments.split(part.get("arguments", "{}"))
            content_type = unmapped.kept_text(part, "content-type", _JSON)
            return ("tool-input", (content_type, part.get("id", ""), part["name"], pairs)), layout
        case "tool_result":
            return _lower_result(part)
    (case, payload), note = simple_parts.lower(part)
    if case == "none":
        return simple_parts.NONE, note
    if case == "blob":
        content_type = f"{part.get('mime_type') or simple_parts.OCTETS};base64"
        return ("text", (to_base64(payload), content_type)), {"as": "blob", **note, "base64": True}
    content_type = unmapped.kept_text(part, "content-type", _TEXT)
    return ("text", (payload, _TEXT if content_type == ENVELOPE_TYPE else content_type)), note


def _lift_part(raw: WitValue, note: Note) -> Fields:
    case, payload = raw
    match case:
        case "none":
            is_tools = note.get("as") == "tools"
            return {"type": "tools", "tools": []} if is_tools else simple_parts.lift(raw, note)
        case "tool-schema":
            return _lift_tool(payload)
        case "tool-input":
            content_type, call_id, name, pairs = payload
            call = {"type": "tool_call", "id": call_id, "name": name}
            call["arguments"] = arguments.join(pairs, note)
            return unmapped.keep(call, "content-type", content_type, _JSON)
        case "tool-output":
            return _lift_result(payload, note)
    text, content_type = payload
    if note.get("base64"):
        with suppress(ValueError):
            return simple_parts.lift(("blob", binary(text)), note)
        note = {}  # The component replaced the base64 with ordinary text.
    return unmapped.keep(
        simple_parts.lift(("text", text), note), "content-type", content_type, _TEXT
    )


def _lower_tool(tool: Fields) -> tuple[WitValue, Note]:
    schema = dumps(tool.get("input_schema", {}))
    as_written = unmapped.kept_text(tool, "params-schema", schema)
    if as_written != schema and dumps(_lift_schema(as_written)) == schema:
        schema = as_written
    raw = (unmapped.kept_text(tool, "id", ""), tool["name"], tool.get("description", ""), schema)
    return ("tool-schema", raw), stated(tool, "title", "output_schema", "annotations", "opens")


def _lift_tool(raw: WitValue) -> Fields:
    tool_id, name, description, text = raw
    schema = _lift_schema(text)
    tool = {"type": "tool", "name": name, "description": description, "input_schema": schema}
    unmapped.keep(tool, "id", tool_id, "")
    return unmapped.keep(tool, "params-schema", text, dumps(schema))


def _lift_schema(text: str) -> Fields:
    with suppress(ValueError):
        if isinstance(schema := loads(text, depth=0), dict):
            return schema
    return {}


def _lower_result(result: Fields) -> tuple[WitValue, Note]:
    """Lower a result. Its output is one string, so anything but a lone text is packed as JSON."""
    content, note = lower_all(result.get("content", ()), simple_parts.CODEC)
    note.update(stated(result, "is_error"))
    structured = result.get("structured")
    if structured is None and [case for case, _ in content] == ["text"]:
        output = content[0][1]
    else:
        items = [{"base64": to_base64(it)} if case == "blob" else it for case, it in content]
        output, note["packed"] = dumps({"content": items, "structured": structured}), True
    content_type = unmapped.kept_text(result, "content-type", _TEXT)
    raw = (content_type, result.get("call_id", ""), result.get("name", ""), output)
    return ("tool-output", raw), note


def _lift_result(raw: WitValue, note: Note) -> Fields:
    content_type, call_id, name, output = raw
    result = {"type": "tool_result", "call_id": call_id, "name": name}
    content: list[WitValue] = [("text", output)]
    entries = note.get("parts", ())
    if note.get("packed"):
        try:
            content, result["structured"] = _unpack(output)
        except (ValueError, TypeError, KeyError):  # The component cut or replaced the output.
            entries = ()
    result["content"] = lift_all(content, entries, simple_parts.CODEC)
    return unmapped.keep(result, "content-type", content_type, _TEXT)


def _unpack(output: str) -> tuple[list[WitValue], Fields | None]:
    if not output.startswith(PACKED_START):
        raise ValueError("not a packed result")
    packed = loads(output, depth=-1)
    structured = None if packed["structured"] is None else dict(packed["structured"])
    return [_unpack_item(item) for item in packed["content"]], structured


def _unpack_item(item: Any) -> WitValue:
    if item is None:
        return simple_parts.NONE
    return ("text", item) if isinstance(item, str) else ("blob", binary(item["base64"]))


def _kind(raw: WitValue) -> str:
    case, payload = raw
    if case in ("none", "text"):
        return simple_parts.case_of(raw)
    return simple_parts.named(case, payload[1 if case == "tool-schema" else 2])


_CODEC = Codec(_lower_part, _lift_part, _kind)
