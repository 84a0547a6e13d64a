"""A thread's side of a model call."""

from functools import partial

from _haymow_wire import calls
from haymow.errors import ConflictError
from haymow.host import (
    ERASED,
    Answerer,
    Component,
    Reading,
    Request,
    RevealRules,
    call_mark,
    shown,
    stage_of,
)
from haymow.messages import Message
from haymow.threads._journal import Cursor, EncodedMessages, Journal
from haymow.threads._model_calls._asking import Lend, MovedError, ThreadAsker, expect_at
from haymow.threads._model_calls._audit import RESHAPED
from haymow.threads._rows import ERASED_ROW, policy_of, with_secret


class ThreadConversation:
    """A `Conversation`."""

    def __init__(
        self,
        journal: Journal,
        lend: Lend,
        component: Component,
        answerer: Answerer | None,
        rules: RevealRules,
    ) -> None:
        self._journal, self._lend, self._component = journal, lend, component
        self._answerer = answerer
        self.stage, self.rules = stage_of(component), rules
        self.id: str | None = journal.id

    def secret(self) -> str:
        return self._journal.read().header.secret

    def read(self, request: Request | None) -> Reading:
        asker = ThreadAsker(self._journal, self._lend, policy_of(self._component), request)
        if self._answerer:
            self._answerer.view(asker)
        else:
            asker.read()
        self._read_at, self._last_call = asker.read_at, asker.reading.last_call
        self._view = asker.checksums.of(shown(asker.reading.view)) if request else RESHAPED
        return asker.reading

    def is_lost(self, stand_in: str) -> bool:
        return stand_in == ERASED and ERASED_ROW in self._journal.rows()

    def refuse(self, mark: calls.Refused) -> None:
        with self._lend() as replica:
            replica.append(self._journal, EncodedMessages([call_mark(mark)]), lambda _page: None)

    def finish(self, replies: list[Message], end: calls.End) -> None:
        journal, cursor, last = self._journal, self._read_at, self._last_call
        while cursor.epoch == self._read_at.epoch:
            rows = with_secret(journal.store, self._component, replies)
            back = cursor.length - self._read_at.length + len(rows)
            mark = end._replace(back=back, view=self._view)
            if cursor == self._read_at and (end.stack, end.model) == (last.stack, last.model):
                mark = mark._replace(stack="", model="")
            try:
                return self._append_reply([*rows, call_mark(mark)], cursor)
            except MovedError as moved:
                cursor = moved.cursor
        raise ConflictError(
            f"Messages were removed from {journal} during this call, and its reply may repeat them."
            " Nothing was stored. Make a new call."
        )

    def _append_reply(self, rows: list[Message], cursor: Cursor) -> None:
        with self._lend() as replica:
            replica.append(self._journal, EncodedMessages(rows), partial(expect_at, cursor))
