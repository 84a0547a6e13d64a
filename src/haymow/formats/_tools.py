"""Tool definitions, which the providers spell alike but for a few keys."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from _haymow_wire.quirks import QUIRKS
from _haymow_wire.values import thaw
from haymow._conversion import (
    EncodeReport,
    Extras,
    Json,
    Kept,
    expect,
    inside,
    kind_of,
    member,
    need,
    overlay,
    plain,
    plain_name,
    prune,
    take,
    take_text,
)
from haymow.errors import MessageError
from haymow.messages import Tool

# OpenAI and Anthropic refuse these at the top of a schema, and take them anywhere below.
_COMBINATORS = ("allOf", "anyOf", "oneOf")


@dataclass(frozen=True, kw_only=True)
class ToolSpelling:
    """How one format writes the definition of a function."""

    extras: Extras
    is_function: Callable[[Json], bool]
    """Any other definition, such as a hosted tool's, is kept whole in `extra`."""
    schema_key: str
    holder: str | None = None
    """The object that holds the name, description and schema, if the definition itself does not."""
    usual: Json = field(default_factory=dict)
    """The other fields that a function from another source is given."""
    valid_name: Callable[[str], str] = plain_name

    def decode(self, data: Iterable[Any] | None) -> list[Tool]:
        tools = []
        for index, definition in enumerate(definitions_in(data)):
            with inside(f"tools[{index}]"):
                tools.append(self.read(expect(definition, dict, "a tool")))
        return tools

    def encode(self, tools: Iterable[Tool], report: EncodeReport) -> list[Json]:
        return [written for tool in checked(tools, self) if (written := self.write(tool, report))]

    def read(self, definition: Json) -> Tool:
        try:
            if self.is_function(definition):
                return self._read_function(definition)
            name = str(_name_of(definition))
            return Tool(name=name, extra=self.extras.keep(definition, whole=True))
        except ValidationError as error:
            raise MessageError(f"it is not JSON ({error.errors()[0]['msg']}).") from None

    def write(self, tool: Tool, report: EncodeReport) -> Json | None:
        kept = self.extras.of(tool.extra)
        if kept.has_hint("whole"):
            return kept.fields()
        for source in QUIRKS.keys() & tool.extra.keys():
            if Kept(tool.extra[source]).has_hint("whole"):
                report.left_out(f"{source}'s own tool {tool.name}")
                return None
        report.foreign_extra(tool.extra)
        as_given = kept.has_hint("as_given")
        body: Json = {"name": tool.name if as_given else self.valid_name(tool.name)}
        if body["name"] != tool.name:
            report.changed(f"renamed the tool {tool.name!r} to {body['name']!r}")
        if tool.description:
            body["description"] = tool.description
        sources = (QUIRKS.keys() & tool.extra.keys()) - {self.extras.format}
        is_openapi = any(Kept(tool.extra[source]).has_hint("parameters") for source in sources)
        schema = thaw(tool.input_schema) if as_given else _object_schema(tool, is_openapi, report)
        if schema:
            body[self.schema_key] = schema
        written = overlay({self.holder: body} if self.holder else body, kept.fields())
        return written if as_given else overlay(written, self.usual)

    def _read_function(self, definition: Json) -> Tool:
        fields = plain(definition)
        body = need(fields, self.holder, dict) if self.holder else fields
        tool = Tool(
            name=take(body, "name", str),
            description=take_text(body, "description"),
            input_schema=take(body, self.schema_key, dict) if body.get(self.schema_key) else {},
        )
        if self.write(tool, EncodeReport(self.extras.format)) == definition:
            return tool
        if self.holder:
            prune(fields, self.holder)
        return tool.model_copy(update={"extra": self.extras.keep(fields, as_given=True)})


def definitions_in(data: Iterable[Any] | None) -> list[Any]:
    """Return a request's `tools` as JSON. None, or an SDK's value for "not given", has none."""
    if isinstance(data, Mapping):
        raise MessageError('Expected a list of tools, not an object. Pass a request\'s "tools".')
    try:
        tools = plain({"tools": data}).get("tools")
    except RecursionError:
        raise MessageError("The tools are nested too deeply.") from None
    return [] if tools is None else expect(tools, list, "The tools")


def checked(tools: Iterable[Tool], spelling: ToolSpelling) -> list[Tool]:
    """Return the tools, unless one is no `Tool`, or two would be renamed to the same name."""
    if isinstance(tools, Tool):
        raise MessageError("Expected a list of tools, not one Tool. Put it in a list.")
    found = list(tools)
    names: dict[str, str] = {}
    for index, tool in enumerate(found):
        if not isinstance(tool, Tool):
            raise MessageError(
                f"tools[{index}] must be a haymow.Tool, not {kind_of(tool)}. "
                "Read a provider's definitions with decode_tools() first."
            )
        if spelling.extras.of(tool.extra).present:
            continue
        name = spelling.valid_name(tool.name)
        if names.setdefault(name, tool.name) != tool.name:
            raise MessageError(
                f"The tools {names[name]!r} and {tool.name!r} would both be sent as {name!r}. "
                "Rename one of them."
            )
    return found


def _name_of(definition: Json) -> object:
    """Return the name of a tool that is no function, or else its kind."""
    kind = definition.get("type") or next(iter(definition), "")
    return definition.get("name") or member(definition.get(str(kind)), "name") or kind


def _object_schema(tool: Tool, is_openapi: bool, report: EncodeReport) -> Json:
    """Return the tool's schema as a plain object's, the only kind that every provider takes."""
    schema: Json = thaw(tool.input_schema)
    if is_openapi:
        schema = _from_openapi(schema)
    schema["type"] = "object"
    if not isinstance(schema.get("properties"), dict):
        schema["properties"] = {}
    for key in _COMBINATORS:
        if key not in schema:
            continue
        report.changed(f"merged the {key} of the tool {tool.name!r} into its properties")
        branches = schema.pop(key)
        for branch in branches if isinstance(branches, list) else ():
            _merge(schema["properties"], _resolved(branch, schema))
    return schema


def _from_openapi(schema: Any) -> Any:
    """Translate the dialect of Gemini's `parameters`, with its upper-case types, to JSON Schema."""
    if isinstance(schema, list):
        return list(map(_from_openapi, schema))
    if not isinstance(schema, dict):
        return schema
    translated: Json = {}
    for spelled, value in schema.items():
        key = to_camel(spelled) if "_" in spelled else spelled
        if value is None or key in ("nullable", "propertyOrdering"):
            continue
        if key == "type" and isinstance(value, str):
            value = [value.lower(), "null"] if schema.get("nullable") else value.lower()
        elif key in ("properties", "defs") and isinstance(value, dict):
            value = {name: _from_openapi(item) for name, item in value.items()}
        elif key in ("items", "anyOf", "additionalProperties"):
            value = _from_openapi(value)
        elif key == "ref":
            value = str(value).replace("#/defs/", "#/$defs/")
        elif key.startswith(("min", "max")) and isinstance(value, str) and value.isdecimal():
            value = int(value)  # Protocol Buffers write a 64-bit number as a string.
        translated[f"${key}" if key in ("ref", "defs") else key] = value
    return translated


def _resolved(branch: object, schema: Json) -> object:
    """Follow a reference into the schema's own definitions, as pydantic writes a union."""
    reference = member(branch, "$ref")
    if not isinstance(reference, str):
        return branch
    found: object = schema
    for step in reference.split("/")[1:]:
        found = found.get(step) if isinstance(found, dict) else None
    return found


def _merge(properties: Json, branch: object) -> None:
    """Add a branch's properties. One that several branches define may fit any of them."""
    added = member(branch, "properties")
    for name, schema in added.items() if isinstance(added, dict) else ():
        if properties.setdefault(name, schema) != schema:
            properties[name] = {"anyOf": [properties[name], schema]}
