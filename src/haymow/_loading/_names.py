"""Which names mean a built-in, and how a stack is spelled on the command line."""

import os

from haymow._builtins import BUILT_INS

_PREFIX = "haymow:"


def built_in_named(source: object) -> str | None:
    """The built-in that a source means, even if a file has that name. A `Path` never means one."""
    name = source.removeprefix(_PREFIX) if isinstance(source, str) else None
    return name if name in BUILT_INS else None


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
