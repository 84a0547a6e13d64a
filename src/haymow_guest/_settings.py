"""Settings, which reach a component as environment variables."""

import os
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar, overload

from _haymow_wire.settings import parse_setting
from haymow_guest._context import ErrorCode, Rejected

_T = TypeVar("_T")
_D = TypeVar("_D")

_REQUIRED: Any = object()

# Where settings come from, if not from `os.environ`. None while a policy's module-level code runs,
# when no setting exists yet.
environment: ContextVar[Mapping[str, str] | None] = ContextVar("environment")


@overload
def setting(name: str, *, help: str = "") -> str: ...
@overload
def setting(name: str, *, default: _D, help: str = "") -> str | _D: ...
@overload
def setting(
    name: str, parse: Callable[[str], _T], *, minimum: float | None = None, help: str = ""
) -> _T: ...
@overload
def setting(
    name: str,
    parse: Callable[[str], _T],
    *,
    default: _D,
    minimum: float | None = None,
    help: str = "",
) -> _T | _D: ...
def setting(
    name: str,
    parse: Callable[[str], Any] = str,
    *,
    default: Any = _REQUIRED,
    minimum: float | None = None,
    help: str = "",
) -> Any:
    """Read one setting, and `reject` a bad one with a sentence that names it.

    `parse` is `int`, `float`, `bool` or any function of the text. An empty value counts as unset.
    `help` is a sentence for the component's description, which the build takes from this call.
    """
    if (variables := environment.get(os.environ)) is None:
        raise RuntimeError(f"{name} is read at build time, before it is set. Read it in __init__")
    text = variables.get(name, "")
    if not text:
        if default is _REQUIRED:
            raise Rejected(f"The setting {name} is required. Pass it in env.", ErrorCode.UNKNOWN)
        return default
    try:
        return parse_setting(name, text, parse, minimum)
    except ValueError as error:
        raise Rejected(str(error), ErrorCode.UNKNOWN) from None
