"""Keeping marked messages and a caller's messages apart, on the way in and on the way out."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter

from _haymow_wire import marks
from haymow.messages import Message, Role

_labels_of = attrgetter("labels")


@dataclass(frozen=True, slots=True)
class Question:
    id: str
    max_bytes: int
    messages: tuple[Message, ...]
    labels: tuple[str, ...]

    @property
    def size(self) -> int:
        # A provider bills even an empty message, and the labels are stored with the answer.
        texts = (*(message.text for message in self.messages), *self.labels)
        return sum(len(text.encode()) for text in texts) + 16 * len(self.messages)


def escaped(messages: list[Message]) -> list[Message]:
    """A caller's messages as a component and a store get them: none is a question or an answer."""
    if not _looks_marked(messages):
        return messages
    return [_relabelled(message, marks.escape) for message in messages]


def shown(messages: list[Message]) -> list[Message]:
    """The reverse of `escaped`, which also leaves out whatever is marked."""
    if not _looks_marked(messages):
        return messages
    return [
        _relabelled(message, marks.unescape)
        for message in messages
        if not any(map(marks.is_mark, message.labels))
    ]


def _looks_marked(messages: list[Message]) -> bool:
    """Every read pays for this, so each distinct set of labels is looked at once."""
    distinct = set(filter(None, map(_labels_of, messages)))
    return any(marks.escape(label) != label for labels in distinct for label in labels)


def _relabelled(message: Message, change: Callable[[str], str]) -> Message:
    labels = tuple(map(change, message.labels))
    return message if labels == message.labels else message.model_copy(update={"labels": labels})


def questions_in(view: list[Message]) -> list[Question]:
    """In the order in which they begin. Each is all the messages that have its mark."""
    found: dict[marks.QuestionMark, list[Message]] = {}
    for message in view if _looks_marked(view) else ():
        if mark := marks.question_in(message.labels):
            found.setdefault(mark, []).append(message)
    return [_question(mark, messages) for mark, messages in found.items()]


def _question(mark: marks.QuestionMark, messages: list[Message]) -> Question:
    labels = {label for it in messages for label in it.labels if not marks.is_mark(label)}
    # Only text, whose size bounds the bill. A link could stand for a document of any length.
    prompt = tuple(
        Message(role=it.role if it.role in _ROLES else Role.USER, content=it.text)
        for it in messages
    )
    max_bytes = min(mark.max_bytes, marks.MAX_ANSWER_BYTES)
    return Question(mark.id, max_bytes, prompt, tuple(sorted(labels)))


_ROLES = (Role.SYSTEM, Role.USER, Role.ASSISTANT)


def answer_message(id: str, text: str, labels: Iterable[str]) -> Message:
    """What a component is pushed. It has its question's labels, since it repeats what that said."""
    return Message.assistant(text, final=False, labels=[*labels, marks.answer_mark(id)])
