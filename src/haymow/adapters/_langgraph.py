"""Which graph a hook is part of, and when that ends, from LangChain's public callbacks.

An error, an interrupt and a cancellation all skip `after_agent`, but not the graph's callbacks.
Middleware cannot add one to its graph, so `register_configure_hook` adds this one to every run.
"""

import asyncio
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from haymow._extras import needs_extra
from haymow.adapters import Run

with needs_extra("langchain"):
    from langchain.agents.middleware import SummarizationMiddleware
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.tracers.context import register_configure_hook
    from langgraph.config import get_config
    from langgraph.errors import GraphInterrupt

_HOOKS = (".before_agent", ".before_model", ".after_model", ".after_agent")


@dataclass(eq=False)
class Graph:
    """One `invoke` or `stream` of a graph. Parallel tools call their hooks at once."""

    caller: "_Place | None"
    given: frozenset[object]
    """The ids in the outermost graph's input. A checkpointer merges that with earlier messages."""
    run: Run | None = None
    is_asking: bool = False
    has_finished: bool = False
    nodes: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)
    alock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Wrap the part of the model's node in which requests are filtered."""
        self.is_asking = True
        try:
            yield
        finally:
            self.is_asking = False

    def is_sub_agent(self, scope: str, id: str) -> bool:
        """Whether it has its thread from an agent that runs it. A plain graph's node has not."""
        caller = self.caller
        while caller:
            run = caller.graph.run
            if run and (run.thread.scope, run.thread.id) == (scope, id):
                return True
            if run is None and caller.node.endswith(_HOOKS):  # It is listed before the middleware.
                return True
            caller = caller.graph.caller
        return False


@dataclass(frozen=True)
class _Place:
    graph: Graph
    node: str
    is_node: bool = False


class _Watcher(BaseCallbackHandler):
    """Keeps the graph and the node of each runnable that is under way."""

    run_inline = raise_error = True
    ignore_llm = ignore_retriever = ignore_custom_event = True

    def __init__(self) -> None:
        self.places: dict[UUID | None, _Place] = {}
        self._graphs: dict[UUID | None, Graph] = {}
        self._tasks: dict[UUID | None, object] = {}
        self._inputs: dict[UUID | None, object] = {}

    def on_chain_start(self, *given: Any, run_id: UUID, **details: Any) -> None:
        parent, metadata = details.get("parent_run_id"), details.get("metadata") or {}
        if (task := metadata.get("langgraph_checkpoint_ns")) is None:
            self._inputs[run_id] = given[-1]
            return
        around = self.places.get(parent)
        node = metadata.get("langgraph_node")
        if node and details.get("name") == node and self._tasks.get(parent) != task:
            if (graph := self._graphs.get(parent)) is None:
                ids = around.graph.given if around else _ids_in(self._inputs.get(parent))
                graph = self._graphs.setdefault(parent, Graph(around, ids))
            _check_node(graph, node)
            self.places[run_id] = _Place(graph, node, is_node=True)
            graph.nodes += 1
        elif around:
            self.places[run_id] = _Place(around.graph, around.node)
        self._tasks[run_id] = task

    def on_chat_model_start(self, *_: Any, **details: Any) -> None:
        place = self.places.get(details.get("parent_run_id"))
        if place and place.node == "model" and place.graph.run and not place.graph.is_asking:
            raise ValueError(
                "Middleware that is listed before HaymowMiddleware has called a model of its own, "
                "around the thread's component. Nothing was sent. List it after HaymowMiddleware."
            )

    def on_chain_end(self, *outcome: Any, run_id: UUID, **_: Any) -> None:
        self._inputs.pop(run_id, None)
        self._tasks.pop(run_id, None)
        graph = self._graphs.pop(run_id, None)
        if (place := self.places.pop(run_id, None)) and place.is_node:
            place.graph.nodes -= 1
            # The reader of a stream may resume at an interrupt, before the graph's own end.
            if any(isinstance(it, GraphInterrupt) for it in outcome) and not place.graph.nodes:
                graph = place.graph
        if graph and graph.run:
            graph.run.end(after=0)  # This may be the event loop, which must not wait for a store.

    on_tool_start = on_chain_start
    on_chain_error = on_tool_end = on_tool_error = on_chain_end


_watcher = _Watcher()
register_configure_hook(ContextVar("haymow_watcher", default=_watcher), inheritable=True)


def current_graph() -> Graph:
    """Return the graph that the calling hook is part of."""
    parent = getattr(get_config().get("callbacks"), "parent_run_id", None)
    if (place := _watcher.places.get(parent)) is None:
        raise RuntimeError(
            "HaymowMiddleware cannot see this graph's callbacks. Import haymow.adapters.langchain "
            "before the run starts, and call the middleware's hooks only through an agent."
        )
    return place.graph


def _ids_in(given: object) -> frozenset[object]:
    messages = given.get("messages") if isinstance(given, Mapping) else None
    return frozenset(
        it.get("id") if isinstance(it, Mapping) else getattr(it, "id", None)
        for it in (messages if isinstance(messages, list) else [messages])
    )


def _check_node(graph: Graph, node: str) -> None:
    """Refuse other middleware that would get around the thread."""
    if graph.has_finished and node.endswith(".after_agent"):
        raise ValueError(
            f"{node} would run after the answer was stored, so the thread would miss any change "
            "that it makes. List HaymowMiddleware before it."
        )
    for summariser in _with_subclasses(SummarizationMiddleware) if graph.run else ():
        if node == f"{summariser.__name__}.before_model":
            raise ValueError(
                f"{summariser.__name__} would send the raw messages to its own model, around the "
                "thread's component, and the agent's model would never see its summary. Remove "
                "it, and bound the history with a component."
            )


def _with_subclasses(kind: type[Any]) -> Iterator[type[Any]]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _with_subclasses(subclass)
