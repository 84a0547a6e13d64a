"""Answers as rows of a journal, but not of its history: see docs/internals/stored-format.md."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple, Self

from _haymow_wire import marks
from haymow.errors import ContextError
from haymow.host import Component, LiveContext, answer_message, escaped, shown, stage_of
from haymow.messages import Message, Opaque, Role
from haymow.threads._format import decode_message


class StoredAnswer(NamedTuple):
    id: str
    policy: str
    text: str
    labels: tuple[str, ...]

    def row(self) -> Message:
        fields = {"policy": self.policy, "text": self.text, "labels": self.labels}
        part = Opaque(extra={"haymow": fields})
        return Message(role=Role.UNKNOWN, content=[part], labels=[marks.answer_mark(self.id)])

    def pushed(self) -> Message:
        return answer_message(self.id, self.text, self.labels)

    @classmethod
    def of(cls, row: Message) -> Self | None:
        id = marks.answer_in(row.labels)
        match row.content[0].extra.get("haymow") if row.content else None:
            case {"policy": str(policy), "text": str(text), "labels": [*labels]} if id:
                own = [it for it in labels if isinstance(it, str) and not marks.is_mark(it)]
                return cls(id, policy, text, tuple(own))
        return None


def policy_of(component: Component) -> str:
    """Whose answers a stack takes. It outlasts a rebuild, other settings and other filters."""
    innermost = stage_of(component).stack[-1]
    return (innermost.description and innermost.description.name) or innermost.name


def writer_name(component: Component | None) -> str | None:
    """What a thread's header says that it was written under. `in-memory` hides nothing."""
    name = stage_of(component).stack_name if component else None
    return None if name in ("in-memory", "in-memory-0.0.60") else name


def is_answer(message: Message) -> bool:
    return any(map(marks.is_mark, message.labels))


def is_answer_row(row: str) -> bool:
    if not isinstance(row, str) or marks.ANSWER not in row:  # A damaged row may be bytes.
        return False
    try:
        return is_answer(decode_message(row))
    except ValueError:
        return False  # Whoever needs the row reports the damage.


def as_rows(exported: list[Message]) -> list[Message]:
    """A file's messages for a journal. Only a well-formed answer keeps its mark."""
    return [
        escaped([row])[0] if is_answer(row) and not StoredAnswer.of(row) else row
        for row in exported
    ]


def history_of(exported: list[Message]) -> dict[int, Message]:
    """The history in a file's messages, by the index that each has there."""
    return {index: it for index, row in enumerate(as_rows(exported)) for it in shown([row])}


def rows_upto(rows: Iterable[str], count: int) -> tuple[int, int]:
    """How many rows hold the first `count` messages and their answers, and how many messages.

    The second is less than `count` if there are no more.
    """
    taken = messages = 0
    for row in rows:
        if not is_answer_row(row):
            if messages == count:
                break
            messages += 1
        taken += 1
    return taken, messages


def history_index(rows: Iterable[str], position: int) -> int:
    return position - sum(map(is_answer_row, islice(rows, position)))


def push_rows(
    context: LiveContext, rows: list[Message], policy: str, *, is_history: bool = False
) -> None:
    """Push stored messages. Another policy would take an answer for a message, so it gets none."""
    if not any(row.labels and is_answer(row) for row in rows):
        context.extend(rows, is_history=is_history)
        return
    pushed: dict[int, Message] = {}
    for index, row in enumerate(rows):
        if not is_answer(row):
            pushed[index] = row
        elif (answer := StoredAnswer.of(row)) and answer.policy == policy:
            pushed[index] = answer.pushed()
    try:
        context.extend([*pushed.values()], is_history=is_history)
    except ContextError as error:
        error.accepted = [*pushed][error.accepted]
        raise
