"""Reading a provider's counts, which servers that copy an API often fill with nonsense."""

from typing import Any

from haymow._conversion import member
from haymow.messages import Usage


def count(data: object, *path: str) -> int:
    """Return the count at this path of fields, or 0 if it is missing or is no count."""
    for name in path:
        data = member(data, name)
    if isinstance(data, float) and data.is_integer():
        data = int(data)
    return data if type(data) is int and 0 <= data < 2**53 else 0


def listed(data: object, name: str) -> list[Any]:
    """Return the list in this field, or an empty one if it holds anything else."""
    value = member(data, name)
    return list(value) if isinstance(value, list | tuple) else []


def usage_of(prompt: int, cached: int, output: int, model: object) -> Usage | None:
    """No prompt is empty, so a count of 0 means that the server did not count."""
    if not prompt:
        return None
    name = model if isinstance(model, str) and model else None
    return Usage(prompt, min(cached, prompt), output, name)
