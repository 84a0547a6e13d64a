"""Python functions as tools: their schemas, their arguments and their results."""

import inspect
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from types import NoneType, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin, overload

import pydantic_ai
from pydantic import PydanticUserError, ValidationError
from pydantic_core import to_json

from haymow.messages import Blob, Link, Message, Resource, Text, ToolCall, ToolResult
from haymow.turns import _calling
from haymow.workspaces import (
    POSITIONAL,
    Handler,
    Instance,
    explain_invalid,
    make_handler,
    parameters_of,
    type_hint,
    unwrapped,
)

_CONTENT = Text | Blob | Link | Resource


class BadCallError(Exception):
    """The model's call cannot be run. `kind` is the span's `error.type`."""

    def __init__(self, message: str, kind: str = "") -> None:
        super().__init__(message)
        self.kind = kind


class Injected:
    """Base class of `Turn`. The loop fills tool parameters of this type, and no model sees them."""


def _is_injected(hint: Any) -> bool:
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    kinds = [option for option in options if option is not NoneType]
    return len(kinds) == 1 and Injected in getattr(kinds[0], "__mro__", ())


class _Signature(NamedTuple):
    tool: pydantic_ai.Tool[None]
    takes_instance: bool
    by_position: list[str]
    turns: list[str]


class FunctionTool(Handler):
    """A function that the model may call. It has `name`, `description`, `labels` and `function`."""

    def __repr__(self) -> str:
        return f"<FunctionTool {self.name!r}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @property
    def description(self) -> str:
        return self._signature.tool.description or ""

    def _is_instance(self, _first: inspect.Parameter) -> bool:
        return False

    @cached_property
    def _signature(self) -> _Signature:
        if inspect.isasyncgenfunction(unwrapped(self.function)):
            raise TypeError(f"The tool {self.name!r} yields. Return the whole result instead.")
        parameters = parameters_of(self)
        if takes_instance := any(map(self._is_instance, parameters[:1])):
            del parameters[0]
        if any(p.kind is p.VAR_POSITIONAL for p in parameters):
            raise TypeError(f"The tool {self.name!r} takes *args. Take a list instead.")
        hints = {p.name: type_hint(self, p) for p in parameters}
        turns = [
            p.name
            for p in parameters
            if _is_injected(hints[p.name]) or (p.name, p.annotation) == ("turn", p.empty)
        ]

        # pydantic-ai makes a schema from a whole function, so it is given a stub that has only the
        # parameters that the model fills.
        def visible() -> None: ...

        visible.__name__ = visible.__qualname__ = self.name
        visible.__doc__ = unwrapped(self.function).__doc__
        visible.__annotations__ = {name: hints[name] for name in hints if name not in turns}
        vars(visible)["__signature__"] = inspect.Signature(
            [p for p in parameters if p.name not in turns]
        )
        try:
            described = pydantic_ai.Tool[None](visible, takes_ctx=False)
        except (PydanticUserError, pydantic_ai.UserError) as error:
            raise TypeError(
                f"The parameters of the tool {self.name!r} have no JSON schema. Give them types "
                f"that pydantic knows. The cause: {str(error).splitlines()[0]}"
            ) from error
        by_position = [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY]
        return _Signature(described, takes_instance, by_position, turns)


class WorkspaceTool(FunctionTool):
    """An action or an output. Its first parameter is the instance, unless it has another type."""

    def _is_instance(self, first: inspect.Parameter) -> bool:
        if first.kind not in POSITIONAL:
            return False
        if first.name == "instance":
            return True
        try:
            hint = type_hint(self, first)
        except TypeError:  # The type may be imported only under TYPE_CHECKING.
            return "Instance" in str(first.annotation)
        return hint is Any or (get_origin(hint) or hint) is Instance


def tool_definition(tool: FunctionTool) -> pydantic_ai.ToolDefinition:
    """What the model is told of a tool. Raises TypeError if its parameters have no schema."""
    return tool._signature.tool.tool_def


def bind(tool: FunctionTool, call: ToolCall, turn: Injected, instance: object) -> Callable[[], Any]:
    """Validate a call's arguments, and return a function that runs the tool with them."""
    signature = tool._signature
    validator = signature.tool.function_schema.validator
    try:
        keywords = validator.validate_json(call.arguments.strip() or "{}")
    except ValidationError as error:
        raise BadCallError(
            f"Invalid arguments for {tool.name}: {explain_invalid(error)}. "
            "Fix them and call again.",
            "invalid_arguments",
        ) from None
    keywords |= dict.fromkeys(signature.turns, turn)
    leading = [instance] if signature.takes_instance else []
    leading += [keywords.pop(name) for name in signature.by_position]
    return partial(_calling.call, tool.function, *leading, **keywords)


@overload
def tool(
    function: Callable[..., Any], *, labels: Iterable[str] = (), name: str | None = None
) -> FunctionTool: ...
@overload
def tool(
    *, labels: Iterable[str] = (), name: str | None = None
) -> Callable[[Callable[..., Any]], FunctionTool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    *,
    labels: Iterable[str] = (),
    name: str | None = None,
) -> Any:
    """Make a tool whose results carry `labels`. It works as a decorator too."""
    if function is None:
        return partial(tool, labels=labels, name=name)
    return make_handler(FunctionTool, function, name, labels)


def as_response(value: object, call: ToolCall) -> Message:
    """The message that answers a call, from whatever a tool or middleware gave."""
    if isinstance(value, Message):
        found = value.results
        if found and len(value.content) > 1:
            raise TypeError(f"The response to {call.name!r} must hold one ToolResult and no more.")
        result = found[0] if found else ToolResult.model_validate({"content": value.content})
        message = value
    else:
        result = value if isinstance(value, ToolResult) else ToolResult(content=_content(value))
        message = Message.tool()
    result = result.model_copy(update={"call_id": call.id, "name": call.name})
    return message.model_copy(update={"role": "tool", "content": result, "final": False})


def _content(value: Any) -> Any:
    if value is None:
        return "Done."  # Some providers refuse an empty result.
    if isinstance(value, str | _CONTENT):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        return Blob(data=bytes(value))
    if isinstance(value, list | tuple) and any(isinstance(item, _CONTENT) for item in value):
        return [_content(item) for item in value]
    # The tool has already run, so a value that is not JSON becomes a string, not an error.
    return to_json(value, fallback=str, bytes_mode="base64", inf_nan_mode="strings").decode()
