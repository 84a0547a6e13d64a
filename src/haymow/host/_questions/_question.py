"""Finding a component's questions in its view, and the message that answers one."""

from collections.abc import Iterable
from dataclasses import dataclass

from _haymow_wire import marks
from haymow.host._marks import looks_marked
from haymow.messages import Message, Role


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


def questions_in(view: list[Message]) -> list[Question]:
    """In the order in which they begin. Each is all the messages that have its mark."""
    found: dict[marks.QuestionMark, list[Message]] = {}
    for message in view if looks_marked(view) else ():
        if message.labels and (mark := marks.question_in(message.labels)):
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
