"""Settings, which reach a component as environment variables."""

import math
import os
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar, overload

from haymow_guest._context import ErrorCode, Rejected

_T = TypeVar("_T")
_D = TypeVar("_D")

_REQUIRED: Any = object()
_TRUTHS = dict.fromkeys(("1", "true", "yes", "on"), True)
_TRUTHS |= dict.fromkeys(("0", "false", "no", "off"), False)
_WANTED: dict[object, str] = {int: "a whole number", float: "a number", bool: "true or false"}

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
        value = _TRUTHS[text.strip().lower()] if parse is bool else parse(text)
    except Exception as error:  # `re.compile` and its like raise classes of their own.
        problem = f"must be {_WANTED[parse]}" if parse in _WANTED else f"is invalid ({error})"
    else:
        if isinstance(value, float) and math.isnan(value):
            problem = "must be a number"
        elif minimum is not None and value < minimum:
            problem = f"must be at least {minimum}"
        else:
            return value
    raise Rejected(f"The setting {name}={text!r} {problem}.", ErrorCode.UNKNOWN)
