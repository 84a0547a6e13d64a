"""Calling a user's function, sync or async, in a way that a timeout can interrupt."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from haymow.workspaces import unwrapped


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(unwrapped(function)):
        result = function(*args, **kwargs)
    else:
        result = await _in_thread(lambda: function(*args, **kwargs))
    return await result if inspect.isawaitable(result) else result


async def _in_thread(work: Callable[[], Any]) -> Any:
    # This starts a daemon thread instead of using the loop's executor. `asyncio.run` waits for the
    # executor, so a stuck tool would outlast the timeout, and a few would starve the store of
    # workers.
    loop, done = asyncio.get_running_loop(), asyncio.Event()
    results: list[Any] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)
        with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            loop.call_soon_threadsafe(done.set)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=[run], name="haymow-call", daemon=True).start()
    await done.wait()
    if errors:
        raise errors.pop()
    return results[0]
