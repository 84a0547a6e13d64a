"""What only Anthropic refuses: a misplaced `system` entry, and a declined attempt's blocks."""

from haymow._conversion import EncodeReport, Extras, same, with_content
from haymow.messages import Message, Opaque, Part, Role

_DECLINED = ("reasoning", "tool_call", "tool_use", "connector_text")


def is_inline(message: Message, extras: Extras) -> bool:
    return message.role is Role.SYSTEM and extras.of(message.extra).has_hint("separate")


def place_inline_system(
    messages: list[Message], extras: Extras, report: EncodeReport
) -> list[Message]:
    """An entry among the messages must come just before a reply. Move it to the next such place."""
    placed: list[Message] = []
    held: list[Message] = []
    last: Message | None = None
    last_place = None
    for message in messages:
        if is_inline(message, extras):
            held.append(message)
            continue
        if message.role is Role.ASSISTANT and _may_precede(last, extras):
            placed += held
            held, last_place = [], len(placed)
        placed.append(message)
        if message.role is not Role.SYSTEM:
            last = message
    at = len(placed) if last_place is None or _may_precede(last, extras) else last_place
    placed[at:at] = held
    if not same(messages, placed):
        report.changed("moved a system message to the end of a user's turn")
    return placed


def drop_declined_blocks(
    messages: list[Message], extras: Extras, report: EncodeReport
) -> list[Message]:
    """Before a `fallback` block is the work of a model that declined. Its text may go back."""

    def kind(part: Part) -> str | None:
        if not isinstance(part, Opaque):
            return part.type
        return extras.of(part.extra).choice("type", ("fallback", "tool_use", "connector_text"))

    def without_declined(message: Message) -> Message:
        kinds = list(map(kind, message.content)) if message.role is Role.ASSISTANT else []
        if "fallback" not in kinds:
            return message
        last = max(at for at, found in enumerate(kinds) if found == "fallback")
        parts = [
            p for at, p in enumerate(message.content) if at > last or kinds[at] not in _DECLINED
        ]
        if len(parts) < len(kinds):
            report.left_out("the thinking and calls of a model that declined before a fallback")
        return with_content(message, parts)

    return list(map(without_declined, messages))


def _may_precede(message: Message | None, extras: Extras) -> bool:
    if message is None or message.role is not Role.ASSISTANT:
        return message is not None
    last = message.content[-1] if message.content else None
    return isinstance(last, Opaque) and "tool_use_id" in extras.of(last.extra).fields()
