"""What the mappings to each framework's messages have in common."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from _haymow_wire.values import thaw
from haymow._conversion import EncodeReport, Entry, Rules, arrange, identified, stand_in
from haymow.messages import Message, Part, Role, Text, Tool, ToolCall

T = TypeVar("T")


def gather(
    messages: Sequence[Message],
    rules: Rules,
    report: EncodeReport,
    continues: Callable[[Entry, Entry], bool] = lambda _first, _entry: False,
) -> list[list[Entry]]:
    """Pair calls with results, and group the entries that make one message of the framework's.

    `continues(first, entry)` says whether `entry` joins the group that `first` began. It is asked
    only if neither is the assistant's.
    """
    groups: list[list[Entry]] = []
    names: dict[str, str] = {}
    calling = False
    for entry in arrange(messages, rules, report):
        names |= {part.id: part.name for part in entry.parts if isinstance(part, ToolCall)}
        result = entry.result
        if result and not result.name and not rules.extras.of(entry.extra).present:
            # A framework needs the tool's name on a result, and providers' formats omit it.
            entry.parts[0] = result.model_copy(update={"name": names.get(result.call_id, "")})
        if entry.role is Role.ASSISTANT:
            # The Responses API has an item for each call, but results must follow them all.
            joins = calling
            calling = calling or any(isinstance(part, ToolCall) for part in entry.parts)
        else:
            first, calling = groups[-1][0] if groups else None, False
            joins = (
                first is not None and first.role is not Role.ASSISTANT and continues(first, entry)
            )
        if not joins:
            groups.append([])
        groups[-1].append(entry)
    return groups


def with_filtered(
    tools: Iterable[T],
    filtered: Iterable[Tool],
    read: Callable[[T], Tool | None],
    write: Callable[[T, str, Any], T],
) -> list[T]:
    """Return a framework's tools, with copies in the place of those that a filter has changed.

    `filtered` has one for each tool that `read` knows. `write` takes a description and a schema.
    """
    pending = iter(filtered)
    return [
        tool
        if (before := read(tool)) is None or (after := next(pending)) == before
        else write(tool, after.description, thaw(after.input_schema))
        for tool in tools
    ]


def output_tool(schema: Any, description: str | None = None, number: int = 0) -> Tool:
    """Return a structured output's schema as a tool, so that a call filters and counts it."""
    return Tool(name=f"haymow_output_{number}", description=description or "", input_schema=schema)


def as_text(part: Part, place: str, report: EncodeReport) -> Text | None:
    """Return a part as text, for a place that takes nothing else, or None if it has no text."""
    part = identified(part)
    return part if isinstance(part, Text) else stand_in(part, place, report)


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)


def from_json(text: str) -> Any:
    """Return a JSON text's value, or the text itself if it is not JSON, as after a cut."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
