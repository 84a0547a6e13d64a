"""Putting hidden values back in single fields, so that a response's others stay as they came."""

import json

from haymow._wrap._protocols._json import Json, text_at
from haymow.host import Call
from haymow.messages import Message, ToolCall


def reveal_text(holder: Json, key: str, call: Call) -> bool:
    """Return whether the field changed."""
    text = text_at(holder, key)
    if (revealed := "".join(call.reveal([text]))) == text:
        return False
    holder[key] = revealed
    return True


def reveal_arguments(holder: Json, key: str, tool: object, call: Call) -> bool:
    """The arguments are an object or a text. Raises `WithheldError`."""
    value = holder.get(key)
    if not isinstance(value, str | dict):
        return False
    written = ToolCall(name=str(tool), arguments=value)
    [revealed] = call.revealed(Message.assistant(written))[0].calls
    if revealed.arguments == written.arguments:
        return False
    holder[key] = revealed.arguments if isinstance(value, str) else json.loads(revealed.arguments)
    return True


def reveal_free_text(holder: Json, key: str, tool: object, call: Call) -> bool:
    """For a tool that takes any text, which may look like JSON and need not be."""
    boxed = {"arguments": {key: text_at(holder, key)}}
    if is_changed := reveal_arguments(boxed, "arguments", tool, call):
        holder[key] = str(boxed["arguments"][key])
    return is_changed
