"""Maps content to and from interfaces 0.0.61 and later. The envelope is a blob part."""

from collections.abc import Sequence

from _haymow_wire import arguments
from _haymow_wire.content import mcp_results, mcp_tools, simple_parts
from _haymow_wire.notes import Codec, Entry, Fields, Note, WitValue, lift_all, lower_all, stated

# An envelope starts with these bytes. If a user's blob does too, they are doubled in transit.
MAGIC = b"\x00haymow\x00"


def seal(text: str) -> WitValue:
    return "blob", MAGIC + text.encode()


def unseal(raw: WitValue) -> str | None:
    case, data = raw
    if case == "blob" and data.startswith(MAGIC) and not data.startswith(MAGIC, len(MAGIC)):
        return str(data[len(MAGIC) :], "utf-8", "replace")
    return None


def lower(parts: Sequence[Fields]) -> tuple[tuple[WitValue, ...], Note]:
    return lower_all(parts, _CODEC)


def lift(raws: Sequence[WitValue], entries: Sequence[Entry]) -> list[Fields]:
    return lift_all(raws, entries, _CODEC)


def _lower_part(part: Fields) -> tuple[WitValue, Note]:
    match part["type"]:
        case "tools":
            tools, note = lower_all(part["tools"], mcp_tools.CODEC)
            return ("tools", tools), note
        case "tool_call":
            pairs, layout = arguments.split(part.get("arguments", "{}"))
            return ("tool-input", (part["name"], pairs)), {**layout, **stated(part, "id")}
        case "tool_result":
            result, note = mcp_results.lower(part)
            return ("tool-output", result), note
    (case, payload), note = simple_parts.lower(part)
    if case == "blob" and payload.startswith(MAGIC):
        payload = MAGIC + payload
    return (case, payload), note


def _lift_part(raw: WitValue, note: Note) -> Fields:
    case, payload = raw
    match case:
        case "tools":
            tools = lift_all(payload, note.get("parts", ()), mcp_tools.CODEC)
            return {"type": "tools", "tools": tools}
        case "tool-input":
            name, pairs = payload
            return {"type": "tool_call", "name": name, "arguments": arguments.join(pairs, note)}
        case "tool-output":
            return mcp_results.lift(payload, note)
        case "blob":
            payload = payload.removeprefix(MAGIC)
    return simple_parts.lift((case, payload), note)


def _kind(raw: WitValue) -> str:
    return (
        simple_parts.named(raw[0], raw[1][0])
        if raw[0] == "tool-input"
        else simple_parts.case_of(raw)
    )


_CODEC = Codec(_lower_part, _lift_part, _kind)
