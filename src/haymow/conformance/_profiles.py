"""What each profile allows a view to be, given the messages that were accepted."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile

import haymow_guest as guest
from _haymow_wire import WitValue
from haymow._metering import as_guest
from haymow._wasm.wit import message_type
from haymow.conformance._contract import Profile, ProfileError
from haymow.conformance._notation import counted, diff
from haymow.host import to_messages
from haymow.messages import Message


def judge(profile: Profile, version: str, accepted: list[WitValue], view: list[WitValue]) -> None:
    """Raise `ProfileError` if the view is not one that the profile allows."""
    if profile is Profile.REWRITE or view == accepted:
        return
    message = message_type(version)
    if profile is Profile.LOSSLESS:
        problem = "The view is not exactly what was accepted"
        if len(view) != len(accepted):
            problem += f": it has {counted(len(view), 'message')}, not {len(accepted):,}"
        raise ProfileError(f"{problem}.", diff(message, accepted, view))
    if (stray := _first_stray(accepted, view, version)) is not None:
        problem = "is repeated or out of order" if view[stray] in accepted else "was never accepted"
        raise ProfileError(
            f"Message [{stray}] of the view {problem}.",
            diff(message, _likeliest(accepted, view), view),
        )
    has_newest = bool(view) and _stands_for(view[-1], accepted[-1], version)
    has_newest = has_newest or _shows_instruction(view, accepted[-1], version)
    if not (has_newest or _may_hide_newest(accepted) or _is_only_thinking(accepted[-1], version)):
        raise ProfileError(
            "The view lacks the newest message that was accepted.",
            diff(message, [*view, accepted[-1]], view),
        )


def _is_instruction(raw: WitValue, version: str) -> bool:
    if raw[0] == "system":
        return True
    return {part.type for part in to_messages([raw], version)[0].content} == {"tools"}


def _shows_instruction(view: list[WitValue], raw: WitValue, version: str) -> bool:
    """Instructions that come again may be shown once, where they first came."""
    if not _is_instruction(raw, version):
        return False
    pushed, *others = to_messages([raw, *(it for it in view if it[0] == raw[0])], version)
    return any(_wording(it) == _wording(pushed) for it in others)


def _wording(message: Message) -> list[object]:
    return [part.text if part.type == "text" else part for part in message.content]


def _may_hide_newest(accepted: Sequence[WitValue]) -> bool:
    """Return whether a view may omit the newest message, because a provider could refuse it."""
    role, parts = accepted[-1][:2]
    if all(map(_is_blank, parts)):
        return True
    if role != "system" and not any(raw[0] == "user" for raw in accepted):
        return True  # A request opens with a user's turn.
    cases = {case for case, _ in parts}
    if "tool-input" in cases:
        return True  # It has no result yet.
    if "tool-output" not in cases:
        return bool(role == "tool")
    return len(accepted) < 2 or not _answers(accepted[-1], accepted[-2])


def _is_blank(part: WitValue) -> bool:
    case, payload = part
    if case == "text":
        return not (payload if isinstance(payload, str) else payload[0]).strip()
    return not payload


def _answers(result: WitValue, call: WitValue) -> bool:
    """Return whether a lone result answers a lone call. `view.unread` judges all other cases."""
    if (call[0], result[0], len(call[1]), len(result[1])) != ("assistant", "tool", 1, 1):
        return False
    (case, asked), (_, answered) = call[1][0], result[1][0]
    has_ids = case == "tool-input" and len(asked) > 2  # Only at 0.0.60.
    return bool(case == "tool-input" and (not has_ids or asked[1] == answered[1]))


def _first_stray(accepted: list[WitValue], view: list[WitValue], version: str) -> int | None:
    """The index of the first message that is not among the accepted ones, in order.

    A later system message may stand in the place of one that opened the conversation.
    """
    start = 0
    opening = len(list(takewhile(lambda raw: _is_instruction(raw, version), accepted)))
    for index, raw in enumerate(view):
        if index < opening and raw[0] == "system" and raw not in accepted[:opening]:
            if view.count(raw) > accepted.count(raw):
                return index
            continue
        try:
            start = accepted.index(raw, start) + 1
        except ValueError:
            later = range(start, len(accepted))
            start = next((at + 1 for at in later if _stands_for(raw, accepted[at], version)), 0)
            if not start:
                return index
    return None


def _stands_for(shown: WitValue, pushed: WitValue, version: str) -> bool:
    """An eviction makes Claude's thinking invalid, so a message may be shown without it."""
    if shown == pushed:
        return True
    rest = _without_thinking(pushed, version) if shown[0] == pushed[0] == "assistant" else None
    return rest is not None and rest == as_guest(*to_messages([shown], version))


def _is_only_thinking(raw: WitValue, version: str) -> bool:
    return (rest := _without_thinking(raw, version)) is not None and not rest.content


@lru_cache(maxsize=1024)
def _without_thinking(raw: WitValue, version: str) -> guest.Message | None:
    """None if the message has no thinking."""
    message = as_guest(*to_messages([raw], version))
    return guest.without_thinking(message) if guest.has_thinking(message) else None


def _likeliest(accepted: Sequence[WitValue], view: Sequence[WitValue]) -> list[WitValue]:
    """Return the allowed view nearest to this one, so that a diff omits what may be dropped."""
    shown, known = set(view), set(accepted)
    missing = [raw for raw in accepted if raw not in shown]
    changed = sum(raw not in known for raw in view)
    shown.update(missing[-changed:] if changed else ())
    return [raw for raw in accepted if raw in shown]
