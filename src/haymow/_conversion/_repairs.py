"""Repairing what a provider would refuse, apart from how calls pair with results.

These faults often come from the provider's own replies, and would spoil every later request.
"""

from collections.abc import Callable, Sequence

from haymow._conversion._breakpoints import limit_breakpoints
from haymow._conversion._editing import map_parts, with_content
from haymow._conversion._extra import Extras
from haymow._conversion._hosted import drop_unpaired_hosted
from haymow._conversion._media import with_true_type
from haymow._conversion._report import EncodeReport
from haymow._conversion._rules import Rules
from haymow.messages import Message, Part


def repair(messages: Sequence[Message], rules: Rules, report: EncodeReport) -> list[Message]:
    if report.exact:
        return list(messages)
    repaired = _fill_arguments(list(messages), rules)
    for fix in (drop_unpaired_hosted, _correct_media_types, *rules.repairs, limit_breakpoints):
        repaired = fix(repaired, rules.extras, report)
    return repaired


def lift_instructions(
    messages: Sequence[Message], is_instruction: Callable[[Message], bool], report: EncodeReport
) -> tuple[list[Message], list[Message]]:
    """Return the instructions and the other messages, for a provider that takes them apart."""
    system: list[Message] = []
    conversation: list[Message] = []
    for message in messages:
        if not is_instruction(message):
            conversation.append(message)
            continue
        if conversation:
            report.changed("moved a later system message up into system")
        system.append(message)
    return system, conversation


def _correct_media_types(
    messages: list[Message], extras: Extras, report: EncodeReport
) -> list[Message]:
    return map_parts(messages, lambda part: with_true_type(part, extras, report))


def _fill_arguments(messages: list[Message], rules: Rules) -> list[Message]:
    """Write blank arguments as `{}`, since many servers fail to parse a blank."""

    def filled(part: Part, message: Message) -> Part:
        if part.type != "tool_call" or part.arguments.strip():
            return part
        if rules.quirks.is_framework and rules.extras.of(message.extra).present:
            return part  # The framework made this call, and fills in its arguments itself.
        return part.model_copy(update={"arguments": "{}"})

    return [with_content(m, [filled(part, m) for part in m.content]) for m in messages]
