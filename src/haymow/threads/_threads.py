"""The way in: a store, a component, and the threads that they make."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import starmap
from typing import Any, Self
from uuid import uuid4

from _haymow_wire.values import freeze
from haymow._loading import Stack, load
from haymow.errors import LoadError, ThreadNotFoundError
from haymow.host import (
    Answerer,
    Component,
    Model,
    Reveal,
    RevealRules,
    asking,
    check_model,
    stage_of,
)
from haymow.messages import Message, as_messages
from haymow.threads._erasing import Eraser
from haymow.threads._format import EXPORTER, Header, frozen_metadata
from haymow.threads._journal import EncodedMessages, Journal
from haymow.threads._locks import Locks
from haymow.threads._replay import Replicas, open_with
from haymow.threads._retention import list_scopes, list_threads, purge
from haymow.threads._rows import apart_from_secret, as_rows, counting_secret, writer_of
from haymow.threads._stores import (
    CallbackStore,
    CallerStore,
    Snapshot,
    SqlStore,
    Store,
    open_store,
    queueing,
    unsupported,
)
from haymow.threads._thread import Thread, default_component

MAX_OPEN = 256
MAX_MEMORY = 1 << 30
MAX_IDLE = 1800.0


@dataclass(frozen=True, slots=True, kw_only=True)
class ThreadInfo:
    """A thread as `Threads.list` found it.

    `length` counts the messages of its history. `parent` is the id that it was forked from.
    """

    id: str
    scope: str
    revision: int
    length: int
    metadata: Mapping[str, Any]
    created_at: datetime
    updated_at: datetime
    parent: str | None = None


class Threads:
    """Durable conversations, each seen through a component. It is safe to share.

    `store` is the path of an SQLite file, `":memory:"`, a `postgresql://` URL, or a store of your
    own. Idle instances are evicted beyond `max_open` of them, beyond an estimated `max_memory`
    bytes in all, and after `max_idle` seconds. They are rebuilt when they are needed.

    With no `component`, a view has every message, and is refused for a thread that was written
    under a component, which may have hidden something.

    `model` answers the component's questions, as for a summary. It takes a list of messages, and
    returns a `str` or a `Message`. Its answers are stored, so each is paid for once.

    `reveal` has, by a tool's name, the kinds of hidden values that its arguments may get, as in
    `{"charge": ["card"]}`. They add to those of `"*"`, by default `["email", "phone", "ip"]`.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] | Store | CallbackStore,
        *,
        component: Stack | None = None,
        model: Model | None = None,
        reveal: Reveal | None = None,
        max_open: int = MAX_OPEN,
        max_memory: int = MAX_MEMORY,
        max_idle: float = MAX_IDLE,
    ) -> None:
        check_model(model)
        self._rules = RevealRules(reveal)
        self._answerer = None if model is None else Answerer(model)
        self._replicas = Replicas(max_open, max_memory, max_idle)
        self._locks = Locks()
        self._loaded: dict[tuple[object, ...], Component] = {}
        self._component = None if component is None else self._load(component)
        self._own_store: SqlStore | None = None
        self._store: Store | CallbackStore
        if isinstance(store, str | os.PathLike):
            self._store = self._own_store = open_store(store)
        elif isinstance(store, Store | CallbackStore):
            self._store = store
        else:
            lacking = [n for n in vars(Store) if not n.startswith("_") and not hasattr(store, n)]
            raise TypeError(
                "store must be a path, a postgresql:// URL or a Store, and this "
                f"{type(store).__name__} lacks {', '.join(lacking)}."
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def create(
        self,
        *,
        scope: str = "",
        metadata: Mapping[str, Any] | None = None,
        component: Stack | None = None,
        callback_args: Mapping[str, Any] | None = None,
    ) -> Thread:
        """Start a thread under a new id. To choose the id, use `open(id, create=True)`."""
        store = self._store_for(callback_args)
        chosen = self._choose(component)
        header = self._first_header(metadata).written_by(writer_of(chosen))
        journal = Journal(store, scope, uuid4().hex)
        if isinstance(store, CallerStore):
            journal = Journal(store, scope, store.create_thread(scope))
        else:
            journal.create(header)
        return Thread(self._replicas, self._locks, journal, chosen, self._answerer, self._rules)

    def open(
        self,
        id: str,
        *,
        create: bool = False,
        scope: str = "",
        metadata: Mapping[str, Any] | None = None,
        component: Stack | None = None,
        callback_args: Mapping[str, Any] | None = None,
    ) -> Thread:
        """Return the thread with this id in this scope, or raise `ThreadNotFoundError`.

        With `create`, a missing thread is started instead, and only then is `metadata` stored.
        """
        journal = Journal(self._store_for(callback_args), scope, id)
        chosen = self._choose(component)
        header = self._first_header(metadata).written_by(writer_of(chosen))
        if not create:
            journal.read()
        elif not journal.exists():
            journal.create(header)  # If another process got there first, its thread serves as well.
        return Thread(self._replicas, self._locks, journal, chosen, self._answerer, self._rules)

    def list(self, *, scope: str = "") -> Iterator[ThreadInfo]:
        """The threads of one scope, the last created first. They are fetched as you go."""
        return starmap(_info, list_threads(self._store_for(None), scope))

    def scopes(self) -> Iterator[str]:
        """The scopes that have a thread. They are fetched as you go."""
        return list_scopes(self._store_for(None))

    def delete(self, id: str, *, scope: str = "") -> None:
        """Remove a thread with its messages, labels and state, or raise `ThreadNotFoundError`."""
        journal = Journal(self._store_for(None), scope, id)
        hold = self._locks.current(journal)
        try:
            journal.fenced(lambda: hold.lease if hold and hold.is_active else None).delete()
        finally:
            self._replicas.forget(scope, id)

    def purge(self, *, scope: str | None = None, older_than: timedelta | None = None) -> int:
        """Delete the threads of a scope, or those last written longer ago than an age, or both.

        Return how many. Each goes whole, so a purge that was interrupted can be repeated.
        """
        return sum(1 for _ in purge_each(self, scope, older_than))

    def erase(self, text: str, *, scope: str = "") -> int:
        """`Thread.erase` in every thread of a scope, forks included. Return the sum."""
        Eraser(text)  # Refuses a bad text, even where there is no thread.
        changed, done = 0, set[str]()
        # A fork that is made meanwhile may copy the text, so go on until no thread is new.
        while ids := {info.id for info in self.list(scope=scope)} - done:
            for id in ids:
                with suppress(ThreadNotFoundError):
                    changed += self.open(id, scope=scope).erase(text)
            done |= ids
        return changed

    def close(self) -> None:
        """Free the instances, locks and connections. A store that you passed in stays open."""
        with queueing():  # If the store is down, wait for it once, and not once for each lock.
            self._replicas.close()
            self._locks.close()
        if self._own_store is not None:
            self._own_store.close()

    def _store_for(self, callback_args: Mapping[str, Any] | None) -> Store:
        self._replicas.check_open()
        if not isinstance(callback_args, Mapping | None):
            raise TypeError(f"callback_args must be a dict, not {type(callback_args).__name__}.")
        if isinstance(self._store, CallbackStore):
            return CallerStore(self._store, callback_args or {})
        # Ignoring them could let a caller believe that they had restricted access.
        if callback_args:
            raise ValueError("Only a CallbackStore takes callback_args. Use scope instead.")
        return self._store

    def _first_header(self, metadata: Mapping[str, Any] | None) -> Header:
        metadata = {} if metadata is None else frozen_metadata(metadata)
        if metadata and isinstance(self._store, CallbackStore):
            raise unsupported("keep metadata")
        return Header.new(metadata)

    def _choose(self, component: Stack | None) -> Component | None:
        chosen = self._component if component is None else self._load(component)
        return asking(chosen) if chosen and self._answerer else chosen

    def _load(self, source: Stack) -> Component:
        if isinstance(source, Component):
            return _replayable(source)
        names = tuple(source) if isinstance(source, list | tuple) else (source,)
        # A `Component` may be new in each request, and would be kept here for good.
        if not all(isinstance(name, str | bytes | os.PathLike) for name in names):
            return _replayable(load(source))
        # Once for each name, since loading reads and hashes its file.
        loaded = self._loaded.get(names) or self._loaded.setdefault(names, load(source))
        return _replayable(loaded)


def import_thread(threads: Threads, id: str, scope: str, messages: Sequence[Message]) -> bool:
    """Start a thread and fill it in one write, so that a failure leaves no empty thread.

    The messages may be those of `export_rows`. Return False if the thread exists.
    """
    journal = Journal(threads._store_for(None), scope, id)
    if journal.exists():
        return False
    rows, secret = apart_from_secret(as_rows(as_messages(messages)))
    batch, chosen = EncodedMessages(rows), threads._choose(None)
    header = Header.new({}, batch.labels, secret=secret, hidden=batch.hidden)
    header = replace(header, component=EXPORTER if secret else None)
    with counting_secret(secret):
        open_with(chosen or default_component(), batch, header.secret).context.discard()
    return journal.create(header.written_by(writer_of(chosen)), batch.rows)


def store_and_component(threads: Threads) -> tuple[Store, Component]:
    return threads._store_for(None), threads._component or default_component()


def purge_each(
    threads: Threads, scope: str | None, older_than: timedelta | None, *, dry_run: bool = False
) -> Iterator[tuple[str, str]]:
    """`Threads.purge`, a thread at a time. It yields the scope and id of each."""
    for journal in purge(threads._store_for(None), scope, older_than, dry_run=dry_run):
        if not dry_run:
            threads._replicas.forget(journal.scope, journal.id)
        yield journal.scope, journal.id


def _replayable(component: Component) -> Component:
    if stage_of(component).has_writable_mount:
        raise LoadError(
            f"{component.name} has a writable mount, which replaying a thread would write to "
            "again. Mount the folder read-only, or use component.context() without Threads."
        )
    return component


def _info(journal: Journal, snapshot: Snapshot) -> ThreadInfo:
    page = journal.page(snapshot, None)
    return ThreadInfo(
        id=journal.id,
        scope=journal.scope,
        revision=page.history_revision,
        length=page.length - page.header.hidden,
        metadata=freeze(page.header.metadata),
        created_at=datetime.fromisoformat(page.header.created),
        updated_at=datetime.fromisoformat(page.header.updated),
        parent=page.header.parent,
    )
