"""Which call of the Agents SDK's `Runner` is under way, and when it ends. No public API says."""

from collections.abc import Callable
from typing import Any

from haymow._extras import needs_extra

with needs_extra("openai-agents"):
    from agents.run_internal.agent_tool_configuration import _current_run


class RunnerCall(dict[int, Any]):
    """Takes the place of a dict that the SDK keeps for each run, and empties however that ends."""

    def __init__(self, entries: dict[int, Any]) -> None:
        super().__init__(entries)
        self.by_session: dict[int, Any] = {}
        self.on_end: list[Callable[[], None]] = []

    def clear(self) -> None:
        super().clear()
        self.by_session.clear()
        while self.on_end:
            self.on_end.pop()()


def current_call() -> RunnerCall | None:
    """The innermost `Runner.run` or `run_streamed` that the caller is within."""
    run = _current_run.get()
    if run is None or run.closed:
        return None
    if not isinstance(run.resolutions, RunnerCall):
        run.resolutions = RunnerCall(run.resolutions)
    return run.resolutions
