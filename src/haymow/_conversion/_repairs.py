"""Repairing what a provider would refuse, apart from how calls pair with results.

These faults often come from the provider's own format, a turn at a time, and would spoil every
later request. So they are repaired whatever their source. Only a transcript that is encoded just as
it was decoded is left alone, which keeps `encode(decode(x)) == x`.
"""

from collections.abc import Sequence

from haymow._conversion._breakpoints import limit_breakpoints
from haymow._conversion._editing import entry_of, map_parts, same, with_content
from haymow._conversion._extra import Extras, checksum
from haymow._conversion._hosted import drop_unpaired_hosted
from haymow._conversion._media import with_true_type
from haymow._conversion._report import EncodeReport
from haymow._conversion._rules import Rules
from haymow.messages import Message, Part


def repair(messages: Sequence[Message], rules: Rules, report: EncodeReport) -> list[Message]:
    repaired, extras = list(messages), rules.extras
    if _is_as_decoded(repaired, extras):
        return repaired
    repaired = _fill_arguments(repaired, rules)
    for step in (drop_unpaired_hosted, _correct_media_types, *rules.repairs, limit_breakpoints):
        repaired = step(repaired, extras, report)
    return repaired


def mark_faulty(messages: list[Message], rules: Rules) -> list[Message]:
    """Mark a freshly decoded transcript that `repair` would change."""

    def is_faulty(transcript: list[Message]) -> bool:
        return not same(transcript, repair(transcript, rules, EncodeReport(rules.extras.format)))

    if rules.itemwise:
        messages = [
            rules.extras.with_hints(m, alone=True) if is_faulty([m]) else m for m in messages
        ]
    if not is_faulty(messages):
        return messages
    return [rules.extras.with_hints(messages[0], transcript=_fingerprint(messages)), *messages[1:]]


def _is_as_decoded(messages: list[Message], extras: Extras) -> bool:
    hints = entry_of(messages[0], extras) if messages else {}
    if len(messages) == 1 and hints.get("$alone") is True:
        return True
    return "$transcript" in hints and hints["$transcript"] == _fingerprint(messages)


def _fingerprint(messages: list[Message]) -> int:
    return checksum("\0".join(f"{m.role} {len(m.content)} {m.text}" for m in messages))


def _correct_media_types(
    messages: list[Message], extras: Extras, report: EncodeReport
) -> list[Message]:
    return map_parts(messages, lambda part: with_true_type(part, extras, report))


def _fill_arguments(messages: list[Message], rules: Rules) -> list[Message]:
    """Many servers parse a call's arguments, and fail on a blank. `{}` says the same."""

    def filled(part: Part, message: Message) -> Part:
        if part.type != "tool_call" or part.arguments.strip():
            return part
        if rules.any_provider and rules.extras.of(message.extra).present:
            return part  # A framework sees to its own.
        return part.model_copy(update={"arguments": "{}"})

    return [with_content(m, [filled(part, m) for part in m.content]) for m in messages]
