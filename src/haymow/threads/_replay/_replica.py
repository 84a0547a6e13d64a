"""A component's instance, kept in step with a journal."""

import dataclasses
import logging
from collections.abc import Callable
from contextlib import suppress

from haymow.errors import ConflictError, ContextError, LimitError, MessageError, TrapError
from haymow.host import Component, Reading, stage_of
from haymow.threads._checksums import ViewChecksums
from haymow.threads._format import EXPORTER, Header
from haymow.threads._journal import Cursor, EncodedMessages, Journal, Page
from haymow.threads._replay._checkpointing import Checkpointer
from haymow.threads._replay._rebuilding import (
    E,
    Follower,
    SaveCrashedError,
    is_timeout,
    next_page,
    open_with,
    replay,
    reworded,
)
from haymow.threads._replay._sizes import Growth
from haymow.threads._rows import writer_of
from haymow.threads._stores import Change

_log = logging.getLogger("haymow.threads")

Expect = Callable[[Page], None]

# After a lost race, lock first until this many writes in a row have met no rival.
_LOCK_FIRST_WRITES = 32

# For each further try at a write, how many of the journal's last messages are pushed only once the
# store is locked. A rival that pops no more than those cannot spoil the instance.
_HELD_BACK = (0, 16, 32, 64, 128, 128, 128)

# The most that an instance catches up on while the store is locked.
_LOCKED_ROWS = 256
_LOCKED_BYTES = 4 << 20


class _OvertakenError(Exception):
    """The journal has moved in a way that the instance cannot follow, or not quickly."""


def _as_not_stored(error: E) -> E:
    return reworded(error, f"Nothing was stored, because {error}")


class Replica:
    """Runs one thread's component. `Replicas` lets one caller use it at a time."""

    def __init__(self, component: Component) -> None:
        self.component = component
        self._writer = writer_of(component)
        self.stages = len(stage_of(component).stack)
        # None while there is no instance, and while it holds what the journal may not: a push that
        # is not stored yet, or half a page. So an interrupt can never leave a wrong one here.
        self._follower: Follower | None = None
        self._growth = Growth(0)
        self._lost_because = "not open"
        self._was_read = self._is_rebuilt = False
        self._lock_first_for = 0
        self._checkpointer = Checkpointer(component)
        self._trusts_checkpoints = True
        self.checksums = ViewChecksums()
        self.read_at = Cursor("", 0)  # The rows that the latest view was made from.

    @property
    def size(self) -> int:
        """An estimate of the instance's bytes."""
        if self._follower is None:
            return 0
        return self._growth.instance_size(self.stages, is_saved=self._checkpointer.is_on)

    def discard(self, reason: str = "not open") -> None:
        # A thread's component has no writable mount, so its destructor would have no effect.
        follower, self._follower, self._was_read = self._follower, None, False
        if follower is not None:
            self._lost_because = reason
            follower.context.discard()
        self.checksums, self._growth = ViewChecksums(), Growth(0)  # Both hold messages.

    def save_for_next(self) -> None:
        """Take a checkpoint if that would speed the next instance, which is needed soon."""
        if self._follower is not None:
            self._checkpointer.save_if_due(self._follower, is_eager=True)

    def read(self, journal: Journal) -> Reading:
        follower = self._catch_up(journal)
        try:
            reading = self._read(follower, journal)
        except TrapError as error:
            if follower.restored and not self._was_read and not is_timeout(error):
                self._trusts_checkpoints = False
            elif not self._may_have_leaked(error):
                raise
            self._retire(journal, error)
            reading = self._read(self._catch_up(journal), journal)
        self._was_read = True
        self._end_call()
        if self._growth.is_swollen:
            self.save_for_next()
            self.discard("swollen")
        return reading

    def _end_call(self) -> None:
        """The store is not locked here, and the instance holds just what is stored."""
        # A thread that is evicted between its turns would push the same messages every time.
        is_eager, self._is_rebuilt = self._is_rebuilt, False
        if self._follower is not None:
            self._checkpointer.save_if_due(self._follower, is_eager=is_eager)

    def _read(self, follower: Follower, journal: Journal) -> Reading:
        reading = follower.read(journal)
        assert follower.seen is not None
        self.read_at = Cursor(follower.seen.header.epoch, follower.given)
        self._growth.note_view(reading.view)
        return reading

    def append(self, journal: Journal, batch: EncodedMessages, expect: Expect) -> int:
        """Push, and store what was accepted. `expect` raises if the journal is not as needed."""
        revision = self._race_to_append(journal, batch, expect)
        self._end_call()
        return revision

    def _race_to_append(self, journal: Journal, batch: EncodedMessages, expect: Expect) -> int:
        """Normally the component runs first and the store is locked after, so that it holds up no
        other writer. But a push cannot be undone: if another writer got in between, the journal
        must be replayed, which is slow enough to lose the next race too. So once a rival has been
        seen, the store is locked first for a while.
        """
        if self._lock_first_for:
            self._lock_first_for -= 1
        else:
            with suppress(_OvertakenError):
                return self._append(journal, batch, expect, push_first=True)
            self._lock_first_for = _LOCK_FIRST_WRITES
        for hold_back in _HELD_BACK:
            with suppress(_OvertakenError):
                return self._append(journal, batch, expect, hold_back=hold_back)
        raise ConflictError(
            f"Others changed {journal} faster than it could be replayed, {len(_HELD_BACK)} times "
            "over. Nothing was stored. Try again, or have all its writers take thread.lock()."
        )

    def _append(
        self,
        journal: Journal,
        batch: EncodedMessages,
        expect: Expect,
        *,
        push_first: bool = False,
        hold_back: int = 0,
    ) -> int:
        follower = self._catch_up(journal, hold_back)
        pushed_at: Page | None = None
        header: Header | None = None

        def push(page: Page) -> None:
            nonlocal pushed_at
            expect(page)
            pushed_at, self._follower = page, None
            try:
                follower.push(batch.messages, batch.rows)
            except MessageError:
                if not (follower.accepted or batch.hidden):
                    self._follower = follower  # None of it reached the component.
                raise
            except SaveCrashedError:
                raise _OvertakenError from None
            except ContextError as error:
                raise _as_not_stored(error) from None
            except TrapError as error:
                if not (self._was_read and self._may_have_leaked(error)):
                    raise _as_not_stored(error) from None
                self._retire(journal, error)
                raise _OvertakenError from None

        def decide(page: Page) -> Change:
            nonlocal header
            expect(page)
            if pushed_at is None:
                if page.rows:
                    self._lock_first_for = _LOCK_FIRST_WRITES
                if not (_is_short(page) and self._follow(journal, page)):
                    raise _OvertakenError
                push(page)
            elif page.cursor != pushed_at.cursor:
                raise _OvertakenError
            header = self._header_after(page, batch)
            return Change(header=header.encode(), keep=page.length, rows=batch.rows)

        try:
            if push_first:
                assert follower.seen is not None
                push(follower.seen)
            revision = journal.update(follower.given, decide)
            assert header is not None
            self._adopt(follower, revision, header, batch)
        finally:
            if self._follower is None:
                if pushed_at is not None:
                    self._lost_because = "write failed"
                self._was_read = False
                follower.context.discard()
        return revision

    def _header_after(self, page: Page, batch: EncodedMessages) -> Header:
        if batch.hidden == len(batch.rows):  # The history, and so its revision, stays as it is.
            length = page.length + batch.hidden
            header = page.header.with_hidden(batch.hidden, length, page.history_revision)
        else:
            header = page.header.appended(batch.labels, batch.hidden)
        return header.written_by(self._writer, page.length)

    def replace(
        self,
        journal: Journal,
        batch: EncodedMessages,
        if_revision: int | None,
        secret: str | None = None,
    ) -> int:
        """`secret` comes with imported rows, whose placeholders follow from it."""
        journal.expect(before := journal.read(), if_revision)
        header: Header | None = None

        def decide(page: Page) -> Change:
            nonlocal header
            journal.expect(page, if_revision)
            header = page.header.rewritten([*page.header.labels, *batch.labels], batch.hidden)
            if secret:
                header = dataclasses.replace(header, secret=secret, component=EXPORTER)
            header = header.written_by(self._writer)
            return Change(header=header.encode(), keep=0, rows=batch.rows)

        self._checkpointer.note_journal(journal)
        try:
            follower = open_with(
                self.component, batch, secret or before.header.secret, self._checkpointer
            )
        except (ContextError, TrapError) as error:
            raise _as_not_stored(error) from None
        try:
            revision = journal.update(None, decide)
        except BaseException:
            follower.context.discard()
            raise
        assert header is not None
        self.discard()
        self._growth = Growth(max(map(len, batch.rows), default=0))
        self._adopt(follower, revision, header, batch)
        self._end_call()
        return revision

    def _adopt(
        self, follower: Follower, revision: int, header: Header, stored: EncodedMessages
    ) -> None:
        length = follower.given + len(stored.rows)
        follower.advance(Page(revision, header, length, length, ()), stored.rows)
        self._growth.note_rows(stored.rows)
        self._follower = follower

    def _catch_up(self, journal: Journal, hold_back: int = 0) -> Follower:
        while (follower := self._follower) is not None:
            page, is_last = next_page(journal, follower.given, hold_back=hold_back)
            if self._follow(journal, page) and is_last:
                return follower
        self._checkpointer.note_journal(journal)
        follower = replay(
            self.component,
            journal,
            self._lost_because,
            hold_back=hold_back,
            use_checkpoint=self._trusts_checkpoints,
            saver=self._checkpointer,
        )
        self._is_rebuilt = follower.given > 0
        # Only a read can tell what it kept. But a stack that offers checkpoints keeps little.
        kept = 0 if stage_of(self.component).has_checkpoints else follower.given
        self._growth = Growth(follower.largest_row, follower.given_bytes, kept)
        self._follower = follower
        self._was_read = False
        return follower

    def _follow(self, journal: Journal, page: Page) -> bool:
        """Give the instance a page, or else discard it and return False."""
        follower = self._follower
        if follower is None or not follower.can_take(page):
            self.discard("crashed" if follower and follower.context.closed else "rewritten")
            return False
        self._follower = None
        try:
            # If the fault is the message's, the replay meets it again and names it.
            with suppress(ContextError, TrapError, MessageError):
                follower.take(journal, page)
                self._follower = follower
        finally:
            if self._follower is None:
                self._lost_because = "crashed"
                follower.context.discard()
        self._growth.note_rows(page.rows)
        return self._follower is not None

    def _may_have_leaked(self, error: TrapError) -> bool:
        if isinstance(error, LimitError):
            return error.limit == "memory"
        # A guest that is refused memory can crash in any way, so the cause is not always named.
        return self._was_read

    def _retire(self, journal: Journal, error: TrapError) -> None:
        _log.warning("Trying %s again with a fresh instance, after: %r", journal, error)
        self.discard("crashed")


def _is_short(page: Page) -> bool:
    return len(page.rows) <= _LOCKED_ROWS and sum(map(len, page.rows)) <= _LOCKED_BYTES
