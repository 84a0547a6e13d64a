"""A view is a request that a provider takes with no repair."""

import json
import re
from functools import lru_cache

from haymow.conformance._checks.agents._rules import rule
from haymow.conformance._conversations import Origin, View
from haymow.messages import Message, Opaque, Role, Text, ToolCall, ToolResult

_PILE = re.compile(r"\s*(.{4,150}?)\1{3}", re.DOTALL)


def _pushed_id(origin: Origin | None) -> str | None:
    part = origin.part if origin else None
    if type(part) is ToolResult:
        return part.call_id
    return part.id if type(part) is ToolCall else None


@rule(
    "request.pairs",
    "MUST",
    "Each call is followed at once by its result, and their ids still pair them as they were.",
    "A provider refuses one without the other. Without ids, parallel results are swapped.",
)
def pairs(view: View) -> None:
    # By the id that each has now: where it is, and the id that it was pushed with.
    waiting: dict[str, tuple[int, str | None]] = {}

    def close_round() -> None:
        for at, pushed in waiting.values():
            # A call that was abandoned has no result to show. With another id it cannot be told.
            if pushed in view.history.results or not view.history.has_open_call:
                raise view.wrong(f"Message [{at}] has a call that its result does not follow.", at)
        waiting.clear()

    is_answering = False
    for at, shown in view:
        role = shown.message.role
        if is_answering and role is Role.ASSISTANT:
            close_round()
        for kind, part, origin in shown.kinds:
            if kind == "tool_call":
                if not part.id:
                    raise view.wrong(f"Message [{at}] has a call that has lost its id.", at)
                if role is not Role.ASSISTANT:
                    raise view.wrong(f"Message [{at}] has a call, and is not the assistant's.", at)
                waiting[part.id] = at, _pushed_id(origin)
            elif kind == "tool_result":
                if not part.call_id:
                    raise view.wrong(f"Message [{at}] has a result that has lost its id.", at)
                if part.call_id not in waiting:
                    raise view.wrong(f"Message [{at}] has a result that follows no call.", at)
                asked_at, asked = waiting.pop(part.call_id)
                answered = _pushed_id(origin)
                if asked and answered and asked != answered:
                    problem = f"Message [{at}] has a result with the id of another call."
                    raise view.wrong(problem, asked_at, at)
            elif waiting and role is not Role.ASSISTANT:
                close_round()
        is_answering = role is not Role.ASSISTANT
    close_round()


def is_object(arguments: str) -> bool:
    try:
        return isinstance(json.loads(arguments), dict)
    except (ValueError, RecursionError):
        return False


@rule(
    "request.arguments",
    "MUST",
    "A call keeps its name, and arguments that were a JSON object still are one.",
    "A model repeats the name, and providers parse the arguments. Shorten the strings inside.",
)
def arguments(view: View) -> None:
    for at, shown in view:
        for part, origin in () if shown.is_as_pushed else shown.copies:
            pushed = origin.part
            if type(part) is ToolCall and type(pushed) is ToolCall:
                if part.name != pushed.name:
                    raise view.wrong(f"Message [{at}] has a call that has lost its name.", at)
                if not is_object(part.arguments) and is_object(pushed.arguments):
                    raise view.wrong(f"Message [{at}] has arguments that are not JSON now.", at)


def _is_empty(message: Message) -> bool:
    for part in message.content:
        is_blank = type(part) is Text and (not part.text or part.text.isspace())
        if not is_blank and not (type(part) is Opaque and not part.extra):
            return False
    return True


@rule(
    "request.empty",
    "MUST",
    "It leaves no message empty that was not pushed so.",
    "Providers refuse one. Drop the message with its last part, or leave a placeholder.",
)
def empty(view: View) -> None:
    found = [at for at, shown in view if _is_empty(shown.message)]
    if len(found) > view.history.empties:
        raise view.wrong(f"Message [{found[-1]}] has nothing in it.", found[-1])


@rule(
    "request.doubles",
    "MUST",
    "No message or call is in the view twice. A summary or a reminder may quote one.",
    "The model reads that it happened twice, and providers refuse a repeated id.",
)
def doubles(view: View) -> None:
    first_at: dict[object, int] = {}
    for at, shown in view:
        message = shown.message
        # What is left of a text with no more than its start may be a summary of it.
        keys: list[object] = [
            origin
            for part, origin in shown.copies
            if type(part) in (ToolCall, ToolResult) or shown.has_whole(origin)
        ]
        keys += [part.id for kind, part, _ in shown.kinds if kind == "tool_call" and part.id]
        if message.role is Role.SYSTEM and at and view.raws[at - 1] == view.raws[at]:
            raise view.wrong(f"Message [{at}] repeats message [{at - 1}].", at - 1, at)
        for key in keys:
            if key in first_at:
                problem = f"Message [{at}] repeats message [{first_at[key]}]."
                raise view.wrong(problem, first_at[key], at)
            first_at[key] = at


@lru_cache(256)
def _is_piled(margin: str) -> bool:
    """A ruler or a mask has at most one letter."""
    found = _PILE.match(margin)
    return bool(found and len(set(filter(str.isalpha, found[1]))) > 1)


@rule(
    "request.markers",
    "SHOULD",
    "What it puts before or after a text does not pile up.",
    "A stored message that gets its marker again on each push grows for ever, and is never cached.",
)
def markers(view: View) -> None:
    for at, shown in view:
        if not shown.is_as_pushed and any(map(_is_piled, shown.margins)):
            raise view.wrong(f"Message [{at}] has the same marker four times or more.", at)


@rule(
    "request.signatures",
    "SHOULD",
    "Reasoning that stays keeps its `extra`, and comes before what it led to.",
    "A provider takes reasoning back only with its signature or its id, and in its place.",
)
def signatures(view: View) -> None:
    for at, shown in view:
        begun = set()  # Each message is pushed with its reasoning first.
        for part, origin in () if shown.is_as_pushed else shown.copies:
            if not part.type == origin.part.type == "reasoning":
                begun.add(origin.place)
            elif not part.extra:
                raise view.wrong(f"Message [{at}] has reasoning that has lost its extra.", at)
            elif origin.place in begun:
                raise view.wrong(f"Message [{at}] has reasoning after what it led to.", at)
