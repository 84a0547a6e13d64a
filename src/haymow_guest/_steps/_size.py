"""What a message weighs: its tokens, its bytes on the way to the host, and its images."""

from typing import Any, NamedTuple

from haymow_guest._message import Message
from haymow_guest._parts import Blob, Link, Resource, Text, ToolCall, ToolResult, structured_json
from haymow_guest._tokens import estimate_tokens, longest_edge

_MESSAGE = 400  # The host's objects for one message, so that many short ones count too.
# Anthropic takes 100 images in a request, and only 20 if any has an edge above 2,000 pixels.
MOST_IMAGES, MOST_IF_LARGE, _LARGE = 100, 20, 2000


class Weight(NamedTuple):
    tokens: int
    bytes: int
    images: int
    large_images: int


def weight_of(message: Message) -> Weight:
    size = _MESSAGE + _size(message.extra) if message.extra else _MESSAGE
    images = large = 0
    for part in message.content:
        size += _size(part)
        for it in part.content if isinstance(part, ToolResult) else (part,):
            if isinstance(it, Blob | Link | Resource) and _is_image(it):
                images += 1
                large += not isinstance(it, Link) and longest_edge(it.data or b"") > _LARGE
    return Weight(estimate_tokens(message), size, images, large)


def _is_image(part: Blob | Link | Resource) -> bool:
    return part.mime_type.startswith("image/")


def _text(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def _size(value: Any) -> int:
    if type(value) is Text and not value.extra:
        return _text(value.text)
    if type(value) is ToolCall and not value.extra:
        return _text(value.arguments) + len(value.name) + len(value.id)
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, bytes):
        return len(value)
    if isinstance(value, dict):
        return sum([len(key) + _size(item) for key, item in value.items()])
    if isinstance(value, list | tuple):
        return sum(map(_size, value))
    if isinstance(value, ToolResult):
        return _size(value.content) + _size(value.extra) + _text(structured_json(value))
    if fields := getattr(value, "__dataclass_fields__", None):
        return sum([_size(getattr(value, name)) for name in fields])
    return 8
