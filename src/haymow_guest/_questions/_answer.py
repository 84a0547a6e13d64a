"""Telling an answer from a message of the conversation."""

from dataclasses import dataclass
from typing import Self

from _haymow_wire import marks
from haymow_guest._message import Message


@dataclass(frozen=True, slots=True)
class Answer:
    """The model's reply to the question `id`, with its labels. If it failed, `text` is empty."""

    id: str
    text: str
    labels: tuple[str, ...] = ()

    @classmethod
    def of(cls, message: Message) -> Self | None:
        """The answer that a pushed message is, or None for a message of the conversation."""
        if not message.labels or (id := marks.answer_in(message.labels)) is None:
            return None
        return cls(id, message.text, tuple(it for it in message.labels if not marks.is_mark(it)))
