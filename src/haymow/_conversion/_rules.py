"""What a target demands of a conversation, and the pieces in which it is written."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from haymow._conversion._extra import Extras
from haymow._conversion._report import EncodeReport
from haymow.messages import Message, Part, Role, ToolResult

Repair = Callable[[list[Message], Extras, EncodeReport], list[Message]]
"""Returns the very messages that it was given wherever they need no change."""


@dataclass(frozen=True)
class Rules:
    """What one target demands of calls and results."""

    extras: Extras
    id_pattern: str = r"(?s).+"
    unique_in: Literal["round", "request"] | None = None
    """Where no two calls may share an id."""
    plain_names: bool = True
    any_provider: bool = False
    """The target is a framework, so a call that it did not make has to suit every provider."""
    adjacent: bool = True
    """Results come directly after their calls."""
    ordered: bool = False
    """Results come in the order of their calls."""
    is_interim: Callable[[ToolResult], bool] = lambda _result: False
    """Whether a result leaves its call open for another."""
    itemwise: bool = False
    """Each decoded message comes back exactly when it is encoded on its own."""
    repairs: tuple[Repair, ...] = ()
    """What only this target needs, after the repairs that all share."""


@dataclass(eq=False)
class Entry:
    """A message, or a piece of one. Calls are the assistant's, and each result is on its own."""

    role: Role
    parts: list[Part]
    extra: Mapping[str, Any] = field(default_factory=dict)
    final: bool = False

    @property
    def result(self) -> ToolResult | None:
        return self.parts[0] if self.parts and isinstance(self.parts[0], ToolResult) else None
