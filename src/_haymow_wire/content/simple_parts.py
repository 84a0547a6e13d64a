"""Parts that travel as a bare text, blob or `none`, with a note that says what they really are."""

from _haymow_wire.notes import Codec, Fields, Note, WitValue, checksum, stated

NONE: WitValue = ("none", None)
OCTETS = "application/octet-stream"
RESOURCE_FIELDS = ("uri", "name", "title", "mime_type")

# Which field a text's or blob's payload fills, by the part's type.
_PAYLOAD = {
    "text": {"text": "text", "reasoning": "text", "link": "uri", "resource": "text"},
    "blob": {"blob": "data", "resource": "data"},
}


def lower(part: Fields) -> tuple[WitValue, Note]:
    match part["type"]:
        case "text":
            return ("text", part["text"]), {}
        case "reasoning":
            return ("text", part["text"]), {"as": "reasoning"}
        case "blob":
            mime_type = part.get("mime_type", OCTETS)
            note = {} if mime_type == OCTETS else {"fields": {"mime_type": mime_type}}
            return ("blob", part["data"]), note
        case "link":
            note = stated(part, "name", "description", "mime_type")
            return ("text", part["uri"]), {"as": "link", **note}
        case "resource":
            raw = NONE
            if part.get("text") is not None:
                raw = ("text", part["text"])
            elif part.get("data") is not None:
                raw = ("blob", part["data"])
            return raw, {"as": "resource", **stated(part, *RESOURCE_FIELDS)}
        case "opaque":
            return NONE, {}
    raise ValueError(f"a part of type {part['type']!r} cannot stand here")


def lift(raw: WitValue, note: Note) -> Fields:
    case, payload = raw
    if case == "none":
        return {"type": "resource" if note.get("as") == "resource" else "opaque"}
    kind: str = note.get("as") or case
    return {"type": kind, _PAYLOAD[case][kind]: payload}


def case_of(raw: WitValue) -> str:
    case: str = raw[0]
    return case


def named(case: str, name: str) -> str:
    """Return a kind that includes the tool's name, so two tools' parts are never confused."""
    return f"{case}:{checksum(name)}"


CODEC = Codec(lower, lift, case_of)
