"""The parts of a message, with the names and fields of the host's."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from _haymow_wire import Fields
from _haymow_wire.jsontext import dumps
from _haymow_wire.values import UnparsedObject, argument_text
from haymow_guest._values import EMPTY, Json, as_bool, as_bytes, as_object, as_text

_T = TypeVar("_T")


class _Record:
    """Base of the parts. It checks fields on construction, so a mistake raises where it is made."""

    __slots__ = ()
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __post_init__(self) -> None:
        for name, check in _CHECKS[type(self)].items():
            value = getattr(self, name)
            try:
                checked = check(value)
            except TypeError as error:
                raise TypeError(f"{type(self).__name__}.{name}: {error}") from None
            if checked is not value:
                object.__setattr__(self, name, checked)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        kept = {name: getattr(self, name) for name in _CHECKS[type(self)] if name not in changes}
        return type(self)(**kept, **changes)

    def __repr__(self) -> str:
        stated = ((field, getattr(self, field.name)) for field in fields(self))
        shown = (f"{field.name}={value!r}" for field, value in stated if value != field.default)
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Text(_Record):
    """Text for the model or the user."""

    type: ClassVar[str] = "text"
    text: str
    extra: Json = EMPTY


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Reasoning(_Record):
    """The model's thinking. A provider's signature for it is in `extra`."""

    type: ClassVar[str] = "reasoning"
    text: str
    extra: Json = EMPTY


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Blob(_Record):
    """An image, a sound or a file."""

    type: ClassVar[str] = "blob"
    data: bytes
    mime_type: str = "application/octet-stream"
    extra: Json = EMPTY


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Link(_Record):
    """Content that is named by its address."""

    type: ClassVar[str] = "link"
    uri: str
    name: str = ""
    description: str = ""
    mime_type: str = ""
    extra: Json = EMPTY


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Resource(_Record):
    """A document with its address. It holds `text` or `data`."""

    type: ClassVar[str] = "resource"
    uri: str = ""
    name: str = ""
    title: str = ""
    mime_type: str = ""
    text: str | None = None
    data: bytes | None = None
    extra: Json = EMPTY

    def __post_init__(self) -> None:
        _Record.__post_init__(self)
        if self.text is not None and self.data is not None:
            raise ValueError("a Resource holds text or data, not both")


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Opaque(_Record):
    """A provider's item that has no meaning here, held in `extra`."""

    type: ClassVar[str] = "opaque"
    extra: Json = EMPTY


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Tool(_Record):
    """A tool's definition. The schemas are JSON Schema."""

    name: str
    title: str = ""
    description: str = ""
    input_schema: Json = EMPTY
    output_schema: Json = EMPTY
    annotations: Json = EMPTY
    extra: Json = EMPTY


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Tools(_Record):
    """The tools that the model may call."""

    type: ClassVar[str] = "tools"
    tools: tuple[Tool, ...]
    extra: Json = EMPTY

    if TYPE_CHECKING:

        def __init__(self, *, tools: Iterable[Tool], extra: Json = ...) -> None: ...


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class ToolCall(_Record):
    """The model's call of a tool. `arguments` is the JSON text as the model wrote it."""

    type: ClassVar[str] = "tool_call"
    name: str
    id: str = ""
    arguments: str = "{}"
    extra: Json = EMPTY

    if TYPE_CHECKING:

        def __init__(
            self, *, name: str, id: str = "", arguments: str | Json = "{}", extra: Json = ...
        ) -> None: ...

    @property
    def args(self) -> dict[str, Any]:
        """The parsed arguments. Raises `ValueError` unless they are a JSON object or blank."""
        try:
            parsed = json.loads(self.arguments.strip() or "{}")
        except (ValueError, RecursionError):
            parsed = None
        if not isinstance(parsed, dict):
            raise ValueError(f"The arguments of the call to {self.name!r} are not a JSON object.")
        return parsed


ResultPart = Text | Blob | Link | Resource | Opaque


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class ToolResult(_Record):
    """What a tool gave back."""

    type: ClassVar[str] = "tool_result"
    content: tuple[ResultPart, ...] = ()
    call_id: str = ""
    name: str = ""
    is_error: bool = False
    structured: Json | None = None
    extra: Json = EMPTY

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            content: str | ResultPart | Iterable[str | ResultPart] = (),
            call_id: str = "",
            name: str = "",
            is_error: bool = False,
            structured: Json | None = None,
            extra: Json = ...,
        ) -> None: ...

    @property
    def text(self) -> str:
        """The `Text` parts, joined."""
        return join_text(self.content)


# Parsing a large result's `structured` takes seconds in the guest, and most policies never read it.
# So the slot may hold an `UnparsedObject`, which this property parses on first use.
_STRUCTURED = vars(ToolResult)["structured"]


def _parsed_structured(result: ToolResult) -> Any:
    value = _STRUCTURED.__get__(result)
    return value.parsed if isinstance(value, UnparsedObject) else value


ToolResult.structured = property(_parsed_structured, _STRUCTURED.__set__)  # type: ignore[misc, assignment]

Part = Text | Reasoning | Blob | Link | Resource | Opaque | Tools | ToolCall | ToolResult


def unchecked_text(text: str) -> Text:
    """Make a `Text` without validation, from a string that the interface has already validated."""
    part = object.__new__(Text)
    object.__setattr__(part, "text", text)
    object.__setattr__(part, "extra", EMPTY)
    return part


def structured_json(result: ToolResult) -> str:
    """A result's structured content as compact JSON, or "" if it has none."""
    value = _STRUCTURED.__get__(result)
    if isinstance(value, UnparsedObject):
        return value.text()
    return dumps(value) if value else ""


def join_text(parts: Iterable[Part]) -> str:
    return "".join([part.text for part in parts if isinstance(part, Text)])


def as_parts(content: Any, allowed: Any = Part) -> tuple[Any, ...]:
    """Return `content` as a tuple of parts. Strings become `Text`, and a lone part is wrapped."""
    if isinstance(content, str | _Record):
        content = (content,)
    parts = tuple([Text(text=item) if isinstance(item, str) else item for item in content])
    for part in parts:
        if not isinstance(part, allowed):
            raise TypeError(f"a {type(part).__name__} cannot stand here")
    return parts


def _as_arguments(value: object) -> str:
    if isinstance(value, str):
        return as_text(value)
    return argument_text(as_object(value))


def _optional(check: Callable[[object], _T]) -> Callable[[object], _T | None]:
    return lambda value: None if value is None else check(value)


_CHECK_OF: dict[object, Callable[[Any], object]] = {
    str: as_text,
    bytes: as_bytes,
    bool: as_bool,
    Json: as_object,
    str | None: _optional(as_text),
    bytes | None: _optional(as_bytes),
    Json | None: _optional(as_object),
    tuple[Tool, ...]: lambda tools: as_parts(tools, Tool),
    tuple[ResultPart, ...]: lambda content: as_parts(content, ResultPart),
}
PART_TYPES: dict[str, type[Part]] = {
    kind.type: kind
    for kind in (Text, Reasoning, Blob, Link, Resource, Opaque, Tools, ToolCall, ToolResult)
}
_CHECKS: dict[type, dict[str, Callable[[Any], object]]] = {
    kind: {field.name: _CHECK_OF[field.type] for field in fields(kind)}
    for kind in (*PART_TYPES.values(), Tool)
}
_CHECKS[ToolCall]["arguments"] = _as_arguments


def to_fields(part: Part | Tool) -> Fields:
    values: Fields = {} if isinstance(part, Tool) else {"type": part.type}
    for field in fields(part):
        value = getattr(part, field.name)
        if value != field.default:
            values[field.name] = list(map(to_fields, value)) if isinstance(value, tuple) else value
    return values


def from_fields(given: Fields) -> Part:
    if len(given) == 2 and given["type"] == "text" and "text" in given:
        return unchecked_text(as_text(given["text"]))
    values = dict(given)
    kind = PART_TYPES[values.pop("type")]
    if "content" in values:
        values["content"] = map(from_fields, values["content"])
    elif "tools" in values:
        values["tools"] = [Tool(**tool) for tool in values["tools"]]
    if not isinstance(values.get("structured"), UnparsedObject):
        return kind(**values)
    unparsed = values.pop("structured")
    result = kind(**values)
    _STRUCTURED.__set__(result, unparsed)
    return result
