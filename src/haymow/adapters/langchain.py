"""Threads as the memory of LangChain's agents, with a LangGraph checkpointer or without.

`decode`, `encode` and `usage` translate LangChain's messages, for a node that calls a model itself.
"""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NotRequired

from haymow._extras import needs_extra
from haymow._frameworks.langchain import decode, decode_tools, encode, usage
from haymow.adapters import Run, offload
from haymow.errors import ThreadNotFoundError
from haymow.host import Call
from haymow.threads import AsyncThreads, Threads, check_wait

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
    from langchain_core.messages import ToolMessage
    from langgraph.runtime import Runtime, get_runtime
    from langgraph.types import Command

    from haymow.adapters._langchain_model import AsyncAttempt, Attempt, instructions_of
    from haymow.adapters._langchain_output import output_tools
    from haymow.adapters._langchain_state import (
        Progress,
        catch_up,
        deleted,
        is_reshaped,
        mark_stored,
        start,
    )
    from haymow.adapters._langgraph import Graph, current_graph

__all__ = ["HaymowMiddleware", "decode", "encode", "usage"]

_Update = dict[str, Any] | None
_ToolOutcome = ToolMessage | Command[Any]


class _State(AgentState[Any]):
    # The last message that was stored. It lives in the graph's state because the thread's messages
    # may be summarised or erased, after which the thread cannot tell which of them it had.
    haymow_stored: NotRequired[Annotated[str | None, PrivateStateAttr]]
    haymow_run: NotRequired[Annotated[Progress | None, PrivateStateAttr]]


class HaymowMiddleware(AgentMiddleware[_State, Any, Any]):
    """Keeps a run's messages in the thread of its `thread_id`, and makes a `Call` of each request.

    List it before guardrails, and after middleware that adds to the prompt. `scope` is the threads'
    scope, or a function that finds it in the run's `Runtime`. A run waits up to `wait` seconds for
    another on the same thread, and then raises `BusyError`.

        agent = create_agent(model, tools, middleware=[HaymowMiddleware(threads)])
        agent.invoke({"messages": "Hello"}, {"configurable": {"thread_id": "support-42"}})
    """

    state_schema = _State

    def __init__(
        self,
        threads: Threads | AsyncThreads,
        *,
        scope: str | Callable[[Runtime[Any]], str] = "",
        wait: float = 30.0,
    ) -> None:
        if not isinstance(threads, Threads | AsyncThreads):
            raise TypeError(
                f"HaymowMiddleware takes a Threads, not {type(threads).__name__}. "
                "Each run names its own thread, as the thread_id in its config."
            )
        check_wait(wait)
        self._threads = threads if isinstance(threads, Threads) else threads.sync
        self._scope, self._wait = scope, wait

    def before_agent(self, state: _State, runtime: Runtime[Any]) -> _Update:
        run = self._join(runtime, None)
        return None if run.is_nested else start(run, state)

    async def abefore_agent(self, state: _State, runtime: Runtime[Any]) -> _Update:
        run = await self._ajoin(runtime, None)
        return None if run.is_nested else await offload(start, run, state)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        run = self._join(request.runtime, request.state)
        with current_graph().asking():
            call, update = _begin_call(run, request)
            while True:
                attempt = Attempt(run, call, request)
                try:
                    with attempt.watching():
                        response = handler(attempt.request)
                except Exception as error:
                    call = run.retry(call, error)
                else:
                    attempt.finish(response)
                    return ExtendedModelResponse(response, update)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ExtendedModelResponse[Any]:
        run = await self._ajoin(request.runtime, request.state)
        with current_graph().asking():
            call, update = await offload(_begin_call, run, request)
            while True:
                attempt = await offload(AsyncAttempt, run, call, request)
                try:
                    with attempt.watching():
                        response = await handler(attempt.request)
                except Exception as error:
                    call = await offload(run.retry, call, error)
                else:
                    attempt.finish(response)
                    return ExtendedModelResponse(response, update)

    # Calls are stored after any middleware or person could edit them, and before they run.
    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolOutcome]
    ) -> _ToolOutcome:
        run = self._join(get_runtime(), request.state)
        _store_calls(current_graph(), run, request.state)
        with run.calling_out():
            return handler(request)

    async def awrap_tool_call(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[_ToolOutcome]],
    ) -> _ToolOutcome:
        run = await self._ajoin(get_runtime(), request.state)
        await offload(_store_calls, current_graph(), run, request.state)
        with run.calling_out():
            return await handler(request)

    # The answer is stored only now, when guardrails have had their say.
    def after_agent(self, state: _State, runtime: Runtime[Any]) -> _Update:
        return _finish(current_graph(), self._join(runtime, state), state, runtime)

    async def aafter_agent(self, state: _State, runtime: Runtime[Any]) -> _Update:
        run = await self._ajoin(runtime, state)
        return await offload(_finish, current_graph(), run, state, runtime)

    def _join(self, runtime: Runtime[Any], state: Any) -> Run:
        """Return the run, with its lock. Any hook may be the first, since a run can be resumed."""
        graph = current_graph()
        with graph.lock:
            graph.run = graph.run or self._new_run(graph, runtime, state)
            graph.run.begin()
        return graph.run

    async def _ajoin(self, runtime: Runtime[Any], state: Any) -> Run:
        graph = current_graph()
        async with graph.alock:
            graph.run = graph.run or await offload(self._new_run, graph, runtime, state)
            await graph.run.abegin()
        return graph.run

    def _new_run(self, graph: Graph, runtime: Runtime[Any], state: Any) -> Run:
        info = runtime.execution_info
        if info is None or info.thread_id is None:
            raise ValueError(
                "HaymowMiddleware needs to know which thread this run is for. Pass a config such "
                'as {"configurable": {"thread_id": "support-42"}}.'
            )
        id = str(info.thread_id)
        scope = self._scope if isinstance(self._scope, str) else self._scope(runtime)
        try:  # A run that was paused must not bring back a thread that was deleted meanwhile.
            thread = self._threads.open(id, scope=scope, create=not (state or {}).get("haymow_run"))
        except ThreadNotFoundError:
            raise deleted(id) from None
        return Run(thread, wait=self._wait, nested=graph.is_sub_agent(scope, id))


def _begin_call(run: Run, request: ModelRequest[Any]) -> tuple[Call, Command[Any] | None]:
    state = request.state["messages"]
    is_apart = run.is_nested or is_reshaped(request.messages, state)
    update: Command[Any] | None = None
    if not run.is_nested:
        messages = state if is_apart else request.messages
        update = Command(update=catch_up(run, request.state, messages, asking=True))
    call = run.call(
        instructions=instructions_of(request),
        tools=decode_tools(request.tools) + output_tools(request),
        messages=decode(request.messages) if is_apart else None,
    )
    return call, update


def _store_calls(graph: Graph, run: Run, state: Any) -> None:
    if not run.is_nested:
        with graph.lock:
            catch_up(run, state, state["messages"])


def _finish(graph: Graph, run: Run, state: _State, runtime: Runtime[Any]) -> _Update:
    update = None
    if not run.is_nested:
        update = {**catch_up(run, state, state["messages"]), "haymow_run": None}
        graph.has_finished = True
        if (
            state["messages"]
            and runtime.execution_info
            and "|" in runtime.execution_info.checkpoint_ns
        ):
            mark_stored(run, state["messages"][-1])
    run.end()  # The reader of a stream may start the next run before this graph has ended.
    return update
