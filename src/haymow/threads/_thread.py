"""One durable conversation."""

import copy
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple
from uuid import uuid4

from _haymow_wire import marks
from _haymow_wire.values import freeze
from haymow._loading import load
from haymow._terminal import printable
from haymow.errors import ConflictError, LoadError, ThreadNotFoundError
from haymow.host import (
    Answerer,
    Call,
    CallRecord,
    Component,
    Instructions,
    Request,
    RevealRules,
    begin_call,
    check_key,
    escaped,
    shown,
    stage_of,
)
from haymow.messages import Message, MessageLike, Tool, as_message, as_messages
from haymow.threads._checkpoints import copy_checkpoints
from haymow.threads._erasing import erase
from haymow.threads._format import Header, dump_json, frozen_metadata
from haymow.threads._journal import Cursor, EncodedMessages, Journal, Page, RewrittenError
from haymow.threads._locks import DEFAULT_WAIT, Hold, Locks
from haymow.threads._model_calls import (
    Audit,
    Lend,
    MovedError,
    ThreadAsker,
    ThreadConversation,
    audit,
    expect_at,
    stored_calls,
    view_then,
)
from haymow.threads._replay import Key, Replica, Replicas, checkpoint_key
from haymow.threads._rows import (
    apart_from_secret,
    as_rows,
    counting_secret,
    is_hidden_row,
    key_row,
    policy_of,
    rows_upto,
    secret_row,
    with_secret,
)
from haymow.threads._stores import CallerStore, Change, unsupported


class Tail(NamedTuple):
    """The end of `history()` that the reader lacks, at `revision`. With `start` 0, all of it."""

    start: int
    messages: list[Message]
    revision: int
    cursor: Cursor


class _NothingToPopError(Exception):
    pass


class _OnlyHiddenRowsError(Exception):
    pass


@cache
def default_component() -> Component:
    """Loaded at its first use, since a program that only reads histories never needs it."""
    return load("in-memory")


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
        self,
        replicas: Replicas,
        locks: Locks,
        journal: Journal,
        component: Component | None,
        answerer: Answerer | None,
        rules: RevealRules,
    ) -> None:
        self._answerer, self._rules = answerer, rules
        self._replicas = replicas
        self._locks = locks
        self._stored = journal
        self._locked_by: list[Hold] = []  # The runs that are within this object's `lock`.
        self._bound_to: Hold | None = None
        self._chosen = component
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
        return self._journal().read().history_revision

    @property
    def metadata(self) -> Mapping[str, Any]:
        """The JSON that the thread was created with. It is read-only."""
        metadata: Mapping[str, Any] = freeze(self._journal().read().header.metadata)
        return metadata

    def messages(self, *, at: int | None = None) -> list[Message]:
        """The component's view: what the model sees, or saw after the first `at` of `history()`.

        With a `model` and no `at`, the component's questions are answered first. With `at`, it
        raises `LoadError` if another stack served then, and this one's view cannot be shown to be
        the same.
        """
        _check_count("at", at)
        journal, component = self._journal(), self._viewer()
        if at is not None:
            return view_then(journal, component, at)
        asker = ThreadAsker(journal, self._replica, policy_of(component), None)
        return self._answerer.view(asker) if self._answerer else shown(asker.read())

    def call(
        self,
        *,
        instructions: Instructions = None,
        tools: Iterable[Tool] = (),
        messages: Iterable[MessageLike] | None = None,
    ) -> Call:
        """Begin a call of a model, whose whole request passes the filters and fits the budget.

        `instructions` and `tools` replace those of the call before. `messages` is for a request
        that something else has shaped: those pass through the stack in place of the history.
        """
        conversation = ThreadConversation(
            self._journal(), self._replica, self._viewer(), self._answerer, self._rules
        )
        return begin_call(conversation, Request(instructions, tools), messages)

    def calls(self) -> list[CallRecord]:
        """The calls that were finished, oldest first."""
        return [it.record for it in stored_calls(self._journal())]

    def history(self, *, limit: int | None = None) -> list[Message]:
        """All that was accepted, as it was pushed, oldest first; or only the last `limit`."""
        _check_count("limit", limit)
        journal = self._journal()
        page = journal.read_to_end(0) if limit is None else journal.read_last(limit)
        return journal.history(page)

    def labels(self) -> list[str]:
        """The labels of every message stored since the last `clear`, sorted."""
        labels = self._journal().read().header.labels
        return sorted(marks.unescape(label) for label in labels if not marks.is_mark(label))

    def push(
        self, message: MessageLike, *, key: str | None = None, if_revision: int | None = None
    ) -> int:
        """Store a message if the component accepts it. Return the new revision."""
        return self.extend([as_message(message)], key=key, if_revision=if_revision)

    def extend(
        self,
        messages: Iterable[MessageLike],
        *,
        key: str | None = None,
        if_revision: int | None = None,
    ) -> int:
        """Store the messages if the component accepts them all. Return the new revision.

        If a write with this `key` is in the thread, nothing is stored.
        """
        journal, rows = self._journal(if_revision), escaped(as_messages(messages))
        if key is not None:
            check_key(key)
        if not rows:
            page = journal.read()
            journal.expect(page, if_revision)
            return page.history_revision
        rows = with_secret(journal.store, self._chosen, rows)
        if key is None:
            return self._append(journal, EncodedMessages(rows), if_revision, None)
        batch = EncodedMessages([*rows, key_row(self.scope, key)])
        while True:
            page = journal.read()
            if journal.has_key(batch.rows[-1]):
                return journal.read().history_revision
            with suppress(MovedError):
                return self._append(journal, batch, if_revision, page.cursor)

    def _append(
        self, journal: Journal, batch: EncodedMessages, revision: int | None, at: Cursor | None
    ) -> int:
        def expect(page: Page) -> None:
            if at is not None:
                expect_at(at, page)
            journal.expect(page, revision)

        with self._replica() as replica:
            return replica.append(journal, batch, expect)

    def erase(self, text: str) -> int:
        """Put "[erased]" for a text in all that the thread stores, and leave the rest as it is.

        Return how many messages of the history changed.
        """
        if self._append_only:
            raise unsupported("erase a text")
        try:
            return erase(self._journal(), text)
        finally:
            self._replicas.forget(self.scope, self.id)

    def replace(self, messages: Iterable[MessageLike], *, if_revision: int | None = None) -> int:
        """Swap the whole history, and keep the labels. Hidden rows go. Return the new revision."""
        journal = self._journal(if_revision)
        batch = EncodedMessages(escaped(as_messages(messages)))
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
        """Remove the last message of the history and return it, or None. Labels stay.

        The hidden rows that were stored after it, such as summaries, go with it.
        """
        journal = self._journal(if_revision)
        last: list[Message] = []

        def decide(page: Page) -> Change:
            journal.expect(page, if_revision)
            if (tail := page.last(1)) is None:
                raise _OnlyHiddenRowsError
            last[:] = journal.history(tail)
            if not last:
                raise _NothingToPopError
            return Change(header=page.header.popped(len(tail.rows) - 1).encode(), keep=tail.start)

        rows = 1
        while True:
            with suppress(_OnlyHiddenRowsError):
                with suppress(_NothingToPopError):
                    journal.update(-rows, decide)
                    self._replicas.forget(self.scope, self.id)
                return last[0] if last else None
            rows *= 8

    def fork(
        self,
        id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        *,
        upto: int | None = None,
    ) -> "Thread":
        """Copy `history()[:upto]` with its answers, all the labels and the state to a new thread.

        That is in this scope. By default it has a random id and this one's metadata. An id that is
        taken raises `ConflictError`.
        """
        _check_count("upto", upto)
        if self._append_only:
            raise unsupported("fork a thread")
        journal = self._journal()
        fork = Journal(journal.store, self.scope, uuid4().hex if id is None else id)
        metadata = None if metadata is None else frozen_metadata(metadata)
        while True:
            with suppress(RewrittenError):
                self._copy(journal, fork, metadata, upto)
                break
        return Thread(self._replicas, self._locks, fork, self._chosen, self._answerer, self._rules)

    def _copy(
        self, journal: Journal, fork: Journal, metadata: Mapping[str, Any] | None, upto: int | None
    ) -> None:
        seen = journal.read().header
        # The state first: the labels then cover whatever it was derived from.
        version, state = journal.read_state()
        page = journal.read_to_end(0)
        if metadata is None:
            metadata = page.header.metadata
        rows = page.rows if upto is None else page.rows[: rows_upto(page.rows, upto)[0]]
        header = Header.new(
            metadata,
            page.header.labels,
            secret=page.header.secret,
            parent=self.id,
            hidden=sum(map(is_hidden_row, rows)),
            component=page.header.component,
            stacks=page.header.stacks,
        )
        stored_state = dump_json(state) if version else None
        if not fork.create_copy(header, rows, stored_state, of=journal, seen=seen):
            raise ConflictError(
                f"There already is a {fork}, so nothing was copied. Choose another id."
            )
        if self._chosen and stage_of(self._chosen).has_checkpoints:
            self._replicas.save_for_next(self._key(self._chosen), self._chosen)
            with suppress(ThreadNotFoundError):  # Whoever deleted the fork has had the last word.
                made = Page(0, header, len(rows), len(rows), ())
                copy_checkpoints(journal, page, fork, made, checkpoint_key(self._chosen))

    @contextmanager
    def lock(self, wait: float = DEFAULT_WAIT) -> Iterator[None]:
        """Be this thread's only run, on any machine, or raise `BusyError` after `wait` seconds.

        It keeps out only those who ask for it. If it is lost, as by a process that was suspended,
        each write in the block raises `BusyError`.
        """
        hold = acquire_lock(self, wait, shared_only=True)
        try:
            with holding(self, hold):
                yield
        finally:
            hold.release()

    def _lease(self) -> str | None:
        hold = self._bound_to or self._locks.current(self._stored)
        # The block may hand this object to a worker thread, which does not inherit its context.
        hold = hold or next((hold for hold in self._locked_by[:] if hold.is_active), None)
        return hold.lease if hold else None

    def _journal(self, if_revision: int | None = None) -> Journal:
        self._replicas.check_open()
        if if_revision is not None:
            if not isinstance(if_revision, int) or isinstance(if_revision, bool):
                raise TypeError(
                    f"if_revision must be an integer, not {type(if_revision).__name__}."
                )
            if self._append_only:
                raise unsupported("check if_revision")
        return self._stored.fenced(self._lease)

    def _viewer(self) -> Component:
        """The component that makes views. The default may not show what another one hid."""
        if self._chosen is not None:
            return self._chosen
        if writer := self._journal().read().header.component:
            raise LoadError(
                f"The {self._stored} was written under {printable(writer)}, and is open with no "
                "component, so its view could show what that hides. Open it with that component, "
                'or with component="in-memory" to show everything. history() needs none.'
            )
        return default_component()

    def _replica(self, component: Component | None = None) -> AbstractContextManager[Replica]:
        component = component or self._chosen or default_component()
        return self._replicas.use(self._key(component), component)

    def _key(self, component: Component) -> Key:
        return Key(self.scope, self.id, stage_of(component).identity, self._caller)


# For `Run`, workspaces and the command line. As functions, these stay out of the public API.


def read_since(thread: Thread, cursor: Cursor | None) -> Tail:
    """What was added since an earlier `Tail`'s cursor, or the whole history if it was rewritten.

    When nothing has changed, this costs one look-up and decodes nothing.
    """
    journal = thread._journal()
    page = journal.read_to_end(cursor.length if cursor else 0)
    if cursor and page.start and not page.follows(cursor):
        page = journal.read_to_end(0)
    return Tail(page.start, journal.history(page), page.history_revision, page.cursor)


def component_of(thread: Thread) -> Component:
    return thread._viewer()


def parts_of(thread: Thread) -> tuple[Journal, Lend, Component, Answerer | None, RevealRules]:
    """What a `ThreadConversation` is made from."""
    return thread._journal(), thread._replica, thread._viewer(), thread._answerer, thread._rules


def has_model(thread: Thread) -> bool:
    return thread._answerer is not None


def marked_view(thread: Thread, component: Component | None = None) -> list[Message]:
    """The view with its marks, through any component. It calls no model."""
    journal = thread._journal()
    with thread._replica(component or thread._viewer()) as replica:
        return replica.read(journal).view


def audit_of(thread: Thread, at: int) -> Audit:
    """The view of today's component at an earlier place, with any doubt that the model saw it."""
    return audit(thread._journal(), thread._viewer(), at)


def export_rows(thread: Thread, upto: int | None = None) -> list[Message]:
    """`history()[:upto]` as it is stored, with its hidden rows. `import_rows` takes them back."""
    journal = thread._journal()
    page = journal.read_to_end(0)
    rows = journal.decode(page if upto is None else page.until(rows_upto(page.rows, upto)[0]))
    # Summaries and replies may hold placeholders, which mean the same only with the same secret.
    return [secret_row(page.header.secret), *rows] if page.header.component else rows


def import_rows(thread: Thread, exported: list[Message]) -> None:
    """Swap the history for what `export_rows` gave."""
    journal, (rows, secret) = thread._journal(), apart_from_secret(as_rows(exported))
    with thread._replica() as replica, counting_secret(secret):
        replica.replace(journal, EncodedMessages(rows), None, secret)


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


def acquire_lock(thread: Thread, wait: float = DEFAULT_WAIT, *, shared_only: bool = False) -> Hold:
    """Take the thread's lock until the hold is released, or raise `BusyError`.

    Then write through `bound_to(thread, hold)`, or within `hold.current()`. A call that is made in
    either of those ways is a nested run. If the store has no locks, this one keeps out only the
    other runs of the same `Threads`; with `shared_only`, that is a `StoreError`.
    """
    thread._replicas.check_open()
    return thread._locks.acquire(thread._stored, wait, thread._bound_to, shared_only=shared_only)


async def aacquire_lock(
    thread: Thread, wait: float = DEFAULT_WAIT, *, shared_only: bool = False
) -> Hold:
    """`acquire_lock`, waiting on the event loop. If it is cancelled, it leaves nothing held."""
    thread._replicas.check_open()
    journal, within = thread._stored, thread._bound_to
    return await thread._locks.aacquire(journal, wait, within, shared_only=shared_only)


def bound_to(thread: Thread, hold: Hold) -> Thread:
    """The same thread, whose writes from any task raise `BusyError` once the lease is gone."""
    bound = copy.copy(thread)
    bound._bound_to = hold
    return bound


@contextmanager
def holding(thread: Thread, hold: Hold) -> Iterator[None]:
    """Fence the writes that are made in this context, and those made through this object."""
    thread._locked_by.append(hold)
    try:
        with hold.current():
            yield
    finally:
        thread._locked_by.remove(hold)
