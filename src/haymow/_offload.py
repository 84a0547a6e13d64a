"""Running a thread's blocking calls off the event loop."""

import asyncio
import contextvars
import functools
import os
from collections.abc import Callable
from concurrent import futures
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")

# Not the loop's own executor, which has a few threads for the whole program: calls that wait for
# one slow conversation would fill it. This one starts a thread only when all of its own are busy.
_MOST_WORKERS = 4096


@functools.cache
def _executor(_process: int) -> futures.Executor:
    """One for each process, since its threads do not survive a fork."""
    return futures.ThreadPoolExecutor(_MOST_WORKERS, thread_name_prefix="haymow-worker")


async def offload(function: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
    """Call a function in a worker thread. A cancellation is raised only once it has returned.

    With `asyncio.to_thread` the write would go on behind the caller's back, and could land after
    whatever the caller does next, such as closing the store or starting another turn.
    """
    call = functools.partial(contextvars.copy_context().run, function, *args, **kwargs)
    # A plain future, since a loop that shuts down cancels every task.
    future = asyncio.get_running_loop().run_in_executor(_executor(os.getpid()), call)
    cancelled: asyncio.CancelledError | None = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled is not None:
        raise cancelled from future.exception()
    return future.result()
