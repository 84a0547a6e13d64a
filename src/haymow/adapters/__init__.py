"""A thread as the memory of an agent framework. Each module needs the extra of its name.

- `haymow.adapters.openai_agents`
- `haymow.adapters.langchain`
- `haymow.adapters.pydantic_ai`
- `haymow.adapters.autogen`

Each translates its framework's messages, and leaves the rest to a `Run`. So can yours.
"""

from haymow._offload import offload
from haymow._runs import Run

__all__ = ["Run", "offload"]
