"""One turn at a time on each thread. A second would report the first one's open calls as failed."""

import asyncio
import os
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from contextvars import ContextVar

from haymow.threads import Thread, thread_key

# Not asyncio's locks, which serve one event loop: each `run_sync` has its own.
_running: dict[object, Future[None]] = {}
_around: ContextVar[tuple[Future[None], ...]] = ContextVar("haymow_turns", default=())


@asynccontextmanager
async def alone_on(thread: Thread) -> AsyncIterator[None]:
    # The pid, since a parent's turn never ends in a forked child.
    key = (os.getpid(), thread_key(thread))
    mine: Future[None] = Future()
    mine.set_running_or_notify_cancel()  # Or a waiter's cancellation would spread to it.
    while (other := _running.setdefault(key, mine)) is not mine:
        if other in _around.get():
            raise RuntimeError(
                f"A turn on {thread.id!r} started another on the same thread, which would wait "
                "for it. Run the inner agent on a thread of its own, such as turn.thread.fork()."
            )
        await asyncio.wrap_future(other)
    token = _around.set((*_around.get(), mine))
    try:
        yield
    finally:
        del _running[key]
        mine.set_result(None)
        _around.reset(token)
