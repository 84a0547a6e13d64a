"""An agent loop over a thread, with middleware around each operation. Needs the `agent` extra."""

from haymow._extras import needs_extra

# Imported first, so that a missing package names this extra rather than `pydantic-ai`.
with needs_extra("agent"):
    import genai_prices  # noqa: F401
    import opentelemetry.trace  # noqa: F401
    import pydantic_ai  # noqa: F401

from haymow.turns._agent import Agent
from haymow.turns._loop import MaxRoundsError, TurnTimeoutError
from haymow.turns._operations import Operation
from haymow.turns._tools import FunctionTool, tool
from haymow.turns._turn import CallNext, Middleware, Turn

__all__ = [
    "Agent",
    "CallNext",
    "FunctionTool",
    "MaxRoundsError",
    "Middleware",
    "Operation",
    "Turn",
    "TurnTimeoutError",
    "tool",
]
