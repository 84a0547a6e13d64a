"""Threads as the memory of LangChain's agents, with a LangGraph checkpointer or without."""

import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, Any, NotRequired

from haymow._extras import needs_extra
from haymow._frameworks.langchain import decode, encode, stored_id
from haymow._offload import offload
from haymow.threads import Mark, Thread, Threads, read_since

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
    from langchain.agents.middleware.types import PrivateStateAttr
    from langchain_core.messages import AIMessage, AnyMessage, ToolMessage
    from langgraph.runtime import Runtime

__all__ = ["HaymowMiddleware"]

_THREADS_REMEMBERED = 256


class _State(AgentState[Any]):
    # The last message that was stored. It lives in the graph's state because a summary replaces the
    # messages' ids, after which the thread cannot tell which of them it has.
    haymow_stored: NotRequired[Annotated[str | None, PrivateStateAttr]]


class _StoredIds:
    """The LangChain ids in the threads that were last used, each read only as far as it grew."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: OrderedDict[tuple[str, str], tuple[Mark, set[str | None]]] = OrderedDict()

    def among(self, thread: Thread, wanted: set[str | None]) -> set[str | None]:
        key = thread.scope, thread.id
        with self._lock:  # Taken out while in use, so the store is read without the lock.
            mark, ids = self._known.pop(key, None) or (None, set())
        tail = read_since(thread, mark)
        if tail.start == 0:
            ids.clear()
        ids.update(map(stored_id, tail.messages))
        found = ids & wanted
        with self._lock:
            self._known[key] = tail.mark, ids
            if len(self._known) > _THREADS_REMEMBERED:
                self._known.popitem(last=False)
        return found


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
        self._ids = _StoredIds()

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return handler(self._viewed(request))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return await handler(await offload(self._viewed, request))

    # A response is stored here, once other middleware or a person has had the chance to edit it.
    def after_model(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        return self._catch_up(state, runtime)

    async def aafter_model(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        return await offload(self._catch_up, state, runtime)

    # A run can end on a tool's result.
    def after_agent(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        return self._catch_up(state, runtime)

    async def aafter_agent(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        return await offload(self._catch_up, state, runtime)

    def _viewed(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        _check_unedited(request)
        thread = self._open(request.runtime)
        self._store(thread, request.messages, request.state.get("haymow_stored"))
        return request.override(messages=encode(thread.messages()))

    def _catch_up(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        messages, last_stored = state["messages"], state.get("haymow_stored")
        if not messages or messages[-1].id == last_stored:
            return None
        self._store(self._open(runtime), messages, last_stored)
        return {"haymow_stored": messages[-1].id}

    def _open(self, runtime: Runtime[Any]) -> Thread:
        thread_id = runtime.execution_info.thread_id if runtime.execution_info else None
        if thread_id is None:
            raise ValueError(
                "HaymowMiddleware needs to know which thread this run is for. Pass a config such "
                'as {"configurable": {"thread_id": "support-42"}}.'
            )
        scope = self._scope if isinstance(self._scope, str) else self._scope(runtime)
        return self._threads.open(str(thread_id), scope=scope, create=True)

    def _store(self, thread: Thread, messages: Sequence[AnyMessage], last_stored: object) -> None:
        """Store any new input, and what follows the last message that the thread has or had."""
        known = {*self._ids.among(thread, {message.id for message in messages}), last_stored}
        known.discard(None)
        start = len(messages)
        while start and messages[start - 1].id not in known:
            start -= 1
        # A caller may put a message that it sends every time, such as a reminder, after a new one.
        if all(map(_is_input, messages[start:])):
            while (
                start and _is_input(messages[start - 1]) and messages[start - 1].id != last_stored
            ):
                start -= 1
        if new := [message for message in messages[start:] if message.id not in known]:
            thread.extend(decode(new))


def _is_input(message: AnyMessage) -> bool:
    return not isinstance(message, AIMessage | ToolMessage)


def _check_unedited(request: ModelRequest[Any]) -> None:
    """The view replaces the request's messages, which would undo an edit without a word."""
    state = request.state["messages"]
    if request.messages == state:
        return
    # LangChain itself adds an answer to each call that it could not parse.
    ids = {message.id for message in state}
    if state != [m for m in request.messages if m.id in ids or not isinstance(m, ToolMessage)]:
        raise ValueError(
            "Another middleware changed the request's messages, and the thread's view would "
            "replace them. List HaymowMiddleware first, so that the others change the view."
        )
