"""A hosted tool's credentials, which are for the provider: no model, filter or store gets them."""

from collections.abc import Mapping
from typing import Any

from haymow.messages import Tool

# The keys under which providers take them. A server's address often has a key in it too.
_KEYS = frozenset(
    {"authorization", "authorizationtoken", "headers", "apikey", "authconfig", "serverurl", "url"}
)
_SCHEMAS = frozenset({"parameters", "inputschema", "parametersjsonschema", "inputexamples"})


class Credentials:
    """Those of one call. Each is swapped for its number on the way in, and back on the way out."""

    def __init__(self) -> None:
        self._held: list[Any] = []

    def taken_from(self, tool: Tool) -> Tool:
        count = len(self._held)
        extra = self._take(tool.extra) if tool.extra else None
        return tool if len(self._held) == count else tool.model_copy(update={"extra": extra})

    def returned_to(self, tool: Tool) -> Tool:
        if not (self._held and tool.extra):
            return tool
        return tool.model_copy(update={"extra": self._return(tool.extra)})

    def _take(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._take(item) for item in value]
        if not isinstance(value, Mapping):
            return value
        taken = dict(value)
        for key, item in value.items():
            if (name := key.replace("_", "").lower()) in _KEYS:
                taken[key] = {"$held": len(self._held)}
                self._held.append(item)
            elif name not in _SCHEMAS:
                taken[key] = self._take(item)
        return taken

    def _return(self, value: Any) -> Any:
        match value:
            case {"$held": int(number)} if 0 <= number < len(self._held):
                return self._held[number]
            case {**members}:
                return {key: self._return(item) for key, item in members.items()}
            case [*items]:
                return [self._return(item) for item in items]
        return value
