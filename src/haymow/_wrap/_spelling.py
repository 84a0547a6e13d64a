"""Sending stored replies with no more than the client gives back of them.

A thread keeps a reply as the provider wrote it, and many servers refuse their own fields in a
request. The client knows which, so what it leaves out is left out. Nothing is ever added from the
client's copy, since that has not passed the filters.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from haymow.messages import Message, Part, Role, Text, ToolCall
from haymow.threads import Piece


def as_client_spells(
    view: list[Message], sent: Iterable[Piece], is_left_out: Callable[[Part], bool]
) -> list[Message]:
    given_back = {
        name
        for piece in sent
        if piece.message.role is Role.ASSISTANT
        for name in _field_names(piece.message)
    }

    def extra_of(holder: Message | Part) -> dict[str, Any]:
        entries = (
            (format, {k: v for k, v in entry.items() if _name(holder, k) in allowed})
            for format, entry in holder.extra.items()
            if isinstance(entry, Mapping)
        )
        return {format: entry for format, entry in entries if entry}

    def spelled(reply: Message) -> Message | None:
        parts = [part for part in reply.content if not is_left_out(part)]
        if len(parts) == len(reply.content) and given_back.issuperset(_field_names(reply)):
            return reply
        if reply.content and not parts:
            return None
        parts = [
            part.model_copy(update={"extra": extra_of(part)}) if _has_fields(part) else part
            for part in parts
        ]
        return reply.model_copy(update={"content": parts, "extra": extra_of(reply)})

    allowed = {*given_back, None}
    messages = (spelled(it) if it.role is Role.ASSISTANT else it for it in view)
    return [message for message in messages if message is not None]


def _has_fields(part: Part) -> bool:
    """The other parts, such as signed reasoning, go whole or not at all."""
    return bool(part.extra) and isinstance(part, Text | ToolCall)


def _field_names(reply: Message) -> Iterator[str]:
    for holder in (reply, *filter(_has_fields, reply.content)):
        for entry in holder.extra.values():
            for key in entry if isinstance(entry, Mapping) else ():
                if name := _name(holder, key):
                    yield name


def _name(holder: Message | Part, key: str) -> str | None:
    return _qualified(type(holder).__name__, key)


@lru_cache(1024)
def _qualified(kind: str, key: str) -> str | None:
    """None for a hint that always stays. Gemini takes a key in camel case and in snake case."""
    is_hint = key.startswith("$") and key != "$list"
    return None if is_hint else f"{kind}.{key.replace('_', '').lower()}"
