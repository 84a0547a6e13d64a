"""Removing one of OpenAI's items from a thread, whichever format wrote it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from haymow.errors import ConflictError
from haymow.formats import openai_responses
from haymow.messages import Message, Part
from haymow.threads import Thread


def pop_item(thread: Thread) -> Any:
    """Remove the last item in one write, and return it. What is no item stays where it is."""
    while True:
        with suppress(ConflictError):
            return _pop_at(thread, thread.revision)


def _pop_at(thread: Thread, revision: int) -> Any:
    for message in thread.history(limit=1):
        items = openai_responses.encode([message], exact=True)
        if items and not _other_parts(message, items):
            thread.pop(if_revision=revision)
            return items[-1]
    history = thread.history()
    for at, message in reversed(list(enumerate(history))):
        if items := openai_responses.encode([message], exact=True):
            rest = _other_parts(message, items)
            history[at : at + 1] = [_with(message, rest)] if rest else []
            thread.replace(history, if_revision=revision)
            return items[-1]
    return None


def _other_parts(message: Message, items: list[Any]) -> list[Part]:
    """The parts that have no share in the message's last item."""

    def encoded(parts: Sequence[Part]) -> list[Any]:
        return openai_responses.encode([_with(message, parts)], exact=True) if parts else []

    parts = message.content
    if openai_responses.decode(items[-1:])[0].content == parts:
        return []
    cuts = reversed(range(len(parts)))
    cut = next((at for at in cuts if len(encoded(parts[:at])) < len(items)), 0)
    return [
        part
        for at, part in enumerate(parts)
        if at < cut or encoded([*parts[:at], *parts[at + 1 :]]) == items
    ]


def _with(message: Message, parts: Sequence[Part]) -> Message:
    return message.model_copy(update={"content": parts, "final": message.final})
