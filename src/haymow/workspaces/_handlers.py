"""The functions that users register: actions, inputs, outputs and tools."""

import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeVar, get_type_hints

# This is the strictest of the providers' rules for a tool's name.
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")

POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


@dataclass(frozen=True, eq=False)
class Handler:
    function: Callable[..., Any]
    name: str
    labels: tuple[str, ...]


H = TypeVar("H", bound=Handler)


def make_handler(
    kind: type[H], function: Callable[..., Any], name: str | None, labels: Iterable[str]
) -> H:
    if not callable(function):
        raise TypeError(f"Expected a function, not {function!r}. Pass options by keyword.")
    given = None if isinstance(labels, str) else list(labels)
    if given is None or not all(isinstance(label, str) for label in given):
        raise TypeError(f'labels must be a list of strings, like ["outside"], not {labels!r}.')
    if isinstance(function, Handler):
        name, given = name or function.name, [*given, *function.labels]
        function = function.function
    if name is None:
        name = getattr(unwrapped(function), "__name__", "")
        name = type(function).__name__ if name == "__call__" else name
    if not _NAME.fullmatch(name):
        raise ValueError(
            f"{name!r} cannot name a tool or an input: a name has 1 to 64 ASCII letters, "
            "digits, underscores or hyphens. Pass another as name=."
        )
    return kind(function, name, tuple(sorted(set(given))))


def parameters_of(handler: Handler) -> list[inspect.Parameter]:
    # Keywords that a partial has bound are hidden, so no model or payload can override them.
    bound = handler.function.keywords if isinstance(handler.function, partial) else {}
    found = inspect.signature(handler.function).parameters.values()
    return [parameter for parameter in found if parameter.name not in bound]


def type_hint(handler: Handler, parameter: inspect.Parameter) -> Any:
    """Resolve one parameter's type. Resolving all at once fails if any type was not imported."""
    if parameter.annotation is parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    names = getattr(unwrapped(handler.function), "__globals__", {})
    try:
        return get_type_hints(holder, names, include_extras=True)["hint"]
    except NameError as error:
        raise TypeError(
            f"The type of {handler.name}'s parameter {parameter.name!r} is unknown: {error}. "
            "Define or import it at the top level of the module."
        ) from None


def unwrapped(function: Any) -> Any:
    """The function as its author wrote it, under any partial, decorator or object."""
    while isinstance(function := inspect.unwrap(function), partial):
        function = function.func
    if inspect.isroutine(function) or inspect.isclass(function):
        return function
    return function.__call__
