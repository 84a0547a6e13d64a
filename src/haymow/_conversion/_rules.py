"""What a target demands of a conversation, and the entries into which messages are split."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from _haymow_wire.quirks import Quirks, quirks_of
from haymow._conversion._extra import Extras
from haymow._conversion._report import EncodeReport
from haymow.messages import Message, Part, Role, ToolCall, ToolResult

Repair = Callable[[list[Message], Extras, EncodeReport], list[Message]]
"""A function that returns the conversation with one kind of fault repaired."""


@dataclass(frozen=True)
class Rules:
    """What one target demands: its row of quirks, and the repairs that no other target needs."""

    extras: Extras
    repairs: tuple[Repair, ...] = ()

    @property
    def quirks(self) -> Quirks:
        return quirks_of(self.extras.format)

    def is_interim(self, result: ToolResult) -> bool:
        """Whether a result leaves its call open for another."""
        status = self.quirks.interim_status
        return bool(status and self.extras.of(result.extra).choice("status", [status]))

    def is_signed(self, call: ToolCall, message_extra: Mapping[str, Any]) -> bool:
        """Whether a gateway tied a signature to this call's id, which a new id would lose."""
        quirks, fields = self.quirks, self.extras.of(message_extra).fields()
        if quirks.signed_id_infix and quirks.signed_id_infix in call.id:
            return True
        lists = (fields[key] for key in quirks.thinking_fields if isinstance(fields.get(key), list))
        named = (block.get("id") for blocks in lists for block in blocks if isinstance(block, dict))
        return bool(call.id) and call.id in named

    def is_async(self, call: ToolCall) -> bool:
        """Whether the conversation may go on without this call's result."""
        key = self.quirks.async_field
        return key is not None and self.extras.of(call.extra).fields().get(key) is True


@dataclass(eq=False)
class Entry:
    """A message or a piece of one: calls get the assistant's role, and each result an entry."""

    role: Role
    parts: list[Part]
    extra: Mapping[str, Any] = field(default_factory=dict)
    final: bool = False

    @property
    def result(self) -> ToolResult | None:
        return self.parts[0] if self.parts and isinstance(self.parts[0], ToolResult) else None
