"""Hidden rows: in a journal, but not in its history. See docs/internals/stored-format.md."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from itertools import islice
from typing import NamedTuple, Self

from _haymow_wire import calls, marks
from haymow.errors import ContextError, MessageError
from haymow.host import (
    Component,
    LiveContext,
    answer_message,
    bare_mark,
    call_mark,
    escaped,
    is_hidden,
    renumber,
    shown,
    stage_of,
)
from haymow.messages import Message, Opaque, Role
from haymow.threads._format import BARE_MARK, Writer, decode_message, encode_message, secret_in
from haymow.threads._stores import CallerStore, Store

_MAY_BE_HIDDEN = re.compile(f'"(?:{marks.ANSWER}|{marks.CALL})')
# The keys by which `wrap` finds a request's thread are spelled REQUEST_KEY + "OWNER:DIGEST".
REQUEST_KEY = f"{marks.KEY}{marks.VERSION}:request:"
# In such a thread, LENGTH_KEY + "N" follows a user's message that was N long before an erasure.
LENGTH_KEY = f"{marks.KEY}{marks.VERSION}:length:"
ERASED_ROW = encode_message(call_mark(calls.Erased()))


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
    return stage_of(component).stack[-1].project_name


def writer_of(component: Component | None) -> Writer | None:
    """None for one that keeps everything, which hides nothing and is how threads are imported."""
    if component is None or component.name in ("in-memory", "in-memory-0.0.60"):
        return None
    return Writer(stage_of(component).stack_name, component.identity)


def key_row(scope: str, key: str) -> Message:
    """What a write with a key stores after its messages. The key itself may be private."""
    digest = sha256(ascii((scope, key)).encode()).hexdigest()[:24]
    return bare_mark(f"{marks.KEY}{marks.VERSION}:{digest}")


def without_request_digest(row: Message) -> Message:
    """A request's key without its digest, which could confirm a guess at an erased text."""
    if not (row.labels and row.labels[0].startswith(REQUEST_KEY)):
        return row
    return bare_mark(f"{row.labels[0].rpartition(':')[0]}:")


def secret_row(secret: str) -> Message:
    """A thread's secret where there is no header to hold it: in an export, or a `CallbackStore`."""
    return bare_mark(f"{marks.SECRET}{marks.VERSION}:{secret}")


def with_secret(store: Store, component: Component | None, rows: list[Message]) -> list[Message]:
    """The rows to append, led by the thread's secret if a `CallbackStore` has yet to keep it."""
    secret = store.unstored_secret if isinstance(store, CallerStore) else None
    if secret and component and stage_of(component).redactors_identity:
        return [secret_row(secret), *rows]
    return rows


def is_hidden_row(row: str) -> bool:
    if not isinstance(row, str):  # A damaged row may be bytes.
        return False
    if row.startswith(BARE_MARK):
        return True
    try:
        return bool(_MAY_BE_HIDDEN.search(row)) and is_hidden(decode_message(row))
    except ValueError:
        return False  # Whoever needs the row reports the damage.


def is_answer_row(row: str) -> bool:
    return marks.ANSWER in row and is_hidden_row(row)


def as_rows(exported: list[Message]) -> list[Message]:
    """A file's messages for a journal. Only a well-formed hidden row keeps its mark."""
    return [escaped([row])[0] if is_hidden(row) and not _is_ours(row) else row for row in exported]


def _is_ours(row: Message) -> bool:
    mark = calls.mark_in(row.labels)
    if isinstance(mark, calls.Instructions | calls.Definitions):
        return row.role is Role.SYSTEM
    is_bare = row == bare_mark(row.labels[0])
    is_known = mark is not None or row.labels[0].startswith(marks.KEY) or secret_in([row])
    return bool((is_bare and is_known) or StoredAnswer.of(row))


def apart_from_secret(rows: list[Message]) -> tuple[list[Message], str | None]:
    """An export's rows without the secret that leads them, and that secret."""
    secret = secret_in(rows[:1])
    return rows[1:] if secret else rows, secret


@contextmanager
def counting_secret(secret: str | None) -> Iterator[None]:
    """Make a refusal's index that of the export, whose first row was the secret."""
    try:
        yield
    except ContextError as error:
        error.accepted += secret is not None
        raise


def history_of(exported: list[Message]) -> dict[int, Message]:
    """The history in a file's messages, by the index that each has there."""
    return {index: it for index, row in enumerate(as_rows(exported)) for it in shown([row])}


def rows_upto(rows: Iterable[str], count: int) -> tuple[int, int]:
    """How many rows precede the message after the first `count`, and how many messages do.

    The second is less than `count` if there are no more.
    """
    taken = messages = 0
    for row in rows:
        if not is_hidden_row(row):
            if messages == count:
                break
            messages += 1
        taken += 1
    return taken, messages


def history_index(rows: Iterable[str], position: int) -> int:
    return position - sum(map(is_hidden_row, islice(rows, position)))


def push_rows(
    context: LiveContext, rows: list[Message], policy: str, *, is_history: bool = False
) -> None:
    """Push stored messages. Another policy would take an answer for a message, so it gets none."""
    if not any(row.labels and marks.answer_in(row.labels) for row in rows):
        context.extend(rows, is_history=is_history)
        return
    pushed: dict[int, Message] = {}
    for index, row in enumerate(rows):
        if not (row.labels and marks.answer_in(row.labels)):
            pushed[index] = row
        elif (answer := StoredAnswer.of(row)) and answer.policy == policy:
            pushed[index] = answer.pushed()
    try:
        context.extend([*pushed.values()], is_history=is_history)
    except (ContextError, MessageError) as error:
        renumber(error, [*pushed])
        raise
