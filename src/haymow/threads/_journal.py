"""One thread as its store has it, in messages rather than text. No component runs here."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from _haymow_wire import marks
from haymow.errors import BusyError, ConflictError, StoreError, ThreadNotFoundError
from haymow.host import is_hidden, shown
from haymow.messages import Message
from haymow.threads._format import (
    Header,
    NewerHeaderError,
    decode_message,
    describe_thread,
    encode_message,
    escape_name,
    load_json,
    too_new,
)
from haymow.threads._rows import is_hidden_row
from haymow.threads._stores import (
    CallerStore,
    Change,
    KeyStore,
    LockStore,
    NoLocksError,
    NotHolderError,
    PagedStore,
    RetentionStore,
    Snapshot,
    SqlStore,
    Store,
    first_row,
    unsupported,
)

T = TypeVar("T")

Fence = Callable[[], str | None]
"""Gives the lease that a write must show at this moment, if any."""


class RewrittenError(Exception):
    """Rows that were read have been erased or replaced since, so they must be read again."""


class Cursor(NamedTuple):
    """A point in a journal. Equal cursors mean equal histories."""

    epoch: str
    length: int


@dataclass(frozen=True, slots=True)
class Page:
    """A journal of `length` rows at one moment, with those from `start` to `end`."""

    revision: int
    header: Header
    length: int
    start: int
    rows: Sequence[str]

    @property
    def end(self) -> int:
        return self.start + len(self.rows)

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.header.epoch, self.length)

    @property
    def history_revision(self) -> int:
        """The revision that callers see. Storing a hidden row does not change it."""
        length, revision = self.header.settled or (None, 0)
        return revision if length == self.length else self.revision

    def last(self, count: int) -> "Page | None":
        """The rows of its last `count` messages, or None if earlier rows are needed for that."""
        start = len(self.rows)
        while count and start:
            start -= 1
            count -= not is_hidden_row(self.rows[start])
        if count and self.start:
            return None
        return self.with_rows(self.start + start, self.rows[start:])

    def follows(self, cursor: Cursor) -> bool:
        """Whether its rows are just what was added since `cursor`."""
        return cursor == (self.header.epoch, self.start)

    def unchanged_since(self, earlier: "Page") -> int:
        """How many of the journal's first messages are sure to be the same as they were then."""
        pops = self.header.pops_since(earlier.header)
        return 0 if pops is None else max(min(earlier.length - pops, self.length), 0)

    def until(self, end: int) -> "Page":
        return (
            self
            if end >= self.end
            else self.with_rows(self.start, self.rows[: max(end - self.start, 0)])
        )

    def one(self, position: int) -> "Page":
        return self.with_rows(position, [self.rows[position - self.start]])

    def without_rows(self) -> "Page":
        return self.with_rows(self.end, ()) if self.rows else self

    def with_rows(self, start: int, rows: Sequence[str]) -> "Page":
        return Page(self.revision, self.header, self.length, start, rows)


class EncodedMessages:
    """Messages to be written, encoded before any lock is taken."""

    def __init__(self, messages: list[Message]) -> None:
        self.messages = messages
        self.rows = [encode_message(message) for message in messages]
        labelled = [message for message in messages if message.labels]
        seen = [message for message in labelled if not is_hidden(message)]
        self.labels = {label for it in seen for label in it.labels if not marks.is_mark(label)}
        self.hidden = len(labelled) - len(seen)


class Journal:
    def __init__(self, store: Store, scope: str, id: str) -> None:
        self.store, self.scope, self.id = store, scope, id
        self._fence: Fence = lambda: None
        self.key = escape_name(scope, "scope"), escape_name(id, "id")
        if not id:
            raise ValueError("A thread's id cannot be empty. To be given one, use create().")

    def __str__(self) -> str:
        where = self.store.name if isinstance(self.store, SqlStore) else "the store"
        return f"{describe_thread(self.scope, self.id)} in {where}"

    def fenced(self, fence: Fence) -> "Journal":
        other = copy.copy(self)
        other._fence = fence  # noqa: SLF001
        return other

    def create(self, header: Header, rows: Iterable[str] = (), state: str | None = None) -> bool:
        return self.store.create(*self.key, header.encode(), list(rows), state)

    def create_copy(
        self, header: Header, rows: Sequence[str], state: str | None, of: "Journal", seen: Header
    ) -> bool:
        """`create`, unless `of` has been deleted or rewritten since its header was `seen`."""

        def check(source: Snapshot | None) -> None:
            if source is None or (now := of.page(source, None).header).created != seen.created:
                raise ThreadNotFoundError(f"The {of} was deleted just now. Nothing was copied.")
            if now.pops_since(seen) is None:
                raise RewrittenError

        store, text = self.store, header.encode()
        if isinstance(store, RetentionStore):
            return store.create_copy(*self.key, text, rows, state, of.key[1], check)
        if not self.create(header, rows, state):
            return False
        try:
            check(store.read(*of.key, None))
        except BaseException:
            store.delete(*self.key)
            raise
        return True

    def delete(self) -> None:
        if not self._write(self.store.delete):
            raise self._missing()
        self.overwrite_removed()

    def exists(self) -> bool:
        try:
            self.read()
        except ThreadNotFoundError:
            return False
        return True

    def read(self, start: int | None = None) -> Page:
        snapshot = self.store.read(*self.key, start)
        if snapshot is None:
            raise self._missing()
        return self.page(snapshot, start)

    def read_page(self, start: int) -> Page:
        """The rows from `start` on: a few megabytes of them, if the store can stop there."""
        if not isinstance(self.store, PagedStore):
            return self.read(start)
        snapshot = self.store.read_page(*self.key, start)
        if snapshot is None:
            raise self._missing()
        return self.page(snapshot, start, is_partial=True)

    def read_to_end(self, start: int) -> Page:
        """Like `read`, but in pages, so that other callers get at the store in between."""
        first = page = self.read_page(start)
        rows = list(page.rows)
        while page.end < page.length:
            earlier, page = page, self.read_page(page.end)
            if page.unchanged_since(earlier) < earlier.end:
                return self.read(start)
            rows += page.rows
        return page.with_rows(first.start, rows)

    def read_last(self, count: int) -> Page:
        """The rows of the last `count` messages of the history, with the hidden rows among them."""
        if not count:
            return self.read()
        rows = count
        while (page := self.read_to_end(-rows).last(count)) is None:
            rows = rows * 2 + 4
        return page

    def rows(self) -> Iterator[str]:
        """Every row, fetched as you go."""
        page = self.read_page(0)
        yield from page.rows
        while page.end < page.length:
            page = self.read_page(page.end)
            yield from page.rows

    def has_key(self, row: str) -> bool:
        if isinstance(self.store, KeyStore):
            return bool(self.store.find_keys(*self.key, [row]))
        return row in self.rows()

    def update(self, start: int | None, decide: Callable[[Page], Change]) -> int:
        removes = False

        def decide_on(seen: Snapshot) -> Change:
            nonlocal removes
            change = decide(self.page(seen, start))
            removes = change.keep < seen.length
            return change

        revision = self._write(self.store.update, start, decide_on)
        if revision is None:
            raise self._missing()
        if removes:
            self.overwrite_removed()
        return revision

    def overwrite_removed(self) -> None:
        if isinstance(self.store, RetentionStore):
            self.store.overwrite_removed()

    def acquire_lock(self, lease: str, seconds: float) -> bool:
        if isinstance(self.store, CallerStore):
            raise NoLocksError(*unsupported("lock a thread").args)
        if not isinstance(self.store, LockStore):
            raise NoLocksError(
                f"A {type(self.store).__name__} cannot lock a thread. Have it inherit "
                "haymow.threads.LockStore, or use if_revision."
            )
        is_first = self.store.acquire_lock(*self.key, lease, seconds)
        if is_first is None:
            raise self._missing()
        return is_first

    def release_lock(self, lease: str) -> None:
        assert isinstance(self.store, LockStore)
        self.store.release_lock(*self.key, lease)

    def _write(self, method: Callable[..., T], *arguments: object) -> T:
        """Call one of the store's writes, with the caller's lease if it has one."""
        while (lease := self._fence()) is not None:
            try:
                return method(*self.key, *arguments, holder=lease)
            except NotHolderError:
                # Otherwise the caller only shared an object with a run, which has just ended.
                if self._fence() == lease:
                    raise BusyError(
                        f"This run has lost the lock of {self}, and another may have written "
                        "since. Nothing was stored. Take the lock again, then read the thread anew."
                    ) from None
        return method(*self.key, *arguments)

    def page(self, snapshot: Snapshot, start: int | None, *, is_partial: bool = False) -> Page:
        try:
            header = Header.decode(snapshot.header)
        except NewerHeaderError as error:
            raise too_new(f"The {self}", error.version) from None
        except ValueError as error:
            raise self._damaged("The header", error) from None
        first = first_row(start, snapshot.length)
        found, wanted = len(snapshot.rows), snapshot.length - first
        if found != wanted and not (is_partial and 0 < found < wanted):
            cause = f"{found} came back instead of {wanted}"
            raise self._damaged("The list of messages", cause)
        return Page(snapshot.revision, header, snapshot.length, first, snapshot.rows)

    def decode(self, page: Page) -> list[Message]:
        messages: list[Message] = []
        try:
            for row in page.rows:
                messages.append(decode_message(row))
        except ValueError as error:
            raise self._damaged(f"Message {page.start + len(messages)}", error) from None
        return messages

    def history(self, page: Page) -> list[Message]:
        """The page's messages as they were pushed, without its hidden rows."""
        return shown(self.decode(page))

    def expect(self, page: Page, revision: int | None) -> None:
        if revision is not None and not page.history_revision <= revision <= page.revision:
            raise ConflictError(
                f"The {self} is at revision {page.history_revision}, not {revision}: someone else "
                "wrote first. Nothing was stored. Read it again, then retry."
            )

    def read_state(self) -> tuple[int, Any]:
        found = self.store.read_state(*self.key)
        if found is None:
            self.read()  # Tells a missing thread from a missing state.
            return 0, None
        try:
            return int(found[0]), load_json(found[1])
        except (ValueError, TypeError) as error:
            raise self._damaged("The state", error) from None

    def write_state(self, text: str, if_version: int) -> int:
        self.read()  # Refuses a missing thread, and a newer haymow's.
        version = self._write(self.store.write_state, text, if_version)
        if version is None:
            self.read()  # It may have been deleted just now.
            raise ConflictError(
                f"The state of {self} is no longer at version {if_version}: someone else wrote "
                "first. Nothing was stored. Read it again, then retry."
            )
        return version

    def _missing(self) -> ThreadNotFoundError:
        return ThreadNotFoundError(
            f"There is no {self}. Check the id and the scope, or open it with create=True."
        )

    def _damaged(self, what: str, cause: object) -> StoreError:
        return StoreError(
            f"{what} of {self} is damaged: {str(cause).rstrip('.')}. "
            "Fix the row, or restore a backup."
        )
