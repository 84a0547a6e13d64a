"""Maps tool results to and from `hayride:mcp/types`, for interfaces 0.0.61 and later."""

from contextlib import suppress

from _haymow_wire.content import simple_parts, unmapped
from _haymow_wire.jsontext import Spelled, dumps, loads
from _haymow_wire.notes import (
    Codec,
    Fields,
    Note,
    Pairs,
    WitValue,
    checksum,
    lift_all,
    lower_all,
    stated,
)
from _haymow_wire.values import FrozenDict, UnparsedObject, clean_text

_LINK_FIELDS = ("uri", "name", "description", "mime_type")
_CONTENT_TYPES = {"resource-link": "resource_link", "resource-content": "resource"}
_LARGE = 1 << 16  # characters of structured content


class _Structured(UnparsedObject):
    """Structured content as WIT strings. A value is JSON if its key's checksum is in `typed`."""

    def __init__(self, texts: dict[str, str], typed: set[int]) -> None:
        self._texts, self._typed = texts, typed

    def parse(self) -> FrozenDict:
        values = dict(self._texts)
        for key, text in self._texts.items():
            if checksum(key) in self._typed:
                with suppress(ValueError):
                    values[key] = loads(text, depth=1)
        return FrozenDict(values)

    def text(self) -> str:
        members = (
            f"{dumps(key)}:{text if checksum(key) in self._typed else dumps(text)}"
            for key, text in self._texts.items()
        )
        return f"{{{','.join(members)}}}"


def lower(result: Fields) -> tuple[WitValue, Note]:
    content, note = lower_all(result.get("content", ()), _CONTENT)
    note.update(stated(result, "call_id", "name"))
    structured = result.get("structured")
    pairs: Pairs = ()
    if structured is not None:
        pairs = tuple((key, _spell(value)) for key, value in structured.items())
        typed = [checksum(key) for key, value in structured.items() if not isinstance(value, str)]
        if typed or not pairs:
            note["json"] = typed
        elif dict(as_written := unmapped.kept_pairs(result, "structured-content")) == structured:
            pairs = as_written
    meta = unmapped.kept_pairs(result, "meta")
    return (content, pairs, result.get("is_error", False), meta), note


def _spell(value: object) -> str:
    if isinstance(value, Spelled):
        return value.text
    return value if isinstance(value, str) else dumps(value)


def lift(raw: WitValue, note: Note) -> Fields:
    content, pairs, is_error, meta = raw
    parts = lift_all(content, note.get("parts", ()), _CONTENT)
    result: Fields = {"type": "tool_result", "content": parts, "is_error": is_error}
    if pairs or "json" in note:
        texts = {clean_text(key): clean_text(text) for key, text in pairs}
        unmapped.keep(result, "structured-content", pairs, tuple(texts.items()))
        structured = _Structured(texts, set(note.get("json", ())))
        is_large = sum(map(len, texts.values())) > _LARGE
        result["structured"] = structured if is_large else structured.parse()
    return unmapped.keep(result, "meta", meta, ())


def _media_case(mime_type: str) -> str:
    family = mime_type.partition("/")[0]
    return family if family in ("image", "audio") else "resource-content"


def _lower_content(part: Fields) -> tuple[WitValue, Note]:
    note: Note = {}
    fields: WitValue
    match part["type"]:
        case "text":
            case, fields = "text", (part["text"],)
        case "link":
            case, fields = "resource-link", tuple(part.get(name, "") for name in _LINK_FIELDS)
        case "blob":
            mime_type = part.get("mime_type", simple_parts.OCTETS)
            case, fields = unmapped.kept_text(part, "case", ""), (part["data"], mime_type)
            if case not in ("image", "audio"):
                case = _media_case(mime_type)
            if case == "resource-content":
                fields, note = (("blob", ("", "", "", mime_type, part["data"])),), {"as": "blob"}
        case "resource":
            case, (body, _) = "resource-content", simple_parts.lower(part)
            if body == simple_parts.NONE:
                fields, note = (body,), stated(part, *simple_parts.RESOURCE_FIELDS)
            else:
                head = (part.get(name, "") for name in simple_parts.RESOURCE_FIELDS)
                fields = ((body[0], (*head, body[1])),)
        case "opaque":
            return simple_parts.NONE, note
        case other:
            raise ValueError(f"a tool result cannot hold a part of type {other!r}")
    content_type = unmapped.kept_text(part, "content-type", _CONTENT_TYPES.get(case, case))
    return (case, (content_type, *fields)), note


def _lift_content(raw: WitValue, note: Note) -> Fields:
    case, payload = raw
    part: Fields
    match case:
        case "none":
            return {"type": "opaque"}
        case "text":
            part = {"type": "text", "text": payload[1]}
        case "resource-link":
            part = {"type": "link", **dict(zip(_LINK_FIELDS, payload[1:], strict=True))}
        case "resource-content":
            part = _lift_resource(payload[1], note)
        case _:
            part = {"type": "blob", "data": payload[1], "mime_type": payload[2]}
            unmapped.keep(part, "case", case, _media_case(payload[2]))
    return unmapped.keep(part, "content-type", payload[0], _CONTENT_TYPES.get(case, case))


def _lift_resource(raw: WitValue, note: Note) -> Fields:
    case, fields = raw
    if case == "none":
        return {"type": "resource"}
    if case == "blob" and note.get("as") == "blob":
        return {"type": "blob", "mime_type": fields[3], "data": fields[4]}
    names = (*simple_parts.RESOURCE_FIELDS, "text" if case == "text" else "data")
    return {"type": "resource", **dict(zip(names, fields, strict=True))}


_CONTENT = Codec(_lower_content, _lift_content, simple_parts.case_of)
