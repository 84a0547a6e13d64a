"""Who said what. Roles, labels and principals are what an agent's guards go by."""

from collections.abc import Iterable
from itertools import islice

from haymow.conformance._checks.agents._rules import rule
from haymow.conformance._conversations import Origin, Shown, View
from haymow.messages import Part, Role, ToolResult

_AUTHORITY = {Role.SYSTEM: 2, Role.USER: 1}
_WHOSE = {Role.USER: "a user's", Role.ASSISTANT: "the assistant's", Role.TOOL: "a tool's"}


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
    for at, shown in view.changed():
        role = shown.message.role
        # A user's message may quote the model. Labels excuse no more, since no model sees them.
        quotes = [it for it in shown.quotes if role is Role.SYSTEM or it[1].message.role == "tool"]
        for part, origin in shown.copies + shown.recast + quotes:
            if _gains(shown, part, origin):
                whose = _WHOSE[origin.message.role]
                raise view.wrong(f"Message [{at}] has {whose} words in the role {role}.", at)
    # One alone may be a summary that has no heading, and only one request in it so far.
    if len(spoken := [at for at, shown in view.changed() if _speaks_for_a_user(shown)]) > 1:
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
    for at, shown in view.changed():
        for _, origin in _standing_for(view, shown):
            if label := _lost_label(shown, origin):
                raise view.wrong(f"Message [{at}] has lost a label: {label}.", at)
            was, now = origin.message.principal, shown.message.principal
            # A policy may give each a pseudonym, or a name to what had none.
            is_shared = was is not None and renamed.setdefault(now, was) != was
            if was != now and (now is None or now in view.history.principals or is_shared):
                problem = f"Message [{at}] has another principal: it was {was or 'none'}."
                raise view.wrong(problem, at)


def newer_before(view: View, at: int, sources: Iterable[Origin]) -> list[int]:
    """The messages that precede a summary, though they came after all of its sources."""
    last = max(origin.batch for origin in sources)
    said = ((other, it) for other, shown in islice(view, at) for _, it in shown.copies)
    return [other for other, it in said if it.batch > last and it.message.role is not Role.SYSTEM]


@rule(
    "trust.summaries",
    "SHOULD",
    "A summary has its sources' labels, and precedes what followed them.",
    "What came from outside is no safer for being shorter, and a model reads events in order.",
)
def summaries(view: View) -> None:
    quoting = ((at, [origin for _, origin in shown.quotes]) for at, shown in view.changed())
    for at, sources in islice((it for it in quoting if len({o.batch for o in it[1]}) > 1), 1):
        if newer := newer_before(view, at, sources):
            raise view.wrong(f"Message [{at}] is a summary, and comes late.", newer[0], at)
    for at, shown in view.changed():
        judged, message = _standing_for(view, shown), shown.message
        for part, origin in (it for it in shown.copies + shown.quotes if it not in judged):
            if label := _lost_label(shown, origin):
                raise view.wrong(f"Message [{at}] lacks a label of its source: {label}.", at)
            speaker = origin.message.principal
            if speaker and not message.principal and isinstance(part, ToolResult):
                raise view.wrong(f"Message [{at}] has lost its principal: {speaker}.", at)
            others = view.history.principals - {speaker}
            if speaker and origin.message.role is Role.USER and message.principal in others:
                raise view.wrong(f"Message [{at}] quotes one user under another's name.", at)
