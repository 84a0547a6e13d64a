"""Finds fields that pydantic would silently drop, and words its errors for users."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from haymow.errors import HaymowError

_PROBLEMS_SHOWN = 5


class WorkspaceError(HaymowError, ValueError):
    """Arguments, a payload or a new memory do not fit their model. Nothing was stored."""


def explain_invalid(error: Exception) -> str:
    """Describe an error on one line, without the values, which may be private or very long."""
    if not isinstance(error, ValidationError):
        return str(error).rstrip(".")
    problems = []
    for problem in error.errors(include_url=False, include_input=False):
        path = ".".join(map(str, problem["loc"]))
        problems.append(f"{path}: {problem['msg']}" if path else problem["msg"])
    if (more := len(problems) - _PROBLEMS_SHOWN) > 0:
        problems[_PROBLEMS_SHOWN:] = [f"and {more} more"]
    return "; ".join(problems).rstrip(".")


def walk(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield a value and all that is inside it, each with its path as a prefix, like `tasks.0.`."""
    yield path, value
    items: Any = ()
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        items = (item for item in value if not (item[0] in fields and fields[item[0]].exclude))
    elif dataclasses.is_dataclass(value):
        items = ((field.name, getattr(value, field.name)) for field in dataclasses.fields(value))
    elif isinstance(value, Mapping):
        items = value.items()
    elif isinstance(value, list | tuple):
        items = enumerate(value)
    for key, item in items:
        if not isinstance(item, str | int):
            yield from walk(item, f"{path}{key}.")


def refuse_unknown_fields(validate: Callable[..., BaseModel]) -> None:
    """Raise ValueError for a field that `validate` drops, unless its model states `extra`."""
    for path, value in walk(validate(extra="allow")):
        if isinstance(value, BaseModel) and not value.model_config.get("extra"):
            for name in value.model_extra or ():
                raise ValueError(f"{path}{name}: {type(value).__name__} has no such field")
