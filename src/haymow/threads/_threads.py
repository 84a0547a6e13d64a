"""The way in: a store, a component, and the threads that they make."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, Self
from uuid import uuid4

from _haymow_wire.values import freeze
from haymow._loading import load
from haymow.errors import LoadError
from haymow.host import Component, Context, stage_of
from haymow.messages import Message, as_messages
from haymow.threads._format import Header, escape_name, unescape_name
from haymow.threads._journal import EncodedMessages, Journal
from haymow.threads._replay import Replicas, open_with, replay
from haymow.threads._stores import (
    CallbackStore,
    CallerStore,
    Snapshot,
    SqlStore,
    Store,
    open_store,
    unsupported,
)
from haymow.threads._thread import Thread

_DEFAULT_COMPONENT = "in-memory"

ComponentLike = str | os.PathLike[str] | Component


@dataclass(frozen=True, slots=True, kw_only=True)
class ThreadInfo:
    """A thread as `Threads.list` found it. `length` counts the messages of its history."""

    id: str
    scope: str
    revision: int
    length: int
    metadata: Mapping[str, Any]
    created_at: datetime
    updated_at: datetime


class Threads:
    """Durable conversations, each seen through a component. It is safe to share.

    `store` is the path of an SQLite file, `":memory:"`, a `postgresql://` URL, or a store of your
    own. At most `max_open` idle instances are kept; the others are rebuilt when they are needed.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] | Store | CallbackStore,
        *,
        component: ComponentLike = _DEFAULT_COMPONENT,
        max_open: int = 256,
    ) -> None:
        if not isinstance(max_open, int) or max_open < 0:
            raise ValueError(f"max_open must be a whole number, 0 or more, not {max_open!r}.")
        self._loaded: dict[str | os.PathLike[str], Component] = {}
        self._component = component
        # A wrong component should fail here. The default cannot be wrong, and may never be needed.
        if component != _DEFAULT_COMPONENT:
            self._load(component)
        self._replicas = Replicas(max_open)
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
        component: ComponentLike | None = None,
        callback_args: Mapping[str, Any] | None = None,
    ) -> Thread:
        """Start a thread under a new id. To choose the id, use `open(id, create=True)`."""
        store = self._store_for(callback_args)
        header = self._first_header(metadata)
        chosen = self._component_getter(component)
        journal = Journal(store, scope, uuid4().hex)
        if isinstance(store, CallerStore):
            journal = Journal(store, scope, store.create_thread(scope))
        else:
            journal.create(header)
        return Thread(self._replicas, journal, chosen)

    def open(
        self,
        id: str,
        *,
        create: bool = False,
        scope: str = "",
        metadata: Mapping[str, Any] | None = None,
        component: ComponentLike | None = None,
        callback_args: Mapping[str, Any] | None = None,
    ) -> Thread:
        """Return the thread with this id in this scope, or raise `ThreadNotFoundError`.

        With `create`, a missing thread is started instead, and only then is `metadata` stored.
        """
        journal = Journal(self._store_for(callback_args), scope, id)
        header = self._first_header(metadata)
        chosen = self._component_getter(component)
        if not create:
            journal.read()
        elif not journal.exists():
            journal.create(header)  # If another process got there first, its thread serves as well.
        return Thread(self._replicas, journal, chosen)

    def list(self, *, scope: str = "") -> Iterator[ThreadInfo]:
        """The threads of one scope, the last created first. They are fetched as you go."""
        store = self._store_for(None)
        found = store.list(escape_name(scope, "scope"))
        return (_info(Journal(store, scope, unescape_name(id)), snapshot) for id, snapshot in found)

    def delete(self, id: str, *, scope: str = "") -> None:
        """Remove a thread with its messages, labels and state, or raise `ThreadNotFoundError`."""
        Journal(self._store_for(None), scope, id).delete()
        self._replicas.forget(scope, id)

    def close(self) -> None:
        """Free the instances and the connections. A store that you passed in stays open."""
        self._replicas.close()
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
        if metadata is None:
            return Header.new({})
        if not isinstance(metadata, Mapping):
            raise TypeError(f"metadata must be a dict, not {type(metadata).__name__}.")
        if metadata and isinstance(self._store, CallbackStore):
            raise unsupported("keep metadata")
        try:
            return Header.new(freeze(metadata))
        except ValueError as error:
            raise ValueError(f"metadata must be JSON, but {error}.") from None

    def _component_getter(self, component: ComponentLike | None) -> Callable[[], Component]:
        if component is None:
            return partial(self._load, self._component)
        chosen = self._load(component)
        return lambda: chosen

    def _load(self, source: ComponentLike) -> Component:
        if not isinstance(source, Component):
            # Once for each name, or the threads opened with it could not share an instance.
            source = self._loaded.get(source) or self._loaded.setdefault(source, load(source))
        return _replayable(source)


def import_thread(threads: Threads, id: str, scope: str, messages: Sequence[Message]) -> bool:
    """Start a thread and fill it in one write, so that a failure leaves no empty thread.

    Return False if it exists.
    """
    journal = Journal(threads._store_for(None), scope, id)
    if journal.exists():
        return False
    batch = EncodedMessages(as_messages(messages))
    open_with(threads._load(threads._component), batch.messages).discard()
    return journal.create(Header.new({}, batch.labels), batch.rows)


def view_of(component: Component, history: list[Message], thread: str) -> list[Message]:
    """What a thread with this history would show. `thread` names it in an error."""
    with Context(replay(_replayable(component), history, thread)) as context:
        return context.messages()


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
        revision=page.revision,
        length=page.length,
        metadata=freeze(page.header.metadata),
        created_at=datetime.fromisoformat(page.header.created),
        updated_at=datetime.fromisoformat(page.header.updated),
    )
