"""One durable conversation."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple
from uuid import uuid4

from _haymow_wire.values import freeze
from haymow.host import Component
from haymow.messages import Message, MessageLike, as_message, as_messages
from haymow.threads._format import Header, dump_json
from haymow.threads._journal import EncodedMessages, Journal, Mark, Page
from haymow.threads._replay import Key, Replica, Replicas
from haymow.threads._stores import CallerStore, Change, unsupported


class Tail(NamedTuple):
    """`history()[start:]`, at `revision`. What came before `start` is as the reader last saw it."""

    start: int
    messages: list[Message]
    revision: int
    mark: Mark


class _NothingToPopError(Exception):
    pass


def _check_count(name: str, value: int | None) -> None:
    if value is None:
        return
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer or None, not {type(value).__name__}.")
    if value < 0:
        raise ValueError(f"{name} cannot be negative, and it is {value}.")


class Thread:
    """A context whose accepted messages are kept in a store. `Threads` makes them.

    Every call first catches up on what others wrote. Every write is all or nothing, and on disk
    when it returns; with `if_revision`, it raises `ConflictError` unless the thread is still at
    that revision. A thread holds nothing that needs closing, and is safe to share.
    """

    def __init__(
        self, replicas: Replicas, journal: Journal, component: Callable[[], Component]
    ) -> None:
        self._replicas = replicas
        self._stored = journal
        self._component = component  # A function, so that the default is loaded only if used.
        self._append_only = isinstance(journal.store, CallerStore)
        self._caller = object() if self._append_only else None

    def __repr__(self) -> str:
        scope = f" scope={self.scope!r}" if self.scope else ""
        return f"<Thread {self.id!r}{scope}>"

    @property
    def id(self) -> str:
        return self._stored.id

    @property
    def scope(self) -> str:
        return self._stored.scope

    @property
    def revision(self) -> int:
        """The store's current revision. For `if_revision`, read it before the messages."""
        return self._journal().read().revision

    @property
    def metadata(self) -> Mapping[str, Any]:
        """The JSON that the thread was created with. It is read-only."""
        metadata: Mapping[str, Any] = freeze(self._journal().read().header.metadata)
        return metadata

    def messages(self) -> list[Message]:
        """The component's view: what the model sees."""
        journal = self._journal()
        with self._replica() as replica:
            return replica.messages(journal)

    def history(self, *, limit: int | None = None) -> list[Message]:
        """All that was accepted, as it was pushed, oldest first; or only the last `limit`."""
        _check_count("limit", limit)
        journal = self._journal()
        return journal.decode(journal.read(0 if limit is None else -limit or None))

    def labels(self) -> list[str]:
        """The labels of every message stored since the last `clear`, sorted."""
        return self._journal().read().header.labels

    def push(self, message: MessageLike, *, if_revision: int | None = None) -> int:
        """Store a message if the component accepts it. Return the new revision."""
        return self.extend([as_message(message)], if_revision=if_revision)

    def extend(self, messages: Iterable[MessageLike], *, if_revision: int | None = None) -> int:
        """Store the messages if the component accepts them all. Return the new revision."""
        journal = self._journal(if_revision)
        batch = EncodedMessages(as_messages(messages))
        if not batch.messages:
            page = journal.read()
            journal.expect(page, if_revision)
            return page.revision
        with self._replica() as replica:
            return replica.append(journal, batch, if_revision)

    def replace(self, messages: Iterable[MessageLike], *, if_revision: int | None = None) -> int:
        """Swap the whole history, and keep the labels. Return the new revision."""
        journal = self._journal(if_revision)
        batch = EncodedMessages(as_messages(messages))
        with self._replica() as replica:
            return replica.replace(journal, batch, if_revision)

    def clear(self, *, if_revision: int | None = None) -> int:
        """Remove every message and label. Return the new revision."""
        journal = self._journal(if_revision)

        def decide(page: Page) -> Change:
            journal.expect(page, if_revision)
            return Change(header=page.header.rewritten(labels=()).encode(), keep=0)

        revision = journal.update(None, decide)
        self._replicas.forget(self.scope, self.id)
        return revision

    def pop(self, *, if_revision: int | None = None) -> Message | None:
        """Remove the last message of the history and return it, or None. Labels stay."""
        journal = self._journal(if_revision)
        last: list[Message] = []

        def decide(page: Page) -> Change:
            journal.expect(page, if_revision)
            last[:] = journal.decode(page)
            if not last:
                raise _NothingToPopError
            header = page.header.rewritten(page.header.labels)
            return Change(header=header.encode(), keep=page.start)

        with suppress(_NothingToPopError):
            journal.update(-1, decide)
        return last[0] if last else None

    def fork(self, *, upto: int | None = None) -> "Thread":
        """Copy `history()[:upto]` to a new thread, with all the labels, metadata and state."""
        _check_count("upto", upto)
        if self._append_only:
            raise unsupported("fork a thread")
        journal = self._journal()
        # The state first: the labels then cover whatever it was derived from.
        version, state = journal.read_state()
        page = journal.read(0)
        copy = Journal(journal.store, self.scope, uuid4().hex)
        header = Header.new(page.header.metadata, page.header.labels)
        copy.create(header, page.rows[:upto], dump_json(state) if version else None)
        return Thread(self._replicas, copy, self._component)

    def _journal(self, if_revision: int | None = None) -> Journal:
        self._replicas.check_open()
        if if_revision is not None:
            if not isinstance(if_revision, int) or isinstance(if_revision, bool):
                raise TypeError(
                    f"if_revision must be an integer, not {type(if_revision).__name__}."
                )
            if self._append_only:
                raise unsupported("check if_revision")
        return self._stored

    def _replica(self) -> AbstractContextManager[Replica]:
        return self._replicas.use(Key(self.scope, self.id, self._component(), self._caller))


# For adapters, workspaces and turns. These are functions so that they stay out of the public API.


def read_since(thread: Thread, mark: Mark | None) -> Tail:
    """What was added since an earlier `Tail`'s mark, or the whole history if it was rewritten.

    When nothing has changed, this costs one look-up and decodes nothing.
    """
    journal = thread._journal()
    page = journal.read(mark.length if mark else 0)
    if mark and page.start and not page.follows(mark):
        page = journal.read(0)
    return Tail(page.start, journal.decode(page), page.revision, page.mark)


def read_state(thread: Thread) -> tuple[int, Any]:
    """The state's version and its JSON value, which the caller may change. (0, None) if unset."""
    return thread._journal().read_state()


def write_state(thread: Thread, value: Any, *, if_version: int) -> int:
    """Set the state and return its new version. `if_version=0` sets only a first value.

    Raises `ConflictError` if the version is stale, and ValueError if the value is not JSON.
    """
    return thread._journal().write_state(dump_json(freeze(value)), if_version)


def thread_key(thread: Thread) -> Hashable:
    """Equal for all the objects that one `Threads` has opened for one stored thread."""
    return thread._replicas, thread.scope, thread.id


def created_at(thread: Thread) -> str | None:
    """What tells a thread from an earlier one under its id. None in a `CallbackStore`."""
    header = thread._journal().read().header
    return None if thread._append_only else header.created


def preview(thread: Thread, messages: Iterable[Message]) -> list[Message]:
    """Pass messages through a fresh instance of the thread's component, and store nothing.

    This is for a request that something else has shaped, such as a handoff's filter. Sending the
    thread's view instead would undo that work, and sending it as it is would skip the policy.
    """
    with thread._component().context() as context:
        context.extend(messages)
        return context.messages()
