"""Putting a question in the view."""

import os
from collections.abc import Iterable

from _haymow_wire import marks
from haymow_guest._message import Message
from haymow_guest._settings import environment


def can_ask() -> bool:
    """Whether the host has a model. Stored answers are pushed even if it has none."""
    return (environment.get(os.environ) or {}).get(marks.VARIABLE) == marks.VERSION


def ask(
    id: str, prompt: str | Iterable[Message], *, max_bytes: int = marks.MAX_ANSWER_BYTES
) -> list[Message]:
    """A question, to add to every view until its `Answer` comes. Empty if the host has no model.

    The model gets the role and the text of each message. An answer above `max_bytes` of UTF-8
    counts as a failure.
    """
    mark = marks.question_mark(id, max_bytes)
    if not can_ask():
        return []
    messages = [Message.user(prompt)] if isinstance(prompt, str) else prompt
    return [message.replace(labels=[*message.labels, mark]) for message in messages]
