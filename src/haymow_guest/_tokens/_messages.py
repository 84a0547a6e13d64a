"""What each part of a message costs, as a provider counts it."""

import json
import re
from collections.abc import Iterable
from typing import Any

from haymow_guest._files import File, from_base64, from_data_uri
from haymow_guest._message import Message
from haymow_guest._parts import (
    Blob,
    Link,
    Opaque,
    Part,
    Reasoning,
    Resource,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Tools,
    structured_json,
)
from haymow_guest._rewrite import ENCRYPTED_ITEMS, is_binary
from haymow_guest._tokens._images import image_tokens
from haymow_guest._tokens._pdf import count_pages
from haymow_guest._tokens._text import LONG, sample, text_tokens

_MESSAGE = 4
_MEDIA = 1000  # For a sound, or an image whose size in pixels is unknown.
_PAGE = 2000  # A model gets a page's text and a picture of it.
# What a provider fetches by its address or id, and then charges for.
_MEDIA_TYPES = ("image/", "audio/", "video/", "application/pdf")
_MEDIA_ITEMS = ("image", "document", "file", "input_image", "input_file")
_SHORTEST_PAYLOAD = 4000
# Keys of text that only the provider can decrypt.
_ENCRYPTED = re.compile(r"encrypted_.*|redacted_?content|.*signatures?(__)?", re.IGNORECASE)
# The providers' own fields of a tool's definition that a model reads.
_SHOWN_TOOL_FIELDS = ("description", "input_examples", "format", "custom", "tools")

_spaced = json.JSONEncoder(ensure_ascii=False).encode  # as the formats write JSON into a text


def estimate_tokens(value: str | Message | Iterable[Message]) -> int:
    """About as many tokens as o200k counts, and by design a tenth more.

    A message adds 4, a sound 1,000, and a page of a PDF 2,000. An image counts by its pixels, and
    text files and encrypted reasoning by their length.
    """
    if isinstance(value, str):
        return text_tokens(value)
    if not isinstance(value, Message):
        return sum(map(estimate_tokens, value))
    shown, thought, hidden = _MESSAGE, 0, _hidden(value.extra) if value.extra else 0
    for part in value.content:
        if isinstance(part, Reasoning):
            thought += text_tokens(part.text)
        else:
            shown += _part(part)
        if part.extra and not isinstance(part, Opaque):
            hidden += _hidden(part.extra)
    return shown + max(thought, hidden)  # The text is the encrypted reasoning, or a summary of it.


def _part(part: Part) -> int:
    match part:
        case Text() | Reasoning():
            return text_tokens(part.text)
        case ToolCall():
            return _call(part)
        case ToolResult():
            return _result(part)
        case Blob():
            return _file(File(part.data, part.mime_type))
        case Link():
            if tokens := image_tokens(part.uri):
                return tokens
            if file := from_data_uri(part.uri):
                return _file(file)
            if _is_fetched(part) and not part.uri.startswith("data:text/"):
                return _MEDIA
            return text_tokens(f"{part.name} {part.uri} {part.description}".strip())
        case Resource():
            head = text_tokens(f"{part.name} {part.uri} {part.title}".strip())
            if part.data is not None:
                return head + _file(File(part.data, part.mime_type))
            return head + text_tokens(part.text or "")
        case Tools():
            return sum(map(_tool, part.tools))
        case Opaque():
            return _item(part.extra, least=_MEDIA * _is_fetched(part))


def _call(call: ToolCall) -> int:
    """Some providers count the arguments as JSON, and others their strings without the escapes."""
    escapes = call.arguments.count("\\n") + 2 * call.arguments.count("\\t")
    return text_tokens(f"{call.name} {call.arguments}") - escapes // 4


def _tool(tool: Tool) -> int:
    """A tool that is loaded on demand is not in the prompt until the model has searched for it."""
    if any(map(_is_deferred, tool.extra.values())):
        return text_tokens(tool.name)
    fields = {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
    for item in tool.extra.values():
        if isinstance(item, dict):
            fields |= {key: item[key] for key in _SHOWN_TOOL_FIELDS if item.get(key)}
    if isinstance(members := fields.get("tools"), list):
        fields["tools"] = [member for member in members if not _is_deferred(member)]
    return text_tokens(_spaced(fields))


def _is_deferred(definition: object) -> bool:
    return isinstance(definition, dict) and definition.get("defer_loading") is True


def _result(result: ToolResult) -> int:
    """A model gets a result's text or its structured content, which MCP asks to be the same."""
    texts = sum(_part(part) for part in result.content if isinstance(part, Text))
    others = sum(_part(part) for part in result.content if not isinstance(part, Text))
    return others + max(texts, _structured(result))


def _structured(result: ToolResult) -> int:
    text = structured_json(result)
    if len(text) <= LONG:
        return text_tokens(_spaced(result.structured)) if text else 0
    # Parsing this much would take seconds, so the spaces go in by guess.
    spaced = sample(text).replace(", ", ",").replace(",", ", ").replace('":', '": ')
    return text_tokens(spaced) * len(text) // LONG


def _file(file: File) -> int:
    if tokens := image_tokens(file.data):
        return tokens
    if content := file.read():
        return text_tokens(content[0])
    return _PAGE * count_pages(file.data) if file.is_pdf else _MEDIA


def _is_fetched(part: Link | Opaque) -> bool:
    if isinstance(part, Link) and part.mime_type.startswith(_MEDIA_TYPES):
        return True
    return any(
        isinstance(it, dict) and it.get("type") in _MEDIA_ITEMS for it in part.extra.values()
    )


def _item(item: Any, least: int) -> int:
    """A provider's own item, such as a hosted tool's result: its texts, files and secrets.

    It counts as `least` or more, unless it holds an image whose size is known.
    """
    texts: list[str] = []

    def visit(value: Any) -> int:
        nonlocal least
        if isinstance(value, list):
            return sum(map(visit, value))
        if isinstance(value, dict):
            texts.extend(value)
            return sum(
                _decrypted(it) if _is_encrypted(value, key) else visit(it)
                for key, it in value.items()
            )
        if isinstance(value, str) and (tokens := image_tokens(value)):
            least = 0
            return tokens
        if isinstance(value, str) and len(value) > _SHORTEST_PAYLOAD and is_binary(value):
            file = from_data_uri(value) or from_base64(value)
            return _file(file) if file else _MEDIA
        texts.append(str(value))
        return 0

    total = visit(item) + text_tokens("\n".join(texts))
    return max(total, least)


def _hidden(value: Any) -> int:
    if isinstance(value, dict):
        return sum(
            _decrypted(it) if _is_encrypted(value, key) else _hidden(it)
            for key, it in value.items()
        )
    return sum(map(_hidden, value)) if isinstance(value, list) else 0


def _is_encrypted(item: dict[str, Any], key: str) -> bool:
    if not isinstance(item[key], str):
        return False
    return item.get("type") in ENCRYPTED_ITEMS if key == "data" else bool(_ENCRYPTED.fullmatch(key))


def _decrypted(text: str) -> int:
    """Base64 holds 3 bytes in 4 characters, and prose has about 4 bytes to a token."""
    return len(text) * 3 // 16
