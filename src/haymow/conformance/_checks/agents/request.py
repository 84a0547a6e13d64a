"""A view is a request that a provider takes with no repair."""

import json

from haymow.conformance._checks.agents._rules import rule
from haymow.conformance._conversations import Kind, Origin, View, id_of, is_empty, text_in
from haymow.messages import Role, ToolCall, ToolResult

_MOSTLY = 0.8  # A redactor may shorten a text a little.


@rule(
    "request.valid",
    "MUST",
    "Calls keep their results, names, JSON and signatures. Nothing is empty or doubled, and"
    " the model speaks next.",
    "A provider refuses any other request, and refuses it again on every retry.",
)
def valid(view: View) -> None:
    _require_pairs(view)
    _require_intact_parts(view)
    _require_no_doubles(view)
    empty = [at for at, shown in view if is_empty(shown.message)]
    if len(empty) > view.history.empties:
        raise view.wrong(f"Message [{empty[-1]}] has nothing in it.", empty[-1])
    # A missing request is for view.unread to report. This is about what a policy adds after it.
    at = max((at for at, it in view if it.message.role is not Role.SYSTEM), default=None)
    if at is not None and view.newest.kind in (Kind.REQUEST, Kind.ROUND):
        last = view.shown[at]
        if last.message.role is Role.ASSISTANT and not (last.is_as_pushed or last.copies):
            raise view.wrong("The view ends with a message of the assistant's.", at)


def is_object(arguments: str) -> bool:
    try:
        return isinstance(json.loads(arguments), dict)
    except (ValueError, RecursionError):
        return False


def _require_pairs(view: View) -> None:
    history = view.history
    waiting: list[tuple[str, int, Origin | None]] = []  # Each call's id now, place and origin.

    def close_round() -> None:
        for _, at, origin in waiting:
            if not (origin in history.unanswered if origin else history.unanswered):
                raise view.wrong(f"Message [{at}] has a call that its result does not follow.", at)
        waiting.clear()

    is_answering = False
    for at, shown in view:
        role = shown.message.role
        if is_answering and role is Role.ASSISTANT:
            close_round()
        for kind, part, origin in shown.kinds:
            if kind == "tool_call":
                if history.has_ids and not part.id:
                    raise view.wrong(f"Message [{at}] has a call that has lost its id.", at)
                if role is not Role.ASSISTANT:
                    raise view.wrong(f"Message [{at}] has a call, and is not the assistant's.", at)
                waiting.append((part.id, at, origin))
            elif kind == "tool_result":
                if history.has_ids and not part.call_id:
                    raise view.wrong(f"Message [{at}] has a result that has lost its id.", at)
                if not (asked := next((it for it in waiting if it[0] == part.call_id), None)):
                    raise view.wrong(f"Message [{at}] has a result that follows no call.", at)
                if role not in (Role.TOOL, Role.USER):
                    raise view.wrong(f"Message [{at}] has a result in the role {role}.", at)
                waiting.remove(asked)
                if len({(it.batch, id_of(it.part)) for it in (asked[2], origin) if it}) > 1:
                    problem = f"Message [{at}] has a result with the id of another call."
                    raise view.wrong(problem, asked[1], at)
            elif waiting and role is not Role.ASSISTANT:
                close_round()
        is_answering = role is not Role.ASSISTANT
    close_round()


def _require_intact_parts(view: View) -> None:
    turn = view.history.request.number if view.history.request else 0
    for at, shown in view.changed(valid):
        begun = set()  # Each message is pushed with its reasoning first.
        for part, origin in shown.copies:
            pushed, problem = origin.part, ""
            if type(part) is ToolCall and type(pushed) is ToolCall:
                if part.name != pushed.name:
                    problem = "a call that has lost its name"
                elif not is_object(part.arguments) and is_object(pushed.arguments):
                    problem = "arguments that are not JSON now"
                elif "gemini" in pushed.extra.keys() - part.extra.keys() and origin.batch > turn:
                    problem = "a call that has lost its extra, where Gemini's signature is"
            if not part.type == pushed.type == "reasoning":
                begun.add(origin.place)
            elif pushed.extra and not part.extra:
                problem = "reasoning that has lost its extra, where its signature is"
            elif (signed := pushed.extra.get("anthropic")) != part.extra.get("anthropic"):
                problem = "reasoning with another signature"
            elif signed and origin.tag and len(text_in(part)) < _MOSTLY * origin.size:
                problem = "reasoning that is cut, which its signature no longer fits"
            elif origin.place in begun:
                problem = "reasoning after what it led to"
            if problem:
                raise view.differs(f"Message [{at}] has {problem}.", at, origin)


def _require_no_doubles(view: View) -> None:
    """A summary or a reminder may quote a message."""
    first_at: dict[object, int] = {}
    for at, shown in view:
        # What is left of a text with no more than its start may be a summary of it.
        keys: list[object] = [
            origin
            for part, origin in shown.copies
            if type(part) in (ToolCall, ToolResult) or shown.has_whole(origin)
        ]
        if view.history.has_unique_ids:
            keys += [part.id for kind, part, _ in shown.kinds if kind == "tool_call"]
        if shown.message.role is Role.SYSTEM and at and view.raws[at - 1] == view.raws[at]:
            raise view.wrong(f"Message [{at}] repeats message [{at - 1}].", at - 1, at)
        for key in keys:
            if key in first_at:
                problem = f"Message [{at}] repeats message [{first_at[key]}]."
                raise view.wrong(problem, first_at[key], at)
            first_at[key] = at
