"""Following each `Runner.run` of a session, of which the Agents SDK tells very little.

A new run reads its session first, but one that resumes a `RunState` calls neither the session nor
a hook of its config until it has run the approved tools, or sent a request. So this module also
goes by the SDK's current span, and by which fields of the config are read within it.
tests/test_private_apis.py holds the SDK to that order.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakSet

from haymow._extras import needs_extra
from haymow.adapters import Run
from haymow.errors import BusyError

with needs_extra("openai-agents"):
    from agents.tracing import get_current_span

# The SDK does not say when a run fails. So the lock is freed when the run's task ends or starts
# another run, or after this many seconds between two hooks, or in a tool.
_IDLE, _LONGEST_TOOL = 5, 300
# This wait blocks the event loop. It only has to outlast the release by a run that has just paused.
_BLOCKING_WAIT = 0.5
# A run reads its session within these spans, so they do not show that another run has called it.
_OPENING_SPANS = (None, "custom", "task")
WATCHED_FIELDS = ("tracing_disabled", "reasoning_item_id_policy", "tool_execution")


@dataclass(eq=False)
class RunnerCall:
    """State of one `Runner.run`, used to tell its requests from a nested agent's."""

    runs: "Runs"
    run: Run
    outer: "RunnerCall | None"
    task: asyncio.Task[Any] | None
    wrapper: object = None
    outer_span: object = field(default_factory=get_current_span)
    has_session: bool = False
    has_config: bool = False
    has_replied: bool = False
    is_live: bool = False
    is_in_tools: bool = False
    round: int = 0
    """How often its tools have finished. A task that one of them started may outlive it."""
    input: list[Any] | None = None
    """None if a `RunState` or the caller's own callback has made the first request."""
    expected: list[Any] | None = None
    """The SDK's last request, and all that it has stored since."""

    def is_next(self, request: list[Any]) -> bool:
        """Whether a request is the thread's conversation, which the view can stand for."""
        if self.input is None or self.is_in_tools:
            return False
        if self.expected is not None:
            return request == self.expected
        return not self.input or request[-len(self.input) :] == self.input

    def encloses(self) -> bool:
        """Whether the caller is within this run. Its context outlives it, but its spans do not."""
        is_inner = _span_type() not in _OPENING_SPANS and get_current_span() is not self.outer_span
        round = _callers.get({}).get(self)
        return self.is_live and (is_inner if round is None else round == self.round)

    async def lock(self) -> None:
        await self.run.abegin()
        self._share_lock()

    def lock_for_tools(self) -> None:
        """Take the lock before an approved tool runs, where the SDK has no hook that can wait."""
        try:
            self.run.begin(wait=_BLOCKING_WAIT)
        except BusyError:
            raise BusyError(
                f"Another run has the lock of the thread {self.run.thread.id!r}, so no approved "
                "tool was run. Resume this state later. To wait, resume it within thread.lock()."
            ) from None
        self._share_lock()
        self.go_on(in_tools=True)

    def go_on(self, *, in_tools: bool = False) -> None:
        """Leave a hook, and keep the lock until the next one is due."""
        self.round += self.is_in_tools and not in_tools
        self.is_in_tools = in_tools
        self.run.end(after=_LONGEST_TOOL if in_tools else _IDLE)

    async def end(self) -> None:
        self.is_live = False
        if self.task:
            self.task.remove_done_callback(self.abandon)
        if self.outer:  # A hook of that run may have started this one in the same task.
            _current.set(self.outer)
        await self.run.aend()

    def abandon(self, _task: object = None) -> None:
        self.is_live = False
        self.run.end(after=0)

    def _share_lock(self) -> None:
        self.is_live = True
        self.run.enclose(self.encloses)
        if self.task:
            self.task.remove_done_callback(self.abandon)
            self.task.add_done_callback(self.abandon)


_current: ContextVar[RunnerCall | None] = ContextVar("haymow_runner_call", default=None)
# The runs, and their rounds, of which the current task is a tool, a guardrail or a hook.
_callers: ContextVar[dict[RunnerCall, int]] = ContextVar("haymow_runner_callers")


class Runs:
    """The runs of one session."""

    def __init__(self, new_run: Callable[..., Run]) -> None:
        self._new_run = new_run
        self._checked: WeakSet[object] = WeakSet()  # Spans of agents that have the config.
        self._all: WeakSet[RunnerCall] = WeakSet()

    def current(self) -> RunnerCall | None:
        return state if (state := _current.get()) and state.runs is self else None

    def start(self) -> RunnerCall:
        """Make a new run the current one. Those that this task has left behind are over."""
        outer = _current.get()
        while outer and not outer.encloses():
            if outer.is_live and outer not in _callers.get({}):
                outer.abandon()
            outer = outer.outer
        run = self._new_run(nested=outer is not None and outer.runs is self)
        _current.set(state := RunnerCall(self, run, outer, _task()))
        self._all.add(state)
        return state

    def of(self, wrapper: object) -> RunnerCall | None:
        """Return the run that writes with this wrapper. None if it was resumed with no config."""
        state = self.current()
        if state and state.wrapper is wrapper:
            return state
        # A resumed run has yet to show its wrapper.
        if state and (state.wrapper is not None or (self.lacks_config() and not state.is_live)):
            state = None
        if state is None or state.run.is_nested:  # A callback may have run an agent in this task.
            found = (it for it in self._all if it.wrapper is wrapper and it.task is _task())
            state = next(found, state)
        if state:
            state.wrapper = wrapper
            _current.set(state)
        return state

    def note_config(self) -> None:
        if span := get_current_span():
            self._checked.add(span)

    def lacks_config(self) -> bool:
        """Whether an agent is running, and has not been seen to have this session's config."""
        return _span_type() in ("agent", "turn") and get_current_span() not in self._checked

    def on_config_read(self, name: str) -> None:
        """Act on a read of one of `WATCHED_FIELDS`."""
        state = _current.get()
        is_own = state is not None and state.task is _task()
        match name:
            case "tracing_disabled" if state and not is_own and state.encloses():
                # A run that starts here reads this first. With tracing off, it then hides the span.
                _callers.set({**_callers.get({}), state: state.round})
            case "reasoning_item_id_policy" if not (is_own and _span_type() == "agent"):
                # Each run reads this as it starts. Its agent does only to copy the config.
                self.start().has_config = True
            case "tool_execution" if _span_type() == "agent" and (state := self.current()):
                # A resumed run reads this before its approved tools.
                if state.wrapper is None and not state.is_live:
                    state.lock_for_tools()


def _task() -> asyncio.Task[Any] | None:
    with suppress(RuntimeError):  # A config may be read where no event loop runs.
        return asyncio.current_task()
    return None


def _span_type() -> str | None:
    return span.span_data.type if (span := get_current_span()) else None
