"""Changing a conversation's parts. A message or part that needs no change is not copied."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from haymow._conversion._extra import Extras, Json
from haymow.messages import Message, Model, Part, ToolResult

_M = TypeVar("_M", bound=Model)
_Holder = TypeVar("_Holder", Message, ToolResult)


def same(before: Sequence[object], after: Sequence[object]) -> bool:
    return len(before) == len(after) and all(map(operator.is_, before, after))


def with_content(holder: _Holder, parts: Sequence[Part]) -> _Holder:
    return holder if same(holder.content, parts) else holder.model_copy(update={"content": parts})


def map_parts(messages: list[Message], change: Callable[[Part], Part]) -> list[Message]:
    """Apply `change` to every part in the order of a request: a result's come before the result."""

    def visit(part: Part) -> Part:
        if part.type == "tool_result":
            part = with_content(part, list(map(change, part.content)))
        return change(part)

    return [with_content(message, list(map(visit, message.content))) for message in messages]


def entry_of(model: Message | Part, extras: Extras) -> Json:
    """Return a format's entry as it is stored, with its hints. It must not be changed."""
    entry = model.extra.get(extras.format)
    return entry if isinstance(entry, dict) else {}


def with_entry(model: _M, extras: Extras, entry: Json) -> _M:
    extra: Any = model.__dict__["extra"]
    return model.model_copy(update={"extra": {**extra, extras.format: entry}})


def without_field(model: _M, extras: Extras, key: str) -> _M:
    entry = model.__dict__["extra"].get(extras.format)
    if not isinstance(entry, dict) or key not in entry:
        return model
    return with_entry(model, extras, {name: item for name, item in entry.items() if name != key})
