"""Threads as the memory of LangChain's agents, with a LangGraph checkpointer or without."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Annotated, Any, NamedTuple, NotRequired
from uuid import uuid4

from haymow._extras import needs_extra
from haymow._frameworks.langchain import decode, encode
from haymow._offload import offload
from haymow._runs import DEFAULT_WAIT, AnyThread, Run, deleted
from haymow.adapters._arguments import check_wait
from haymow.errors import ThreadNotFoundError
from haymow.messages import Message
from haymow.threads import AsyncThreads, Thread, Threads, preview, sync_of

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
        index_for,
        mark_stored,
        new_messages,
        start,
    )
    from haymow.adapters._langgraph_run import GraphRun, graph_run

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

    async def aopen(self, threads: Threads | AsyncThreads, *, create: bool) -> AnyThread:
        """As the kind of thread that `threads` makes."""
        if isinstance(threads, Threads):
            return await offload(self.open, create=create)
        try:
            return await threads.open(self.id, scope=self.scope, create=create)
        except ThreadNotFoundError:
            raise deleted(self.scope, self.id) from None


class HaymowMiddleware(AgentMiddleware[_State, Any, Any]):
    """Keeps a run's messages in the thread of its `thread_id`, and sends the model the view.

    List it first, so that other middleware works on the view. `scope` is the threads' scope, or a
    function that finds it in the run's `Runtime`. A run waits up to `wait` seconds for another on
    the same thread, and then raises `BusyError`.

        agent = create_agent(model, tools, middleware=[HaymowMiddleware(threads)])
        agent.invoke({"messages": "Hello"}, {"configurable": {"thread_id": "support-42"}})
    """

    state_schema = _State

    def __init__(
        self,
        threads: Threads | AsyncThreads,
        *,
        scope: str | Callable[[Runtime[Any]], str] = "",
        wait: float = DEFAULT_WAIT,
    ) -> None:
        if not isinstance(threads, Threads | AsyncThreads):
            raise TypeError(
                f"HaymowMiddleware takes a Threads, not {type(threads).__name__}. "
                "Each run names its own thread, as the thread_id in its config."
            )
        check_wait(wait)
        self._threads, self._scope, self._wait = threads, scope, wait

    def before_agent(self, state: _State, runtime: Runtime[Any]) -> _Update | None:
        return self._start(self._join(runtime, create=True), state)

    async def abefore_agent(self, state: _State, runtime: Runtime[Any]) -> _Update | None:
        return await offload(self._start, await self._ajoin(runtime, create=True), state)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        run = self._join(request.runtime, create=_is_unstarted(request.state))
        place, update = self._store_request(run, request)
        view = run.view() if run else _preview(place, request)
        viewed = request.override(messages=encode(view))
        with _calling_out(run, place):
            return ExtendedModelResponse(handler(viewed), update)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ExtendedModelResponse[Any]:
        run = await self._ajoin(request.runtime, create=_is_unstarted(request.state))
        place, update = await offload(self._store_request, run, request)
        view = await (run.aview() if run else offload(_preview, place, request))
        viewed = request.override(messages=await offload(encode, view))
        with _calling_out(run, place):
            return ExtendedModelResponse(await handler(viewed), update)

    # Calls are stored after other middleware or a person could edit them, and before they run.
    def after_model(self, state: _State, runtime: Runtime[Any]) -> _Update | None:
        if not has_open_calls(state["messages"]):
            return None
        run = self._join(runtime, create=_is_unstarted(state))
        return self._catch_up(run, state, state["messages"]) if run else None

    async def aafter_model(self, state: _State, runtime: Runtime[Any]) -> _Update | None:
        if not has_open_calls(state["messages"]):
            return None
        run = await self._ajoin(runtime, create=_is_unstarted(state))
        return await offload(self._catch_up, run, state, state["messages"]) if run else None

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolOutcome]
    ) -> _ToolOutcome:
        runtime = get_runtime()
        with graph_run(self).in_tool():
            run = self._join(runtime, create=_is_unstarted(request.state))
            with _calling_out(run, self._place(runtime)):
                return handler(request)

    async def awrap_tool_call(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[_ToolOutcome]],
    ) -> _ToolOutcome:
        runtime = get_runtime()
        with graph_run(self).in_tool():
            run = await self._ajoin(runtime, create=_is_unstarted(request.state))
            # The scope's function may block.
            with _calling_out(run, await offload(self._place, runtime)):
                return await handler(request)

    # The answer is stored only now, when guardrails have had their say.
    def after_agent(self, state: _State, runtime: Runtime[Any]) -> _Update | None:
        run = self._join(runtime, create=_is_unstarted(state))
        return self._finish(run, state, runtime) if run else None

    async def aafter_agent(self, state: _State, runtime: Runtime[Any]) -> _Update | None:
        run = await self._ajoin(runtime, create=_is_unstarted(state))
        return await offload(self._finish, run, state, runtime) if run else None

    def _join(self, runtime: Runtime[Any], *, create: bool) -> Run | None:
        """The run, with its thread's lock, or None for a sub-agent's.

        Any hook may be the first, since a run that is resumed starts where it paused.
        """
        graph = graph_run(self)
        with graph.beginning:
            if graph.is_new and (place := self._place_unless_sub_agent(graph, runtime)):
                run = Run(place.open(create=create), self._wait)
                graph.begin(None if run.is_nested() else run)
            if graph.run:
                graph.run.begin()
        return graph.run

    async def _ajoin(self, runtime: Runtime[Any], *, create: bool) -> Run | None:
        graph = graph_run(self)
        async with graph.abeginning:
            if graph.is_new and (
                place := await offload(self._place_unless_sub_agent, graph, runtime)
            ):
                run = Run(await place.aopen(self._threads, create=create), self._wait)
                graph.begin(None if await run.ais_nested() else run)
            if graph.run:
                await graph.run.abegin()
        return graph.run

    def _place_unless_sub_agent(self, graph: GraphRun, runtime: Runtime[Any]) -> _Place | None:
        place = self._place(runtime)
        if _langgraph.is_sub_agent(*place):
            graph.begin(None)
            return None
        return place

    def _start(self, run: Run | None, state: _State) -> _Update | None:
        _langgraph.check_neighbours(self.name)
        return start(run, state) if run else None

    def _store_request(
        self, run: Run | None, request: ModelRequest[Any]
    ) -> tuple[_Place, Command[Any] | None]:
        check_unedited(request)
        update = run and self._catch_up(run, request.state, request.messages, asking=True)
        return self._place(request.runtime), Command(update=update) if update else None

    def _finish(self, run: Run, state: _State, runtime: Runtime[Any]) -> _Update:
        update = self._catch_up(run, state, state["messages"])
        if state["messages"] and "|" in self._place(runtime).namespace:
            mark_stored(run, state["messages"][-1])
        run.end()  # The reader of a stream may start the next run before this graph has ended.
        return {**update, "haymow_run": None}

    def _catch_up(
        self, run: Run, state: Any, messages: Sequence[AnyMessage], *, asking: bool = False
    ) -> _Update:
        """Store what is new, and return the state's update."""
        if _is_unstarted(state):
            state = {**state, **(self._start(run, state) or {})}
        progress: Progress = state["haymow_run"]
        if progress["created"] != run.created:  # It was deleted while the run was paused.
            raise deleted(run.thread.scope, run.thread.id)
        for message in messages:
            if message.id is None:  # As LangChain's answer to an invalid call is.
                message.id = str(uuid4())
        with index_for(run, messages, state["haymow_stored"], progress) as index:
            check_unsummarised(messages, index, state["haymow_stored"], progress, asking=asking)
            new = new_messages(messages, index, state["haymow_stored"], progress)
        run.store(new)
        last = messages[-1].id if messages else None
        return {"haymow_stored": last, "haymow_run": {**progress, "input": []}}

    def _place(self, runtime: Runtime[Any]) -> _Place:
        info = runtime.execution_info
        if info is None or info.thread_id is None:
            raise ValueError(
                "HaymowMiddleware needs to know which thread this run is for. Pass a config such "
                'as {"configurable": {"thread_id": "support-42"}}.'
            )
        scope = self._scope if isinstance(self._scope, str) else self._scope(runtime)
        return _Place(sync_of(self._threads), scope, str(info.thread_id), info.checkpoint_ns)


def _is_unstarted(state: Any) -> bool:
    """A jump skipped the beginning, or the checkpoint of a paused run lacks it."""
    return not state.get("haymow_run")


def _preview(place: _Place, request: ModelRequest[Any]) -> list[Message]:
    return preview(place.open(), decode(request.messages))


@contextmanager
def _calling_out(run: Run | None, place: _Place) -> Iterator[None]:
    with _langgraph.in_task(*place), run.calling_out() if run else nullcontext():
        yield
