"""The `content` of the providers' formats: a string, or a list of typed blocks."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from _haymow_wire.values import freeze, thaw
from haymow._conversion._extra import Extras, Json, Kept
from haymow._conversion._reading import kind_of, need, read_list
from haymow._conversion._report import EncodeReport
from haymow.errors import MessageError
from haymow.messages import Opaque, Part, Text, ToolCall, ToolResult


def read_content(
    fields: Json, key: str, read: Callable[[Json], Sequence[Part]]
) -> tuple[list[Any], Json]:
    """Take the content out of `fields`. Return its parts, and the hints that keep its shape."""
    value = fields.get(key)
    if isinstance(value, str):
        return [Text(text=fields.pop(key))], {}
    if value is None or value == []:
        return [], {"absent": key not in fields}
    if not isinstance(value, list):
        raise MessageError(f'"{key}" must be a string or a list, not {kind_of(value)}.')

    def read_block(block: Json) -> Sequence[Part]:
        need(block, "type", str)
        return read(block)

    hints = {"list": _could_be_a_string(value)}
    groups = read_list(fields.pop(key), key, read_block)
    return [part for group in groups for part in group], hints


def write_content(
    key: str, blocks: list[Json], kept: Kept, *, text_type: str = "text", empty: object = ""
) -> Json:
    """Return `{key: content}`, as a string, a list or null, whichever it came as."""
    if not blocks:
        if kept.has_hint("absent"):
            return {}
        was = kept.fields().get(key, empty)
        return {key: was if was in (None, []) else empty}
    if _could_be_a_string(blocks) and blocks[0]["type"] == text_type and not kept.has_hint("list"):
        return {key: blocks[0]["text"]}
    return {key: blocks}


def _could_be_a_string(blocks: list[Any]) -> bool:
    return len(blocks) == 1 and isinstance(blocks[0], dict) and set(blocks[0]) == {"type", "text"}


def own_block(part: Part, extras: Extras) -> Json | None:
    """Return the provider's block that an `Opaque` holds, if it is of this format."""
    fields = extras.of(part.extra).fields() if isinstance(part, Opaque) else {}
    return fields if isinstance(fields.get("type"), str) else None


def enclose(parts: Sequence[Part], wrapper: Json, extras: Extras) -> list[Part]:
    """Add hints that tie together the parts of one block, such as a search result's texts."""
    first, *rest = parts
    return [
        extras.with_hints(first, opens=wrapper),
        *(extras.with_hints(p, continues=True) for p in rest),
    ]


def enclosures(parts: Iterable[Part], extras: Extras) -> Iterator[tuple[Json | None, list[Part]]]:
    """Undo `enclose`. A part whose opener was dropped comes alone, with no wrapper."""
    wrapper: Json | None = None
    group: list[Part] = []
    for part in parts:
        kept = extras.of(part.extra)
        if wrapper is not None and kept.has_hint("continues"):
            group.append(part)
            continue
        if group:
            yield wrapper, group
        wrapper, group = kept.table("opens"), [part]
    if group:
        yield wrapper, group


def result_parts(result: ToolResult, report: EncodeReport) -> Sequence[Part]:
    """Return what a result shows to a model that has no field for structured content."""
    if not result.structured:
        return result.content
    if not result.text:
        others = [part for part in result.content if not isinstance(part, Text)]
        return [Text(text=json.dumps(result.structured, ensure_ascii=False)), *others]
    if _parse(result.text) != result.structured:  # MCP servers repeat it as text.
        report.left_out("a result's structured content, and kept its text")
    return result.content


def arguments_of(call: ToolCall) -> Json | None:
    """Return the arguments, unless they are not a JSON object."""
    parsed = _parse(call.arguments.strip() or "{}")
    return parsed if isinstance(parsed, dict) else None


def arguments_object(call: ToolCall, report: EncodeReport) -> Json:
    """Return the arguments for a provider that takes nothing but an object."""
    arguments = arguments_of(call)
    if arguments is None:
        report.changed('put arguments that are not a JSON object under the key "INVALID_JSON"')
        return {"INVALID_JSON": call.arguments}
    return arguments


def _parse(text: str) -> Any:
    try:
        return thaw(freeze(json.loads(text)))  # Freezing refuses NaN, which Python would parse.
    except (ValueError, RecursionError):
        return None
