"""Which names mean a built-in, and how a stack is spelled on the command line."""

import os
from collections.abc import Callable

from haymow._builtins import BUILT_INS

_PREFIX = "haymow:"
# These won over a file or folder from the start. Any newer name yields to one, since programs
# already load their own components by it.
_ALWAYS_BUILT_IN = ("in-memory", "in-memory-0.0.60", "window")

_warned_of: set[str] = set()


def built_in_named(source: object) -> str | None:
    """The built-in that a source means. A `Path` never means one."""
    if not isinstance(source, str) or (name := source.removeprefix(_PREFIX)) not in BUILT_INS:
        return None
    return name if name != source or name in _ALWAYS_BUILT_IN or not os.path.exists(name) else None


def name_clash(source: str) -> str | None:
    """For a name that means both a built-in and a path, which it is and how to name the other."""
    if source not in BUILT_INS or not os.path.exists(source):
        return None
    kind = "folder" if os.path.isdir(source) else "file"
    if built_in_named(source):
        return f"Using the built-in {source}. For the {kind} of that name, write ./{source}"
    return f"Using the {kind} ./{source}. For the built-in of that name, write {_PREFIX}{source}"


def warn_of_clash(source: str, warn: Callable[[str], None]) -> None:
    """Once for each path, since a service may load its policy on every request."""
    if (clash := name_clash(source)) and (path := os.path.abspath(source)) not in _warned_of:
        _warned_of.add(path)
        warn(clash)


def spelling(source: object) -> str:
    """A word for the command line that means this source."""
    if not isinstance(source, str | os.PathLike):
        return "PROJECT" if isinstance(source, type) else "COMPONENT.wasm"
    text = os.fsdecode(source)
    is_misread = text.removeprefix(_PREFIX) in BUILT_INS and not isinstance(source, str)
    return f"./{text}" if is_misread or text.startswith("-") else text


def split_stack(text: str) -> list[str]:
    """The names in `a,b,c`. A comma that is part of an existing path stays there."""
    pieces, names = text.split(","), []
    while pieces:
        count = next((n for n in range(len(pieces), 1, -1) if _exists(",".join(pieces[:n]))), 1)
        name, pieces = ",".join(pieces[:count]), pieces[count:]
        names.append(name if _exists(name) else name.strip())
    return names


def _exists(text: str) -> bool:
    return os.path.exists(os.path.expanduser(text))
