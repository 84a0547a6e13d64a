"""Threads as the memory of LangChain's agents, with a LangGraph checkpointer or without."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from typing import Annotated, Any, NamedTuple, NotRequired
from uuid import uuid4

from haymow._extras import needs_extra
from haymow._frameworks.langchain import decode, encode
from haymow._offload import offload
from haymow._runs import Run, deleted, stored
from haymow.errors import ThreadNotFoundError
from haymow.threads import Thread, Threads, preview

with needs_extra("langchain"):
    from langchain.agents.middleware import (
        AgentMiddleware,
        AgentState,
        ExtendedModelResponse,
        ModelRequest,
        ModelResponse,
        ToolCallRequest,
    )
    from langchain.agents.middleware.types import PrivateStateAttr
    from langchain_core.messages import AnyMessage, ToolMessage
    from langgraph.runtime import Runtime, get_runtime
    from langgraph.types import Command

    from haymow.adapters import _langgraph
    from haymow.adapters._langchain_state import (
        Progress,
        check_unedited,
        check_unsummarised,
        has_open_calls,
        new_messages,
        start,
    )

__all__ = ["HaymowMiddleware"]

_Update = dict[str, Any]
_ToolOutcome = ToolMessage | Command[Any]


class _State(AgentState[Any]):
    # The last message that was stored. It lives in the graph's state because the thread's messages
    # may be summarised or erased, after which the thread cannot tell which of them it had.
    haymow_stored: NotRequired[Annotated[str | None, PrivateStateAttr]]
    haymow_run: NotRequired[Annotated[Progress | None, PrivateStateAttr]]


class _Place(NamedTuple):
    threads: Threads
    scope: str
    id: str
    namespace: str

    def open(self, *, create: bool = False) -> Thread:
        try:
            return self.threads.open(self.id, scope=self.scope, create=create)
        except ThreadNotFoundError:
            raise deleted(self.scope, self.id) from None


class HaymowMiddleware(AgentMiddleware[_State, Any, Any]):
    """Keeps a run's messages in the thread of its `thread_id`, and sends the model the view.

    List it first, so that other middleware works on the view. `scope` is the threads' scope, or a
    function that finds it in the run's `Runtime`.

        agent = create_agent(model, tools, middleware=[HaymowMiddleware(threads)])
        agent.invoke({"messages": "Hello"}, {"configurable": {"thread_id": "support-42"}})
    """

    state_schema = _State

    def __init__(
        self, threads: Threads, *, scope: str | Callable[[Runtime[Any]], str] = ""
    ) -> None:
        if not isinstance(threads, Threads):
            raise TypeError(
                f"HaymowMiddleware takes a Threads, not {type(threads).__name__}. "
                "Each run names its own thread, as the thread_id in its config."
            )
        self._threads = threads
        self._scope = scope

    def before_agent(self, state: _State, runtime: Runtime[Any]) -> _Update | None:
        return self._begin_run(state, runtime)

    async def abefore_agent(self, state: _State, runtime: Runtime[Any]) -> _Update | None:
        return await offload(self._begin_run, state, runtime)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        viewed, update, calling = self._prepare(request)
        with calling:
            return ExtendedModelResponse(handler(viewed), update)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ExtendedModelResponse[Any]:
        viewed, update, calling = await offload(self._prepare, request)
        with calling:
            return ExtendedModelResponse(await handler(viewed), update)

    def after_model(self, state: _State, runtime: Runtime[Any]) -> _Update | None:
        return self._store_calls(state, runtime)

    async def aafter_model(self, state: _State, runtime: Runtime[Any]) -> _Update | None:
        return await offload(self._store_calls, state, runtime)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolOutcome]
    ) -> _ToolOutcome:
        with self._calling_tool():
            return handler(request)

    async def awrap_tool_call(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[_ToolOutcome]],
    ) -> _ToolOutcome:
        with await offload(self._calling_tool):  # The scope's function may block.
            return await handler(request)

    def after_agent(self, state: _State, runtime: Runtime[Any]) -> _Update | None:
        return self._end_run(state, runtime)

    async def aafter_agent(self, state: _State, runtime: Runtime[Any]) -> _Update | None:
        return await offload(self._end_run, state, runtime)

    def _begin_run(self, state: _State, runtime: Runtime[Any]) -> _Update | None:
        """The only place where a thread is created."""
        place = self._place(runtime)
        is_sub_agent = _langgraph.is_sub_agent(*place)
        run = None if is_sub_agent else Run.begin(place.open(create=True))
        _langgraph.check_neighbours(self.name)
        return start(run, state) if run else None

    def _end_run(self, state: _State, runtime: Runtime[Any]) -> _Update | None:
        # The answer is stored only now, when guardrails have had their say.
        run, update = self._catch_up(state, runtime, state["messages"])
        return {**update, "haymow_run": None} if run else None

    def _store_calls(self, state: _State, runtime: Runtime[Any]) -> _Update | None:
        # After other middleware or a person has had the chance to edit them, and before they run.
        if not has_open_calls(state["messages"]):
            return None
        return self._catch_up(state, runtime, state["messages"])[1] or None

    def _prepare(
        self, request: ModelRequest[Any]
    ) -> tuple[ModelRequest[Any], Command[Any] | None, AbstractContextManager[None]]:
        check_unedited(request)
        place, state = self._place(request.runtime), request.state
        run, update = self._catch_up(state, request.runtime, request.messages, asking=True)
        view = run.view() if run else preview(place.open(), decode(request.messages))
        command: Command[Any] | None = Command(update=update) if update else None
        return request.override(messages=encode(view)), command, _langgraph.in_task(*place)

    def _calling_tool(self) -> AbstractContextManager[None]:
        return _langgraph.in_task(*self._place(get_runtime()))

    def _catch_up(
        self,
        state: Any,
        runtime: Runtime[Any],
        messages: Sequence[AnyMessage],
        *,
        asking: bool = False,
    ) -> tuple[Run | None, _Update]:
        """Store what is new. Return the run, or None for a sub-agent's, and the state's update."""
        place = self._place(runtime)
        if _langgraph.is_sub_agent(*place):
            return None, {}
        if not state.get("haymow_run"):
            # A jump skipped the beginning, or the checkpoint of a paused run lacks it.
            state = {**state, **(self._begin_run(state, runtime) or {})}
        progress: Progress = state["haymow_run"]
        run = Run(place.open(), progress["created"])
        for message in messages:
            if message.id is None:  # As LangChain's answer to an invalid call is.
                message.id = str(uuid4())
        with stored(run.thread) as index:
            check_unsummarised(messages, index, state["haymow_stored"], progress, asking=asking)
            new = new_messages(messages, index, state["haymow_stored"], progress)
        run.store(new)
        last = messages[-1].id if messages else None
        return run, {"haymow_stored": last, "haymow_run": {**progress, "input": []}}

    def _place(self, runtime: Runtime[Any]) -> _Place:
        info = runtime.execution_info
        if info is None or info.thread_id is None:
            raise ValueError(
                "HaymowMiddleware needs to know which thread this run is for. Pass a config such "
                'as {"configurable": {"thread_id": "support-42"}}.'
            )
        scope = self._scope if isinstance(self._scope, str) else self._scope(runtime)
        return _Place(self._threads, scope, str(info.thread_id), info.checkpoint_ns)
