"""About how many bytes a message takes on its way to the host."""

from typing import Any

from haymow_guest._message import Message
from haymow_guest._parts import Text, ToolResult, structured_json

_MESSAGE = 400  # The host's objects for one message, so that many short ones count too.


def size_of(message: Message) -> int:
    size = _MESSAGE + _size(message.extra) if message.extra else _MESSAGE
    for part in message.content:
        size += _text(part.text) if type(part) is Text and not part.extra else _size(part)
    return size


def _text(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def _size(value: Any) -> int:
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
