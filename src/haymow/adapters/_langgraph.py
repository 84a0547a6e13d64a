"""What a LangChain agent's middleware can learn of the graph around it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from haymow._extras import needs_extra
from haymow._runs import calling_out, is_called_from

with needs_extra("langchain"):
    from langchain.agents.middleware import SummarizationMiddleware
    from langgraph.config import get_config

_HOOKS = (".before_agent", ".before_model", ".after_model", ".after_agent")

# The namespaces of the tasks that are calling out, for a tool that hands its config to a worker.
_tasks: dict[object, tuple[str, str, str]] = {}


@contextmanager
def in_task(threads: object, scope: str, id: str, namespace: str) -> Iterator[None]:
    """Wrap a call of a tool or of the model, either of which may run a sub-agent."""
    key = object()
    _tasks[key] = scope, id, namespace
    try:
        with calling_out((threads, scope, id)):
            yield
    finally:
        del _tasks[key]


def is_sub_agent(threads: object, scope: str, id: str, namespace: str) -> bool:
    """Whether a run has its thread from another that is under way, as it does by default.

    An agent that is a node of a larger graph inherits its `thread_id` too, and is no sub-agent.
    """
    if is_called_from((threads, scope, id)):
        return True
    *outer, _ = namespace.split("|")
    if any(task.partition(":")[0].endswith(_HOOKS) for task in outer):
        return True
    tasks = list(_tasks.values()) if outer else []
    return any(task[:2] == (scope, id) and namespace.startswith(f"{task[2]}|") for task in tasks)


def check_neighbours(name: str) -> None:
    """Check the agent's other middleware, before any that is listed after ours has run."""
    nodes = node_names()
    for summariser in _with_subclasses(SummarizationMiddleware):
        if f"{summariser.__name__}.before_model" in nodes:
            raise ValueError(
                f"{summariser.__name__} would send the raw messages to its own model, around the "
                "thread's component, and the agent's model would never see its summary. Remove "
                "it, and bound the history with a component."
            )
    ends = [node for node in nodes if node.endswith(".after_agent")]
    if ends and ends[0] != f"{name}.after_agent":
        warnings.warn(
            f"{ends[0]} runs after the answer is stored, so the thread will miss any change that "
            "it makes. List HaymowMiddleware first.",
            stacklevel=2,
        )


def node_names() -> list[str]:
    """The running graph's nodes, in the order of its middleware. No public API gives them."""
    read = get_config()["configurable"].get("__pregel_read")
    channels = (key for arg in getattr(read, "args", ()) if isinstance(arg, dict) for key in arg)
    return [key.removeprefix("branch:to:") for key in channels if key.startswith("branch:to:")]


def _with_subclasses(kind: type[Any]) -> Iterator[type[Any]]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _with_subclasses(subclass)
