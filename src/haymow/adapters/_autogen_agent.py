"""Which call of an AutoGen agent is using a context, and when it ends.

AutoGen tells a context nothing of runs, and nothing at all of one that fails. But an agent's turn
is one generator or coroutine, which is on the stack whenever it uses the context.
"""

import asyncio
import ctypes
import inspect
import weakref
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

_TURNS = {"on_messages_stream", "on_messages", "on_message_impl"}
_TOOL_CALLS = {"run_json", "run_json_stream"}
_POLL_SECONDS = 0.1

# Python 3.14 has this as `frame.f_generator`.
_generator_of = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(
    ("PyFrame_GetGenerator", ctypes.pythonapi)
)


class AgentCall:
    """It does not keep the turn alive: an agent that has its answer drops the generator."""

    def __init__(self, turn: Any, on_end: Callable[[], None]) -> None:
        self.task = asyncio.current_task()
        self._is_streamed = not _is_within({"on_messages", "on_message_impl"})
        self._turn = weakref.ref(turn, lambda _: on_end())
        self._watcher = asyncio.create_task(self._until_finished())
        self._watcher.add_done_callback(lambda _: on_end())

    def is_for(self, turn: Any) -> bool:
        return self._turn() is turn

    def is_running(self) -> bool:
        """False while its stream waits to be read."""
        return not self._is_finished() and getattr(self._turn(), "ag_running", True)

    def is_calling(self) -> bool:
        """Whether the caller is the agent's tool. A stream's reader shares its context too."""
        return self.is_running() and (not self._is_streamed or _is_within(_TOOL_CALLS))

    def stop_watching(self) -> None:
        if not self._watcher.get_loop().is_closed():
            self._watcher.get_loop().call_soon_threadsafe(self._watcher.cancel)

    async def _until_finished(self) -> None:
        # For a stream that has ended, and that its reader still refers to.
        while not self._is_finished():
            await asyncio.sleep(_POLL_SECONDS)

    def _is_finished(self) -> bool:
        turn = self._turn()
        return not (getattr(turn, "ag_frame", None) or getattr(turn, "cr_frame", None))


def current_turn() -> Any:
    """The innermost agent's generator or coroutine, or None if the program itself is calling."""
    for frame in _stack():
        code = frame.f_code
        if code.co_name in _TURNS and code.co_flags & (
            inspect.CO_ASYNC_GENERATOR | inspect.CO_COROUTINE
        ):
            return _generator_of(frame)
    return None


def task_has_more() -> bool:
    """Whether an agent is passing on a task's messages, and this is not the last of them."""
    frames = (frame for frame in _stack() if frame.f_code.co_name == "_add_messages_to_context")
    variables = next((frame.f_locals for frame in frames), {})
    task = variables.get("messages")
    return bool(task and "msg" in variables and variables["msg"] is not task[-1])


def _is_within(functions: set[str]) -> bool:
    return any(frame.f_code.co_name in functions for frame in _stack())


def _stack() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    frame = frame and frame.f_back
    while frame:
        yield frame
        frame = frame.f_back
