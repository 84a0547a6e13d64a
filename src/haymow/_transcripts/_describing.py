"""A message as lines of text, for people."""

import json
from collections.abc import Iterator

from haymow.messages import (
    Blob,
    Link,
    Message,
    Part,
    Reasoning,
    Resource,
    Text,
    ToolCall,
    ToolResult,
    Tools,
)


def describe(message: Message) -> list[str]:
    said = [text for part in message.content for text in _describe_part(part)] or ["[empty]"]
    if message.principal is not None:
        said.append(f"[from {message.principal}]")
    if message.labels:
        said.append(f"[labels: {', '.join(message.labels)}]")
    return "\n".join(said).replace("\r\n", "\n").split("\n")


def _describe_part(part: Part) -> Iterator[str]:
    if isinstance(part, Text):
        yield part.text
    elif isinstance(part, Reasoning):
        yield f"[reasoning] {part.text}".rstrip()
    elif isinstance(part, Blob):
        yield f"[{part.mime_type}, {len(part.data):,} bytes]"
    elif isinstance(part, Link):
        yield f"[link] {part.name} {part.uri}" if part.name else f"[link] {part.uri}"
    elif isinstance(part, Resource):
        size = f", {len(part.data):,} bytes" if part.data is not None else ""
        yield f"[resource {part.uri or part.name}{size}] {part.text or ''}".rstrip()
    elif isinstance(part, Tools):
        yield f"[tools: {', '.join(tool.name for tool in part.tools)}]"
    elif isinstance(part, ToolCall):
        yield f"[{_named('call', part.id)}] {part.name} {part.arguments}"
    elif isinstance(part, ToolResult):
        shown = [text for inner in part.content for text in _describe_part(inner)]
        if part.structured and not shown:
            shown = [json.dumps(part.structured, ensure_ascii=False)]
        heading = _named("error" if part.is_error else "result", part.call_id or part.name)
        yield f"[{heading}] " + "\n".join(shown)
    else:
        kinds = (entry.get("type") for entry in part.extra.values() if isinstance(entry, dict))
        yield f"[{next(filter(None, kinds), 'opaque')}]"


def _named(what: str, name: str) -> str:
    return f"{what} {name}".rstrip()
