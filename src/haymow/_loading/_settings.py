"""Which stage of a stack gets which settings, and the errors for those that none would accept."""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from _haymow_wire.settings import parse_setting
from haymow._terminal import printable
from haymow._wasm.description import Description
from haymow.errors import ContextError, LoadError, TrapError
from haymow.host import Stage

# A language's own library may read these, whatever the policy declares.
_AMBIENT = ("HOME", "LANG", "LC_ALL", "TMPDIR", "TZ")
_PARSERS = {"int": int, "float": float, "bool": bool}


class Reader(NamedTuple):
    """What is known of the settings that one item of a stack reads."""

    name: str
    description: Description | None
    is_loaded: bool = False  # A `Component` has its settings already, and takes no more.
    is_class: bool = False  # It has no manifest in which to declare what its source hides.

    @property
    def declared(self) -> list[str]:
        return list(self.description.settings) if self.description else []

    @property
    def may_read_others(self) -> bool:
        return not (self.description and self.description.complete)


def share_of(reader: Reader, stack: Sequence[Reader], env: Mapping[str, str]) -> dict[str, str]:
    """The settings that it declares. If that list may be incomplete, also those that none does."""
    if reader.is_loaded:
        return {}
    declared = {name for it in stack if not it.is_loaded for name in it.declared}
    return {
        name: value
        for name, value in env.items()
        if reader.is_class
        or name in (*reader.declared, *_AMBIENT)
        or (reader.may_read_others and name not in declared)
    }


def check_names(env: Mapping[str, str], stacks: Sequence[Sequence[Reader]]) -> None:
    """Refuse a setting that no stage of any of the stacks would get."""
    taken = {name for stack in stacks for it in stack for name in share_of(it, stack, env)}
    for name in env:
        if name not in taken:
            raise LoadError(printable(_why_unread(name, [it for stack in stacks for it in stack])))


def _why_unread(name: str, readers: list[Reader]) -> str:
    from difflib import get_close_matches

    sources = [it for it in readers if not it.is_loaded]
    for it in readers:
        if it.is_loaded and (name in it.declared or not sources):
            return f"{it.name} is loaded apart, so it gets no {name}. Give that where it is loaded."
    names = list(dict.fromkeys(it.name for it in sources))
    subject = f"{names[0]} has no" if len(names) == 1 else f"None of {', '.join(names)} has a"
    known = {setting.upper(): setting for it in sources for setting in it.declared}
    if nearest := get_close_matches(name.upper(), known, 1):
        advice = f"Did you mean {known[nearest[0]]}?"
    elif known:
        advice = f"The settings are {', '.join(list(known.values())[:20])}."
    else:
        advice = "Leave it out."
    return f"{subject} setting {name}. {advice}"


def check_types(reader: Reader, env: Mapping[str, str]) -> None:
    """Refuse a value that is not of the type which the description gives."""
    for name, setting in reader.description.settings.items() if reader.description else ():
        if env.get(name) and setting.type in _PARSERS:
            try:
                parse_setting(name, env[name], _PARSERS[setting.type])
            except ValueError as error:
                raise LoadError(printable(f"{reader.name} cannot be loaded. {error}")) from None


def check_values(stage: Stage) -> None:
    """Start a context once, since only a component knows its ranges and its rules between settings.

    Any failure that names no setting is left for the first real context to report.
    """
    given = {
        name
        for it in stage.stack
        if it.description
        for name in it.grants.env.keys() & it.description.settings.keys()
    }
    if not given or stage.has_writable_mount:
        return
    try:
        with suppress(TrapError), closing(stage.open()) as context:
            context.messages()
    except ContextError as error:
        if any(name in error.data for name in given):
            raise LoadError(
                printable(f"{error.component} cannot be loaded. {error.data}")
            ) from None
