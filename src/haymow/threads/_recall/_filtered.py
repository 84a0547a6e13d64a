"""A thread's messages as they come out of its stack's filters, whole, as text and by ref."""

import json
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import haymow_guest as guest
from _haymow_wire import marks
from _haymow_wire.refs import ref_at
from haymow._loading import load
from haymow.host import Component, Stage, stage_of
from haymow.messages import Blob, Link, Message, Opaque, Part, Resource, Text, ToolCall, ToolResult
from haymow.threads._thread import Thread, marked_view

TOOL = "recall"


class Recalled(NamedTuple):
    role: str
    text: str
    searchable: bool  # A recall's own call and result would match their search for ever after.


class KeepEverything(guest.Context):
    """Takes the policy's place. Its view goes out through the filters, since some act on a read."""

    def __init__(self) -> None:
        self.kept: list[guest.Message] = []

    def push(self, message: guest.Message) -> None:
        ref = marks.REF + ref_at(len(self.kept))
        self.kept.append(message.replace(labels=[*message.labels, ref]))

    def messages(self) -> list[guest.Message]:
        return self.kept


@cache
def _keep_everything() -> Stage:
    return stage_of(load(KeepEverything, sandbox=False))


def filters_of(component: Component) -> Component:
    filters = stage_of(component).stack[:-1]
    stage = _keep_everything()
    for outer in reversed(filters):
        stage = replace(outer, inner=stage)
    return Component(stage)


def filtered_texts(thread: Thread, filters: Component) -> dict[str, Recalled]:
    found: dict[str, Recalled] = {}
    own_calls: set[str] = set()
    for message in marked_view(thread, filters):
        own_calls.difference_update(call.id for call in message.calls)
        own_calls.update(call.id for call in message.calls if call.name == TOOL)
        refs = [it.removeprefix(marks.REF) for it in message.labels if it.startswith(marks.REF)]
        if refs and not marks.question_in(message.labels):
            parts: list[ToolCall | ToolResult] = [*message.calls, *message.results]
            is_own = bool(parts) and all(_is_own(part, own_calls) for part in parts)
            found[refs[0]] = Recalled(message.role, _joined(message.content), not is_own)
    return found


def _is_own(part: ToolCall | ToolResult, calls: set[str]) -> bool:
    return part.name == TOOL or (isinstance(part, ToolResult) and part.call_id in calls - {""})


def _joined(parts: tuple[Part, ...]) -> str:
    return "\n".join(filter(None, map(_text_of, parts)))


def _text_of(part: Part) -> str:
    match part:
        case Text():
            return part.text
        case ToolCall():
            return f"{part.name}({part.arguments})"
        case ToolResult() if part.structured:
            structured = json.dumps(part.structured, ensure_ascii=False)
            text = _joined(part.content)
            return text if _is_json_of(text, part.structured) else f"{text}\n{structured}".lstrip()
        case ToolResult():
            return _joined(part.content)
        case Link() if not part.uri.startswith("data:"):
            return f"{part.name} {part.uri}".strip()
        case Resource() if part.data is None:
            return f"{part.uri}\n{part.text or ''}".strip()
        case Blob() | Resource():
            content = guest.File(part.data or b"", part.mime_type).read()
            return content[0] if content else f"[a file of type {part.mime_type}]"
        case Opaque():  # Just the texts that a filter's `rewrite` is shown.
            item = guest.Message.from_json(Message.assistant(part).model_dump_json())
            return "\n".join(item.texts())
    return ""


def _is_json_of(text: str, structured: object) -> bool:
    """MCP's servers send their structured content as text too."""
    try:
        return json.dumps(json.loads(text)) == json.dumps(structured)
    except (ValueError, RecursionError):
        return False
