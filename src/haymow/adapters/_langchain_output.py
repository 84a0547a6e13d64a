"""A structured output's schemas, which LangChain adds only as it binds the model's tools."""

import copy
from typing import Any

from _haymow_wire.values import thaw
from haymow._extras import needs_extra
from haymow._frameworks import output_tool
from haymow.messages import Tool

with needs_extra("langchain"):
    from langchain.agents.middleware import ModelRequest
    from langchain.agents.structured_output import ToolStrategy

# Where a model's options have the schema, if the provider enforces it.
_OPTIONS = ("response_format", "output_format", "output_config", "response_json_schema")


def output_tools(request: ModelRequest[Any]) -> list[Tool]:
    """Return the schemas as tools. A union has several."""
    specs = enumerate(_specs(request))
    return [output_tool(it.json_schema, it.description, number) for number, it in specs]


class Output:
    """What the filters made of a request's `output_tools`, which are the last of `filtered`."""

    def __init__(self, request: ModelRequest[Any], filtered: list[Tool]) -> None:
        self.unchanged_names: set[str] = set()
        self._changed: list[tuple[dict[str, Any], Tool]] = []
        specs = _specs(request)
        for spec, tool in zip(specs, filtered[len(filtered) - len(specs) :], strict=True):
            if (spec.json_schema, spec.description) == (thaw(tool.input_schema), tool.description):
                self.unchanged_names.add(spec.name)
            else:
                self._changed.append((spec.json_schema, tool))

    def put_in(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        """Return the request with a model that binds the filtered schemas."""
        if not self._changed:
            return request
        model = copy.copy(request.model)
        vars(model)["bind_tools"] = lambda tools, **options: request.model.bind_tools(
            self._swapped(list(tools)), **self._swapped(options)
        )
        return request.override(model=model)

    def to_check(self, options: dict[str, Any]) -> list[Any]:
        """Return what may hold an unfiltered schema, if later middleware replaced the model."""
        return [options[key] for key in _OPTIONS if self._changed and options.get(key)]

    def _swapped(self, value: Any) -> Any:
        for schema, tool in self._changed:
            if isinstance(value, dict) and value == schema:
                return thaw(tool.input_schema)
            if getattr(value, "args_schema", None) == schema:
                fields = {"args_schema": thaw(tool.input_schema), "description": tool.description}
                return value.model_copy(update=fields)
        if isinstance(value, dict):
            return {key: self._swapped(it) for key, it in value.items()}
        return list(map(self._swapped, value)) if isinstance(value, list) else value


def _specs(request: ModelRequest[Any]) -> list[Any]:
    given = request.response_format  # Middleware may have set a bare schema.
    schema: Any = given if isinstance(given, type | dict) else getattr(given, "schema", given)
    return ToolStrategy(schema).schema_specs if schema else []
