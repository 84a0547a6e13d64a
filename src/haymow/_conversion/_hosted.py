"""Pairing the calls and results of tools that a provider runs itself, which are `Opaque` parts.

A provider refuses a call without its result, or a result without its call. Only the provider can
write the missing half, so the half that remains is left out.
"""

from _haymow_wire.quirks import QUIRKS, Quirks
from haymow._conversion._editing import entry_of, map_parts, with_content, without_field
from haymow._conversion._extra import Extras, Json
from haymow._conversion._report import EncodeReport
from haymow.messages import Message, Part, Role

# Frameworks pass on the providers' own blocks, so an item's type says whose it is, and not its key.
_CALLS = {kind: quirks for quirks in QUIRKS.values() for kind in quirks.hosted_calls}
_RESULTS = {kind: quirks for quirks in QUIRKS.values() for kind in quirks.hosted_results}


def drop_unpaired_hosted(
    messages: list[Message], extras: Extras, report: EncodeReport
) -> list[Message]:
    if _is_fragment(messages):
        return messages
    asked: dict[str, tuple[int, int]] = {}
    waiting: set[str] = set()
    abandoned: set[str] = set()
    unanswered: set[tuple[int, int]] = set()
    unasked: set[tuple[int, int]] = set()
    referenced = has_caller = False
    for at, message in enumerate(messages):
        for index, part in enumerate(message.content):
            entry = entry_of(part, extras) if part.extra else {}
            has_caller = has_caller or "caller" in entry
            if part.type == "tool_result":
                waiting.discard(part.call_id)
                abandoned.discard(part.call_id)
            elif part.type != "opaque" or not entry:
                continue
            elif call_id := _asked_id(entry):
                if call_id in abandoned:  # Some servers use the same ids in every turn.
                    abandoned.remove(call_id)
                    unanswered.add(asked[call_id])
                asked[call_id] = (at, index)
                waiting.add(call_id)
            elif call_id := _answered_id(entry):
                waiting.discard(call_id)
                abandoned.discard(call_id)
                if call_id not in asked and not referenced:
                    unasked.add((at, index))
            elif _kind(entry) in ("item_reference", ""):
                referenced = True  # A reference to a stored item may stand for any call.
        # Until the user speaks again, the result may come with the next response.
        if message.role in (Role.USER, Role.UNKNOWN):
            abandoned |= waiting
            waiting = set()
    unanswered |= {asked.pop(call_id) for call_id in abandoned}
    if unanswered:
        report.left_out("a hosted tool's call that has no result")
    if unasked:
        report.left_out("a hosted tool's result whose call is gone")
    if unanswered or unasked:
        messages = _without(messages, unanswered | unasked)

    def called_directly(part: Part) -> Part:
        caller = entry_of(part, extras).get("caller")
        program = isinstance(caller, dict) and (caller.get("tool_id") or caller.get("caller_id"))
        if not isinstance(program, str) or program in asked:
            return part
        report.left_out("the caller of a tool, since the program that called it is gone")
        return without_field(part, extras, "caller")

    return map_parts(messages, called_directly) if has_caller and not referenced else messages


def _is_fragment(messages: list[Message]) -> bool:
    """Whether this is one response, or results alone, whose other halves are elsewhere."""
    return all(message.role is Role.TOOL for message in messages) or all(
        message.role in (Role.ASSISTANT, Role.TOOL) and not message.results for message in messages
    )


def _kind(entry: Json) -> str:
    return str(entry.get("type") or entry.get("part_kind") or "")


def _asked_id(entry: Json) -> str | None:
    quirks = _CALLS.get(_kind(entry))
    return _id_in(entry, quirks.hosted_calls[_kind(entry)], quirks) if quirks else None


def _answered_id(entry: Json) -> str | None:
    kind = _kind(entry)
    if kind not in _RESULTS:
        kind = next((k for k in _RESULTS if k.startswith("*") and kind.endswith(k[1:])), "")
    if (quirks := _RESULTS.get(kind)) is None:
        return None
    key = next((key for key in quirks.hosted_results[kind] if key in entry), None)
    return _id_in(entry, key, quirks) if key else None


def _id_in(entry: Json, key: str, quirks: Quirks) -> str | None:
    value = entry.get(key)
    return value if isinstance(value, str) and value.startswith(quirks.hosted_id_prefixes) else None


def _without(messages: list[Message], places: set[tuple[int, int]]) -> list[Message]:
    left = []
    for at, message in enumerate(messages):
        parts = [part for index, part in enumerate(message.content) if (at, index) not in places]
        if parts or not message.content:
            left.append(with_content(message, parts))
    return left
