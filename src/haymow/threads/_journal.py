"""One thread as its store has it, in messages rather than text. No component runs here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from haymow.errors import ConflictError, StoreError, ThreadNotFoundError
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
from haymow.threads._stores import Change, Snapshot, SqlStore, Store, first_row


class Mark(NamedTuple):
    """A point in a journal. Equal marks mean equal histories."""

    epoch: str
    length: int


@dataclass(frozen=True, slots=True)
class Page:
    """A journal at one moment, with its rows from `start` to the end."""

    revision: int
    header: Header
    start: int
    rows: Sequence[str]

    @property
    def length(self) -> int:
        return self.start + len(self.rows)

    @property
    def mark(self) -> Mark:
        return Mark(self.header.epoch, self.length)

    def follows(self, mark: Mark) -> bool:
        """Whether its rows are just what was added since `mark`."""
        return mark == (self.header.epoch, self.start)


class EncodedMessages:
    """Messages to be written, encoded before any lock is taken."""

    def __init__(self, messages: list[Message]) -> None:
        self.messages = messages
        self.rows = [encode_message(message) for message in messages]
        self.labels = {label for message in messages for label in message.labels}


class Journal:
    def __init__(self, store: Store, scope: str, id: str) -> None:
        self.store, self.scope, self.id = store, scope, id
        self._key = escape_name(scope, "scope"), escape_name(id, "id")
        if not id:
            raise ValueError("A thread's id cannot be empty. To be given one, use create().")

    def __str__(self) -> str:
        where = self.store.name if isinstance(self.store, SqlStore) else "the store"
        return f"{describe_thread(self.scope, self.id)} in {where}"

    def create(self, header: Header, rows: Iterable[str] = (), state: str | None = None) -> bool:
        return self.store.create(*self._key, header.encode(), list(rows), state)

    def delete(self) -> None:
        if not self.store.delete(*self._key):
            raise self._missing()

    def exists(self) -> bool:
        try:
            self.read()
        except ThreadNotFoundError:
            return False
        return True

    def read(self, start: int | None = None) -> Page:
        snapshot = self.store.read(*self._key, start)
        if snapshot is None:
            raise self._missing()
        return self.page(snapshot, start)

    def update(self, start: int | None, decide: Callable[[Page], Change]) -> int:
        revision = self.store.update(*self._key, start, lambda seen: decide(self.page(seen, start)))
        if revision is None:
            raise self._missing()
        return revision

    def page(self, snapshot: Snapshot, start: int | None) -> Page:
        try:
            header = Header.decode(snapshot.header)
        except NewerHeaderError as error:
            raise too_new(f"The {self}", error.version) from None
        except ValueError as error:
            raise self._damaged("The header", error) from None
        first = first_row(start, snapshot.length)
        if len(snapshot.rows) != snapshot.length - first:
            cause = f"{len(snapshot.rows)} came back instead of {snapshot.length - first}"
            raise self._damaged("The list of messages", cause)
        return Page(snapshot.revision, header, first, snapshot.rows)

    def decode(self, page: Page) -> list[Message]:
        messages: list[Message] = []
        try:
            for row in page.rows:
                messages.append(decode_message(row))
        except ValueError as error:
            raise self._damaged(f"Message {page.start + len(messages)}", error) from None
        return messages

    def expect(self, page: Page, revision: int | None) -> None:
        if revision is not None and revision != page.revision:
            raise ConflictError(
                f"The {self} is at revision {page.revision}, not {revision}: someone else wrote "
                "first. Nothing was stored. Read it again, then retry."
            )

    def read_state(self) -> tuple[int, Any]:
        found = self.store.read_state(*self._key)
        if found is None:
            self.read()  # Tells a missing thread from a missing state.
            return 0, None
        try:
            return int(found[0]), load_json(found[1])
        except (ValueError, TypeError) as error:
            raise self._damaged("The state", error) from None

    def write_state(self, text: str, if_version: int) -> int:
        self.read()  # Refuses a missing thread, and a newer haymow's.
        version = self.store.write_state(*self._key, text, if_version)
        if version is None:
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
