"""The parts that a message's content is made of."""

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from _haymow_wire.values import EMPTY, argument_text, clean_text
from haymow.errors import MessageError
from haymow.messages._model import Model
from haymow.messages._values import Binary, JsonObject, String


class Text(Model):
    """Text for the model or the user."""

    type: Literal["text"] = "text"
    text: String
    extra: JsonObject = EMPTY


class Reasoning(Model):
    """The model's thinking. A provider's signature for it is in `extra`."""

    type: Literal["reasoning"] = "reasoning"
    text: String
    extra: JsonObject = EMPTY


class Blob(Model):
    """An image, a sound or a file. In JSON, `data` is base64."""

    type: Literal["blob"] = "blob"
    data: Binary
    mime_type: String = "application/octet-stream"
    extra: JsonObject = EMPTY


class Link(Model):
    """Content that is named by its address."""

    type: Literal["link"] = "link"
    uri: String
    name: String = ""
    description: String = ""
    mime_type: String = ""
    extra: JsonObject = EMPTY


class Resource(Model):
    """A document with its address, as MCP embeds one. It holds `text` or `data`."""

    type: Literal["resource"] = "resource"
    uri: String = ""
    name: String = ""
    title: String = ""
    mime_type: String = ""
    text: String | None = None
    data: Binary | None = None
    extra: JsonObject = EMPTY

    @model_validator(mode="after")
    def _holds_one_body(self) -> Self:
        if self.text is not None and self.data is not None:
            raise ValueError("a resource holds text or data, not both")
        return self


class Opaque(Model):
    """A provider's item that has no meaning here, held in `extra`.

    With no `extra`, it is the interface's `none` case.
    """

    type: Literal["opaque"] = "opaque"
    extra: JsonObject = EMPTY


class Tool(Model):
    """A tool's definition. The schemas are JSON Schema, and `annotations` has MCP's keys."""

    name: String
    title: String = ""
    description: String = ""
    input_schema: JsonObject = EMPTY
    output_schema: JsonObject = EMPTY
    annotations: JsonObject = EMPTY
    extra: JsonObject = EMPTY


class Tools(Model):
    """The tools that the model may call."""

    type: Literal["tools"] = "tools"
    tools: tuple[Tool, ...]
    extra: JsonObject = EMPTY

    if TYPE_CHECKING:

        def __init__(self, *, tools: Iterable[Tool], extra: Mapping[str, Any] = ...) -> None: ...


def _argument_text(value: Any) -> Any:
    if isinstance(value, Mapping):
        return argument_text(value)
    return clean_text(value)


class ToolCall(Model):
    """The model's call of a tool. `arguments` is the JSON text as the model wrote it."""

    type: Literal["tool_call"] = "tool_call"
    name: String
    id: String = ""
    arguments: Annotated[str, BeforeValidator(_argument_text)] = "{}"
    extra: JsonObject = EMPTY

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            name: str,
            id: str = "",
            arguments: str | Mapping[str, Any] = "{}",
            extra: Mapping[str, Any] = ...,
        ) -> None: ...

    @property
    def args(self) -> dict[str, Any]:
        """The parsed arguments. Raises `MessageError` unless they are a JSON object or blank."""
        try:
            parsed = json.loads(self.arguments.strip() or "{}")
        except (ValueError, RecursionError) as error:
            cause = f"are not valid JSON ({error})"
        else:
            if isinstance(parsed, dict):
                return parsed
            cause = "are not a JSON object"
        raise MessageError(f"The arguments of the call to {self.name!r} {cause}.")


def as_parts(content: Any) -> Any:
    """Normalise content to a list of parts. Strings become `Text`, and a lone part is wrapped."""
    if isinstance(content, str):
        return ({"type": "text", "text": content},)
    if isinstance(content, Model | Mapping):
        return (content,)
    if isinstance(content, set | frozenset):
        raise ValueError("a set has no order: pass a list")
    if isinstance(content, Iterable) and not isinstance(content, bytes | bytearray):
        return [{"type": "text", "text": p} if isinstance(p, str) else p for p in content]
    raise ValueError(f"expected a string or a list of parts, not {type(content).__name__}")


def join_text(parts: Iterable[Model]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Text))


ResultPart = Text | Blob | Link | Resource | Opaque


class ToolResult(Model):
    """What a tool gave back."""

    type: Literal["tool_result"] = "tool_result"
    content: Annotated[
        tuple[Annotated[ResultPart, Field(discriminator="type")], ...], BeforeValidator(as_parts)
    ] = ()
    call_id: String = ""
    name: String = ""
    is_error: bool = False
    structured: JsonObject | None = None
    extra: JsonObject = EMPTY

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            content: str | ResultPart | Iterable[str | ResultPart] = (),
            call_id: str = "",
            name: str = "",
            is_error: bool = False,
            structured: Mapping[str, Any] | None = None,
            extra: Mapping[str, Any] = ...,
        ) -> None: ...

    @property
    def text(self) -> str:
        """The `Text` parts, joined."""
        return join_text(self.content)


Part = Text | Reasoning | Blob | Link | Resource | Opaque | Tools | ToolCall | ToolResult
