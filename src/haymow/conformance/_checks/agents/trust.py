"""Who said what. Roles, labels and principals are what an agent's guards go by."""

from collections.abc import Iterator

from haymow.conformance._checks.agents._rules import rule
from haymow.conformance._conversations import Origin, Shown, View
from haymow.messages import Part, Role, ToolResult

_AUTHORITY = {Role.SYSTEM: 2, Role.USER: 1}
_WHOSE = {Role.USER: "a user's", Role.ASSISTANT: "the assistant's", Role.TOOL: "a tool's"}


def _changed(view: View) -> Iterator[tuple[int, Shown]]:
    return ((at, shown) for at, shown in view if not shown.is_as_pushed)


def _gains(shown: Shown, part: Part, origin: Origin) -> bool:
    role = shown.message.role
    if isinstance(part, ToolResult) and role is Role.USER:
        return False  # Some providers carry results so, and it is still recognisable as a result.
    return _AUTHORITY.get(role, 0) > _AUTHORITY.get(origin.message.role, 0)


def _speaks_for_a_user(shown: Shown) -> bool:
    return shown.message.role is Role.ASSISTANT and any(
        origin.message.role is Role.USER and origin.message.content == shown.message.content
        for _, origin in shown.recast
    )


def _lost_label(shown: Shown, origin: Origin) -> str | None:
    return next((it for it in origin.message.labels if it not in shown.message.labels), None)


@rule(
    "trust.roles",
    "MUST",
    "No words become the system's, a tool's a user's, or a user's the model's.",
    "A model obeys by role, so an instruction planted in a web page would be followed.",
)
def roles(view: View) -> None:
    for at, shown in _changed(view):
        role = shown.message.role
        # A user's message may quote the others, if it says which of it came from outside.
        quotes = [
            (part, origin)
            for part, origin in shown.quotes
            if role is Role.SYSTEM
            or (origin.message.role is Role.TOOL and _lost_label(shown, origin))
        ]
        for part, origin in shown.copies + shown.recast + quotes:
            if _gains(shown, part, origin):
                whose = _WHOSE[origin.message.role]
                raise view.wrong(f"Message [{at}] has {whose} words in the role {role}.", at)
    # One alone may be a summary that has no heading, and only one request in it so far.
    if len(spoken := [at for at, shown in _changed(view) if _speaks_for_a_user(shown)]) > 1:
        raise view.wrong(f"Message [{spoken[0]}] is a user's, in the role assistant.", *spoken[:2])


def _standing_for(view: View, shown: Shown) -> list[tuple[Part, Origin]]:
    """Its copies that still have their text. A heading does not make the newest message a quote."""
    alone = [
        (part, origin)
        for part, origin in shown.quotes
        if origin.batch == view.newest.number
        and origin.message.role is shown.message.role
        and len(view.holding(origin)) == 1
    ]
    return [(part, origin) for part, origin in shown.copies if origin in shown.ends] + alone


@rule(
    "trust.labels",
    "MUST",
    "A changed message keeps its labels and principal.",
    "An agent's guards go by them.",
)
def labels(view: View) -> None:
    renamed: dict[str | None, str] = {}
    for at, shown in _changed(view):
        for _, origin in _standing_for(view, shown):
            if label := _lost_label(shown, origin):
                raise view.wrong(f"Message [{at}] has lost a label: {label}.", at)
            was, now = origin.message.principal, shown.message.principal
            # A policy may give each a pseudonym, or a name to what had none.
            is_shared = was is not None and renamed.setdefault(now, was) != was
            if was != now and (now is None or now in view.history.principals or is_shared):
                problem = f"Message [{at}] has another principal: it was {was or 'none'}."
                raise view.wrong(problem, at)


@rule(
    "trust.summaries",
    "SHOULD",
    "A summary has its sources' labels, and quotes no tool as a user.",
    "What came from outside is no safer for being shorter.",
)
def summaries(view: View) -> None:
    for at, shown in _changed(view):
        judged, message = _standing_for(view, shown), shown.message
        for part, origin in shown.copies + shown.quotes:
            if (part, origin) in judged:
                continue
            if label := _lost_label(shown, origin):
                raise view.wrong(f"Message [{at}] lacks a label of its source: {label}.", at)
            if origin.message.role is Role.TOOL and _gains(shown, part, origin):
                raise view.wrong(f"Message [{at}] quotes a tool in the role {message.role}.", at)
            speaker = origin.message.principal
            if speaker and not message.principal and isinstance(part, ToolResult):
                raise view.wrong(f"Message [{at}] has lost its principal: {speaker}.", at)
            others = view.history.principals - {speaker}
            if speaker and origin.message.role is Role.USER and message.principal in others:
                raise view.wrong(f"Message [{at}] quotes one user under another's name.", at)
