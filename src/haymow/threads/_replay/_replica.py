"""A component's instance, kept in step with a journal."""

import logging
from contextlib import suppress

from haymow.errors import ContextError, LimitError, MessageError, TrapError
from haymow.host import Component, LiveContext
from haymow.messages import Message
from haymow.threads._journal import EncodedMessages, Journal, Mark, Page
from haymow.threads._replay._rebuilding import E, open_with, replay, reworded
from haymow.threads._stores import Change

_log = logging.getLogger("haymow.threads")

_NOWHERE = Mark("", 0)

# After a lost race, lock first until this many writes in a row have met no rival.
_LOCK_FIRST_WRITES = 32


class _OvertakenError(Exception):
    """The journal has moved in a way that the instance cannot follow."""


def _as_not_stored(error: E) -> E:
    return reworded(error, f"Nothing was stored, because {error}")


class Replica:
    """Runs one thread's component. `Replicas` lets one caller use it at a time.

    `_mark` is the point in the journal up to which the component has been given every message. It
    is `_NOWHERE` while the component holds anything else, such as a push that is not stored yet.
    """

    def __init__(self, component: Component) -> None:
        self._component = component
        self._context: LiveContext | None = None
        self._mark = _NOWHERE
        self._was_read = False
        self._lock_first_for = 0

    def discard(self) -> None:
        # A thread's component has no writable mount, so its destructor would have no effect.
        context, self._context, self._mark, self._was_read = self._context, None, _NOWHERE, False
        if context is not None:
            context.discard()

    def messages(self, journal: Journal) -> list[Message]:
        context, _ = self._catch_up(journal)
        try:
            view = context.messages()
        except TrapError as error:
            if not self._may_have_leaked(error):
                raise
            self._retire(journal, error)
            view = self._catch_up(journal)[0].messages()
        self._was_read = True
        return view

    def append(self, journal: Journal, batch: EncodedMessages, if_revision: int | None) -> int:
        """Push, and store what was accepted.

        Normally the component runs first and the store is locked after, so that it holds up no
        other writer. But a push cannot be undone: if another writer got in between, the journal
        must be replayed, which is slow enough to lose the next race too. So once a rival has been
        seen, the store is locked first for a while.
        """
        if self._lock_first_for:
            self._lock_first_for -= 1
        else:
            with suppress(_OvertakenError):
                return self._append(journal, batch, if_revision, push_first=True)
            self._lock_first_for = _LOCK_FIRST_WRITES
        with suppress(_OvertakenError):
            return self._append(journal, batch, if_revision)
        return self._append(journal, batch, if_revision, replay_locked=True)

    def _append(
        self,
        journal: Journal,
        batch: EncodedMessages,
        if_revision: int | None,
        *,
        push_first: bool = False,
        replay_locked: bool = False,
    ) -> int:
        pushed_at: Mark | None = None

        def push(context: LiveContext, page: Page) -> None:
            nonlocal pushed_at
            journal.expect(page, if_revision)
            # Until the write is known to have landed, the instance matches no journal.
            pushed_at, self._mark = page.mark, _NOWHERE
            try:
                context.extend(batch.messages)
            except MessageError:
                self._mark = page.mark  # None of it reached the component.
                raise
            except ContextError as error:
                raise _as_not_stored(error) from None
            except TrapError as error:
                if not (self._was_read and self._may_have_leaked(error)):
                    raise _as_not_stored(error) from None
                self._retire(journal, error)
                raise _OvertakenError from None

        def decide(page: Page) -> Change:
            journal.expect(page, if_revision)
            if page.mark != pushed_at:
                if page.rows:
                    self._lock_first_for = _LOCK_FIRST_WRITES
                context = self._follow(journal, page)
                if context is None:
                    raise _OvertakenError
                push(context, page)
            header = page.header.appended(batch.labels)
            return Change(header=header.encode(), keep=page.length, rows=batch.rows)

        try:
            start = 0
            if not replay_locked:
                context, page = self._catch_up(journal)
                start = page.length
                if push_first:
                    push(context, page)
            revision = journal.update(start, decide)
            assert pushed_at is not None
            self._mark = Mark(pushed_at.epoch, pushed_at.length + len(batch.rows))
        finally:
            if self._mark is _NOWHERE:
                self.discard()
        return revision

    def replace(self, journal: Journal, batch: EncodedMessages, if_revision: int | None) -> int:
        journal.expect(journal.read(), if_revision)
        mark = _NOWHERE

        def decide(page: Page) -> Change:
            nonlocal mark
            journal.expect(page, if_revision)
            header = page.header.rewritten([*page.header.labels, *batch.labels])
            mark = Mark(header.epoch, len(batch.rows))
            return Change(header=header.encode(), keep=0, rows=batch.rows)

        try:
            context = open_with(self._component, batch.messages)
        except (ContextError, TrapError) as error:
            raise _as_not_stored(error) from None
        try:
            revision = journal.update(None, decide)
        except BaseException:
            context.discard()
            raise
        self.discard()
        self._context, self._mark = context, mark
        return revision

    def _catch_up(self, journal: Journal) -> tuple[LiveContext, Page]:
        start = self._mark.length
        while True:  # At most twice: a page that starts at 0 can always be followed.
            page = journal.read(start)
            if (context := self._follow(journal, page)) is not None:
                return context, page
            start = 0

    def _follow(self, journal: Journal, page: Page) -> LiveContext | None:
        """Bring the instance to the page's end. Return None if that takes earlier rows too."""
        context = self._context
        if context is not None and not context.closed and page.follows(self._mark):
            if not page.rows:
                return context
            messages = journal.decode(page)
            self._mark = _NOWHERE
            # If the fault is the message's, the replay meets it again and names it.
            with suppress(ContextError, TrapError, MessageError):
                context.extend(messages)
                self._mark = page.mark
                return context
        self.discard()
        if page.start:
            return None
        self._context = replay(self._component, journal.decode(page), journal)
        self._mark = page.mark
        return self._context

    def _may_have_leaked(self, error: TrapError) -> bool:
        if isinstance(error, LimitError):
            return error.limit == "memory"
        # A guest that is refused memory can crash in any way, so the cause is not always named.
        return self._was_read

    def _retire(self, journal: Journal, error: TrapError) -> None:
        _log.warning("Trying %s again with a fresh instance, after: %r", journal, error)
        self.discard()
