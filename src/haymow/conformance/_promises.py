"""The claims that a component is held to, and the checks that it waives."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches

from haymow._terminal import printable
from haymow.conformance._contract import Check, Profile
from haymow.errors import LoadError
from haymow.host import Stage

_logger = logging.getLogger("haymow")


@dataclass(frozen=True)
class Claims:
    """What a component claims of every view.

    Unless it `can_shorten`, the messages that must stay are allowed to exceed `max_tokens`.
    """

    max_tokens: int | None = None
    never_contains: tuple[str, ...] = ()
    can_shorten: bool = True
    covers_calls: bool = False  # Whether `max_tokens` also bounds a call's instructions and tools.


def given_claims(max_tokens: int | None, never_contains: str | Iterable[str]) -> Claims:
    texts = (never_contains,) if isinstance(never_contains, str) else tuple(never_contains)
    if max_tokens is not None and (type(max_tokens) is not int or max_tokens < 1):
        raise ValueError(f"max-tokens must be a positive whole number, not {max_tokens!r}.")
    if not all(isinstance(text, str) and text for text in texts):
        raise ValueError("never-contains takes texts, none of them empty.")
    return Claims(max_tokens, texts)


def claims_of(stages: list[Stage], named: int, profile: Profile, given: Claims) -> Claims:
    """Return the claims of the first `named` stages, overridden by those that the caller gave."""
    described = [(stage, stage.description) for stage in stages[:named] if stage.description]
    budgets = (_budget(stage) for stage, _ in described)
    texts = (text for _, it in described for text in it.claims.never_contains if text)
    last = stages[-1].description if stages else None
    only_drops = profile is not Profile.REWRITE or (last and last.profile == Profile.SUBSEQUENCE)
    return Claims(
        given.max_tokens or min(filter(None, budgets), default=None),
        tuple(dict.fromkeys(given.never_contains or texts)),
        can_shorten=not only_drops,
        covers_calls=bool(stages) and _covers_calls(stages[-1]),
    )


def _covers_calls(policy: Stage) -> bool:
    """A default budget may be for the conversation alone."""
    claim = policy.description and policy.description.claims.max_tokens
    return policy.takes_calls and (not isinstance(claim, str) or claim in policy.grants.env)


def _budget(stage: Stage) -> int | None:
    assert stage.description
    name = stage.description.claims.max_tokens
    if not isinstance(name, str):
        return name
    setting = stage.description.settings.get(name)
    value = stage.grants.env.get(name) or (setting.default if setting else None)
    if value is None:
        return None  # The budget is optional, and not set.
    try:
        return max(int(value), 0)
    except ValueError:
        raise LoadError(
            printable(f"{stage.name} claims max-tokens by its setting {name}, and {value!r} is not")
            + " a whole number. Set it to one."
        ) from None


def given_waivers(waive: Mapping[str, str], checks: Iterable[Check]) -> dict[str, str]:
    for id, reason in waive.items():
        if objection := _objection(id, reason, checks):
            raise ValueError(objection)
    return dict(waive)


def waivers_of(stages: list[Stage], checks: Iterable[Check]) -> dict[str, str]:
    """Collect the stages' waivers.

    An invalid one only logs a warning, since the component may have been built for another version
    of the suite.
    """
    found = {}
    for stage in reversed(stages):
        for id, reason in stage.description.waivers.items() if stage.description else ():
            if objection := _objection(id, reason, checks):
                _logger.warning("A waiver of %s is ignored. %s", stage.name, objection)
            else:
                found[id] = reason
    return found


def _objection(id: str, reason: str, checks: Iterable[Check]) -> str | None:
    levels = {check.id: check.level for check in checks}
    if id not in levels:
        near = get_close_matches(id, levels, 1)
        return f"There is no check {id!r}." + (f" Did you mean {near[0]}?" if near else "")
    if levels[id] == "MUST":
        return f"{id} is a MUST, and only a SHOULD can be waived."
    if not isinstance(reason, str) or not reason.strip():
        return f"The waiver of {id} needs a reason."
    return None
