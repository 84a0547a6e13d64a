"""A thread's side of answering questions: one answer is stored for each, whoever reads."""

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from haymow.host import Question
from haymow.messages import Message
from haymow.threads._answers import StoredAnswer, is_answer_row
from haymow.threads._journal import Cursor, EncodedMessages, Journal, Page
from haymow.threads._replay import Replica
from haymow.threads._stores import Change

_TRIES = 4


class _NotStoredError(Exception):
    pass


class _AnswerJournal(Journal):
    """A journal that takes one answer, and only while it is at `cursor`."""

    def __init__(self, journal: Journal, cursor: Cursor) -> None:
        vars(self).update(vars(journal))
        self._cursor = cursor

    def expect(self, page: Page, revision: int | None) -> None:
        if page.cursor != self._cursor:
            raise _NotStoredError

    def update(self, start: int | None, decide: Callable[[Page], Change]) -> int:
        def as_answer(page: Page) -> Change:
            header = page.header.answered(page.length + 1, page.history_revision)
            return replace(decide(page), header=header.encode())

        return super().update(start, as_answer)


class ThreadAsker:
    """An `Asker`. It has the replica only to read and to push, never while the model runs."""

    def __init__(
        self, journal: Journal, replica: Callable[[], AbstractContextManager[Replica]], policy: str
    ) -> None:
        self._journal, self._replica, self._policy = journal, replica, policy
        self._read_at = Cursor("", 0)

    def __str__(self) -> str:
        return f"{self._policy} on {self._journal}"

    @property
    def key(self) -> Hashable:
        return self._journal.key, self._policy

    def read(self) -> list[Message]:
        with self._replica() as replica:
            view = replica.messages(self._journal)
            self._read_at = replica.read_at
        return view

    def check_writable(self) -> None:
        def change_nothing(_page: Page) -> Change:
            raise _NotStoredError

        with suppress(_NotStoredError):
            self._journal.update(None, change_nothing)

    def give(self, question: Question, text: str) -> bool:
        answer = StoredAnswer(question.id, self._policy, text, question.labels)
        batch = EncodedMessages([answer.row()])
        batch.messages = [answer.pushed()]
        for _ in range(_TRIES):
            with self._replica() as replica, suppress(_NotStoredError):
                # Messages that came meanwhile leave the answer good. A rewrite may have erased
                # what it repeats, and a rival's answer may be the newer.
                since = self._journal.read_to_end(self._read_at.length)
                if not since.follows(self._read_at) or any(map(is_answer_row, since.rows)):
                    break
                replica.append(_AnswerJournal(self._journal, since.cursor), batch, None)
                return True
        return False
