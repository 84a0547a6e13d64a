"""One `invoke` or `stream` of an agent's graph, from its first hook to its end.

`after_agent` is skipped by an error, an interrupt and a cancellation. The graph's callbacks are
not, so the run is one of them.
"""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from haymow._extras import needs_extra
from haymow._runs import Run

with needs_extra("langchain"):
    from langchain_core.callbacks import AsyncCallbackHandler, BaseCallbackHandler
    from langchain_core.callbacks.manager import AsyncParentRunManager
    from langgraph.config import get_config
    from langgraph.errors import GraphInterrupt

_joining = threading.Lock()


class GraphRun(BaseCallbackHandler):
    """What the hooks of one middleware share in one run. Parallel tools call them at once."""

    run_inline = True
    ignore_llm = ignore_chat_model = ignore_retriever = ignore_agent = ignore_custom_event = True

    def __init__(self, owner: object, graph_id: UUID) -> None:
        self._owner = owner
        self.is_new = True
        self.run: Run | None = None
        self.beginning = threading.Lock()
        self.abeginning = asyncio.Lock()
        self._graph_id = graph_id
        self._tools: set[object] = set()

    def begin(self, run: Run | None) -> None:
        """None is for a sub-agent, which takes no lock and stores nothing."""
        self.run, self.is_new = run, False

    def is_for(self, owner: object, graph_id: UUID) -> bool:
        return self._owner is owner and self._graph_id == graph_id

    @contextmanager
    def in_tool(self) -> Iterator[None]:
        self._tools.add(key := object())
        try:
            yield
        finally:
            self._tools.remove(key)

    def on_chain_error(
        self, error: BaseException, *, parent_run_id: UUID | None = None, **_: Any
    ) -> None:
        # The reader of a stream may resume at the interrupt, before the graph's own end.
        is_pausing = isinstance(error, GraphInterrupt) and parent_run_id == self._graph_id
        if is_pausing and self.run and not self._tools:
            self.run.end_from_callback()


class _End(BaseCallbackHandler):
    def __init__(self, graph: GraphRun) -> None:
        self._graph = graph

    def on_chain_end(self, *_: Any, **__: Any) -> None:
        if self._graph.run:
            self._graph.run.end()

    on_chain_error = on_chain_end


class _AsyncEnd(AsyncCallbackHandler):
    run_inline = True

    def __init__(self, graph: GraphRun) -> None:
        self._graph = graph

    async def on_chain_end(self, *_: Any, **__: Any) -> None:
        if self._graph.run:
            await self._graph.run.aend()

    on_chain_error = on_chain_end


def graph_run(owner: object) -> GraphRun:
    """The run that the calling hook is part of."""
    manager = graph_manager()
    with _joining:
        for handler in manager.handlers:
            if isinstance(handler, GraphRun) and handler.is_for(owner, manager.run_id):
                return handler
        graph = GraphRun(owner, manager.run_id)
        end = _AsyncEnd(graph) if isinstance(manager, AsyncParentRunManager) else _End(graph)
        # New lists, since the caller's config may share these.
        manager.handlers = [*manager.handlers, graph, end]
        manager.inheritable_handlers = [*manager.inheritable_handlers, graph]
        return graph


def graph_manager() -> Any:
    """The running graph's callback manager. No public API gives it to a node."""
    return get_config()["configurable"]["__pregel_call"].keywords["schedule_task"].__self__.manager
