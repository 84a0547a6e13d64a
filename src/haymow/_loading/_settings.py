"""Which stage gets which settings, and the warning about those that none will read."""

import logging
from collections.abc import Iterator

from haymow._terminal import printable
from haymow._wasm.description import Description
from haymow.host import Stage

_logger = logging.getLogger("haymow")

# A language's own library may read these, whatever the policy declares.
_AMBIENT = ("HOME", "LANG", "LC_ALL", "TMPDIR", "TZ")


def declared_by(description: Description | None, env: dict[str, str]) -> dict[str, str]:
    return {name: env[name] for name in env if description and name in description.settings}


def warn_of_unread(env: dict[str, str], outermost: Stage, count: int) -> None:
    """`env` was for the first `count` stages. Any others are there by `inner=`."""
    given, behind = outermost.stack[:count], outermost.stack[count:]
    for name, value in env.items():
        readers = [stage for stage in given if _may_read(stage, name)]
        if not readers:
            _logger.warning("%s", printable(" ".join(_explain(name, given, behind))))
        elif all(stage.grants.env[name] != value for stage in readers):
            kept = f"{readers[0].name} was loaded with another {name}, and keeps that."
            _logger.warning("%s Change it where it is loaded.", printable(kept))


def _may_read(stage: Stage, name: str) -> bool:
    described = stage.description
    return name in stage.grants.env and (
        not described or not described.complete or name in described.settings or name in _AMBIENT
    )


def _declared(stage: Stage) -> list[str]:
    return list(stage.description.settings) if stage.description else []


def _explain(name: str, given: list[Stage], behind: list[Stage]) -> Iterator[str]:
    from difflib import get_close_matches

    if len(given) == 1:
        yield f"{given[0].name} has no setting {name}, so it is ignored."
    else:
        yield f"No stage of {', '.join(s.name for s in given)} declares {name}, so none gets it."
    known = {setting.upper(): setting for stage in given for setting in _declared(stage)}
    unlisted = [s.name for s in given if not s.description or not s.description.complete]
    if owner := next((stage for stage in behind if name in _declared(stage)), None):
        yield f"{owner.name} has it, but an inner component takes its own settings."
        yield "Name both in one stack."
    elif nearest := get_close_matches(name.upper(), known, 1):
        yield f"Did you mean {known[nearest[0]]}?"
    elif unlisted:
        yield f"{unlisted[0]} does not list all its settings: to give it one, stack with inner=."
    elif known:
        yield f"The settings are {', '.join(list(known.values())[:20])}."
