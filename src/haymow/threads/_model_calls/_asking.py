"""A thread's side of a read. One answer is stored for each question, whoever reads."""

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, suppress
from functools import partial

from haymow.host import Question, Request, read_for
from haymow.messages import Message
from haymow.threads._journal import Cursor, EncodedMessages, Journal, Page
from haymow.threads._replay import Replica
from haymow.threads._rows import StoredAnswer, is_answer_row, with_secret
from haymow.threads._stores import Change

Lend = Callable[[], AbstractContextManager[Replica]]

_TRIES = 4


class MovedError(Exception):
    """The journal is no longer where a write needs it to be, but at `cursor`."""

    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor


def expect_at(cursor: Cursor, page: Page) -> None:
    if page.cursor != cursor:
        raise MovedError(page.cursor)


class ThreadAsker:
    """An `Asker`. It has the replica only to read and to push, never while the model runs.

    With a `request`, each read first puts that one's instructions and tools in force.
    """

    def __init__(self, journal: Journal, lend: Lend, policy: str, request: Request | None) -> None:
        self._journal, self._lend, self._policy, self._request = journal, lend, policy, request

    def __str__(self) -> str:
        return f"{self._policy} on {self._journal}"

    @property
    def key(self) -> Hashable:
        return self._journal.key, self._policy

    def read(self) -> list[Message]:
        journal = self._journal
        with self._lend() as replica:

            def write(rows: list[Message]) -> None:
                batch = EncodedMessages(with_secret(journal.store, replica.component, rows))
                replica.append(journal, batch, lambda _page: None)

            self.reading = read_for(self._request, partial(replica.read, journal), write)
            self.read_at, self.checksums = replica.read_at, replica.checksums
        return self.reading.view

    def check_writable(self) -> None:
        def change_nothing(page: Page) -> Change:
            raise MovedError(page.cursor)

        with suppress(MovedError):
            self._journal.update(None, change_nothing)

    def give(self, question: Question, text: str) -> bool:
        answer = StoredAnswer(question.id, self._policy, text, question.labels)
        batch = EncodedMessages([answer.row()])
        for _ in range(_TRIES):
            with self._lend() as replica, suppress(MovedError):
                # Messages that came meanwhile leave the answer good. A rewrite may have erased
                # what it repeats, and a rival's answer may be the newer.
                since = self._journal.read_to_end(self.read_at.length)
                if not since.follows(self.read_at) or any(map(is_answer_row, since.rows)):
                    break
                replica.append(self._journal, batch, partial(expect_at, since.cursor))
                return True
        return False
