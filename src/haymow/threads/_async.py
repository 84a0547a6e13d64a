"""`Threads` and `Thread` for asyncio. Each method runs its plain twin in a worker thread."""

import os
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
)
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import Any, Self, TypeVar, overload

from haymow._loading import Stack
from haymow._offload import offload
from haymow.host import AsyncCall, CallRecord, Instructions, Model, Reveal, questions_in, shown
from haymow.messages import Message, MessageLike, Tool, as_message
from haymow.threads._locks import DEFAULT_WAIT
from haymow.threads._queues import Queues
from haymow.threads._stores import CallbackStore, Store, queueing
from haymow.threads._thread import Thread, aacquire_lock, has_model, holding, marked_view
from haymow.threads._threads import (
    MAX_IDLE,
    MAX_MEMORY,
    MAX_OPEN,
    ThreadInfo,
    Threads,
    purge_each,
)

T = TypeVar("T")

_FETCHED_AT_ONCE = 100


class AsyncThread:
    """A `Thread` whose methods are awaited, as are `revision` and `metadata`.

    A call that is cancelled has either finished or never begun when the cancellation is raised.
    """

    def __init__(self, thread: Thread, queues: Queues) -> None:
        self._thread = thread
        self._queues = queues

    def __repr__(self) -> str:
        return repr(self._thread).replace("Thread", "AsyncThread", 1)

    @property
    def id(self) -> str:
        return self._thread.id

    @property
    def scope(self) -> str:
        return self._thread.scope

    @property
    def revision(self) -> Awaitable[int]:
        return offload(lambda: self._thread.revision)

    @property
    def metadata(self) -> Awaitable[Mapping[str, Any]]:
        return offload(lambda: self._thread.metadata)

    async def messages(self, *, at: int | None = None) -> list[Message]:
        if at is not None:
            return await offload(self._thread.messages, at=at)
        if not has_model(self._thread):
            return await self._in_turn(self._thread.messages)
        view = await self._in_turn(partial(marked_view, self._thread))
        # Out of the queue, so that this thread's other callers do not wait for the model.
        return await offload(self._thread.messages) if questions_in(view) else shown(view)

    async def history(self, *, limit: int | None = None) -> list[Message]:
        return await offload(self._thread.history, limit=limit)

    async def labels(self) -> list[str]:
        return await offload(self._thread.labels)

    async def call(
        self,
        *,
        instructions: Instructions = None,
        tools: Iterable[Tool] = (),
        messages: Iterable[MessageLike] | None = None,
    ) -> AsyncCall:
        # A call that may wait for a model stays out of the queue, so that others do not wait too.
        run = offload if has_model(self._thread) else self._in_turn
        begin = partial(
            self._thread.call, instructions=instructions, tools=tools, messages=messages
        )
        return AsyncCall(await run(begin), run)

    async def calls(self) -> list[CallRecord]:
        return await offload(self._thread.calls)

    async def push(
        self, message: MessageLike, *, key: str | None = None, if_revision: int | None = None
    ) -> int:
        return await self.extend([as_message(message)], key=key, if_revision=if_revision)

    async def extend(
        self,
        messages: Iterable[MessageLike],
        *,
        key: str | None = None,
        if_revision: int | None = None,
    ) -> int:
        extend = partial(self._thread.extend, messages, key=key, if_revision=if_revision)
        return await self._in_turn(extend)

    async def erase(self, text: str) -> int:
        return await self._in_turn(partial(self._thread.erase, text))

    async def replace(
        self, messages: Iterable[MessageLike], *, if_revision: int | None = None
    ) -> int:
        return await self._in_turn(partial(self._thread.replace, messages, if_revision=if_revision))

    async def clear(self, *, if_revision: int | None = None) -> int:
        return await self._in_turn(partial(self._thread.clear, if_revision=if_revision))

    async def pop(self, *, if_revision: int | None = None) -> Message | None:
        return await self._in_turn(partial(self._thread.pop, if_revision=if_revision))

    async def fork(
        self,
        id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        *,
        upto: int | None = None,
    ) -> "AsyncThread":
        return AsyncThread(await offload(self._thread.fork, id, metadata, upto=upto), self._queues)

    @asynccontextmanager
    async def lock(self, wait: float = DEFAULT_WAIT) -> AsyncIterator[None]:
        hold = await aacquire_lock(self._thread, wait, shared_only=True)
        try:
            with holding(self._thread, hold):
                yield
        finally:
            await hold.arelease()

    async def _in_turn(self, call: Callable[[], T]) -> T:
        """Queue on the event loop, where a caller takes no worker thread and can be cancelled."""
        # The process, since a parent's call never ends in a forked child.
        ticket = self._queues.join((os.getpid(), self.scope, self.id))
        try:
            with queueing():
                await ticket.await_turn()
                return await offload(call)
        finally:
            ticket.leave()


class AsyncThreads:
    """`Threads` whose methods are awaited. It is not tied to one event loop.

    The constructor blocks while it opens the store and loads the component: call it at start-up.
    An async `model` runs on the loop of the task that reads, and is cancelled with it.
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
        self._threads = Threads(
            store,
            component=component,
            model=model,
            reveal=reveal,
            max_open=max_open,
            max_memory=max_memory,
            max_idle=max_idle,
        )
        self._queues = Queues()

    @property
    def sync(self) -> Threads:
        """The same threads, for code that runs off the event loop."""
        return self._threads

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()

    async def create(
        self,
        *,
        scope: str = "",
        metadata: Mapping[str, Any] | None = None,
        component: Stack | None = None,
        callback_args: Mapping[str, Any] | None = None,
    ) -> AsyncThread:
        thread = await offload(
            self._threads.create,
            scope=scope,
            metadata=metadata,
            component=component,
            callback_args=callback_args,
        )
        return AsyncThread(thread, self._queues)

    async def open(
        self,
        id: str,
        *,
        create: bool = False,
        scope: str = "",
        metadata: Mapping[str, Any] | None = None,
        component: Stack | None = None,
        callback_args: Mapping[str, Any] | None = None,
    ) -> AsyncThread:
        thread = await offload(
            self._threads.open,
            id,
            create=create,
            scope=scope,
            metadata=metadata,
            component=component,
            callback_args=callback_args,
        )
        return AsyncThread(thread, self._queues)

    def list(self, *, scope: str = "") -> AsyncIterator[ThreadInfo]:
        return _iterate(partial(self._threads.list, scope=scope))

    def scopes(self) -> AsyncIterator[str]:
        return _iterate(self._threads.scopes)

    async def delete(self, id: str, *, scope: str = "") -> None:
        await offload(self._threads.delete, id, scope=scope)

    async def purge(self, *, scope: str | None = None, older_than: timedelta | None = None) -> int:
        """A cancellation stops it between two threads."""
        purged = _iterate(partial(purge_each, self._threads, scope, older_than), at_once=1)
        return sum([1 async for _ in purged])

    async def erase(self, text: str, *, scope: str = "") -> int:
        return await offload(self._threads.erase, text, scope=scope)

    async def close(self) -> None:
        await offload(self._threads.close)


async def _iterate(
    start: Callable[[], Iterator[T]], at_once: int = _FETCHED_AT_ONCE
) -> AsyncIterator[T]:
    items = await offload(start)
    while some := await offload(lambda: [*islice(items, at_once)]):
        for item in some:
            yield item


@overload
def sync_of(either: Thread | AsyncThread) -> Thread: ...
@overload
def sync_of(either: Threads | AsyncThreads) -> Threads: ...
def sync_of(either: Thread | AsyncThread | Threads | AsyncThreads) -> Thread | Threads:
    """For adapters: the plain object behind an async one. Anything else comes back as it is."""
    if isinstance(either, AsyncThread):
        return either._thread
    return either._threads if isinstance(either, AsyncThreads) else either
