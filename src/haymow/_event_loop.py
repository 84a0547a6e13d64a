"""Awaiting something in blocking code, on the event loop of the task that waits for that code."""

import asyncio
import contextvars
from collections.abc import Awaitable
from concurrent import futures
from typing import Any, TypeVar

_T = TypeVar("_T")


class Caller:
    """A task that waits for a worker thread."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.cancelled = futures.Future[None]()

    def context(self) -> contextvars.Context:
        """The variables that its worker runs with."""
        context = contextvars.copy_context()
        context.run(_caller.set, self)
        return context

    def cancel(self) -> None:
        if not self.cancelled.done():
            self.cancelled.set_result(None)


_caller: contextvars.ContextVar[Caller | None] = contextvars.ContextVar("caller", default=None)


def check_cancelled() -> None:
    if (caller := _caller.get()) and caller.cancelled.done():
        raise asyncio.CancelledError


def wait_for(awaitable: Awaitable[_T]) -> _T:
    """Block until it is done. With no task waiting for this thread, it gets a loop of its own."""

    async def run() -> _T:
        _caller.set(None)  # Blocking the caller's loop to wait for that same loop would never end.
        try:
            return await awaitable
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) is None or task.cancelling():
                raise
            # A task that was cancelled inside it is its failure, and must not cancel the caller.
            raise RuntimeError("something that it awaited was cancelled.") from error

    if (caller := _caller.get()) and caller.loop.is_running():
        # An async client is tied to the loop on which it was first used.
        running = asyncio.run_coroutine_threadsafe(run(), caller.loop)
        either: list[futures.Future[Any]] = [running, caller.cancelled]
        futures.wait(either, return_when=futures.FIRST_COMPLETED)
        if running.cancel():
            raise asyncio.CancelledError
        return running.result()
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # This thread's loop is blocked by the very call that we are in.
        with futures.ThreadPoolExecutor(1) as pool:
            return pool.submit(contextvars.copy_context().run, lambda: asyncio.run(run())).result()
    return asyncio.run(run())
