"""The state of the SDK's objects as JSON, for checkpoints.

A pickle would let whoever can write to the store run code in the host. Reading this makes only
containers, messages and blank instances of the SDK's classes, and sets those instances' attributes.
"""

import sys
from collections.abc import Container
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import haymow_guest
from haymow_guest import Message, Part, Role

_FILLED = {"list": list, "set": set, "dict": dict}


@cache
def _release() -> str:
    """A digest of the code whose attributes are saved, since another release may have others."""
    folders = (Path(haymow_guest.__file__).parent, Path(__file__).parent)
    paths = [path for folder in folders for path in sorted(folder.rglob("*.py"))]
    return sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:16]


def snapshot(root: object, without: Container[str] = ()) -> list[Any]:
    """The attributes of `root`, with all that they refer to."""
    rows: list[Any] = []
    # By id. Each object is held, so that no other one can get its id meanwhile.
    numbers: dict[int, tuple[int, object]] = {}

    def refer(value: Any) -> Any:
        """A scalar stands for itself, and `[n]` for row n."""
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) not in numbers:
            numbers[id(value)] = (number := len(rows)), value
            rows.append(None)
            kind, items = _taken_apart(value)
            rows[number] = [kind, *map(refer, items)]
        return [numbers[id(value)][0]]

    refer({name: value for name, value in vars(root).items() if name not in without})
    return [_release(), rows]


def _taken_apart(value: Any) -> tuple[str, Any]:
    kind = type(value)
    if kind in (list, set, tuple):
        return kind.__name__, value
    if kind is dict:
        return "dict", [it for pair in value.items() for it in pair]
    if kind is Role:
        return "role", [value.value]
    if kind is Message:
        return "message", [value.to_json()]
    if isinstance(value, Part):
        return "part", [Message.user(value).to_json()]
    name = f"{kind.__module__}:{kind.__name__}"
    if isinstance(value, tuple):
        return name, value
    state: Any = object.__getstate__(value)
    own, slots = state if isinstance(state, tuple) else (state, None)
    return name, [{**(own or {}), **(slots or {})}]


def revive(root: object, saved: Any) -> None:
    """Give `root` the attributes in a snapshot. Raises ValueError, TypeError or LookupError."""
    release, rows = saved
    if release != _release():
        raise ValueError("Another release made it.")
    made: dict[int, Any] = {}

    def follow(reference: Any) -> Any:
        if not isinstance(reference, list):
            return reference
        [number] = reference
        if number not in made:
            make(number, *rows[number])
        return made[number]

    def make(number: int, kind: str, *references: Any) -> None:
        # What may be part of a circle is known by its number before it is filled.
        if kind in _FILLED:
            made[number] = _FILLED[kind]()
        elif ":" in kind:
            found = _class_named(kind, type(root).__module__)
            if issubclass(found, tuple):
                made[number] = tuple.__new__(found, map(follow, references))
                return
            made[number] = object.__new__(found)
        made[number] = _put_together(kind, made.get(number), list(map(follow, references)))

    try:
        vars(root).update(follow([0]))
    except (AttributeError, RecursionError) as error:
        raise ValueError("It is damaged.") from error


def _class_named(kind: str, own_module: str) -> Any:
    module, _, name = kind.partition(":")
    found = vars(sys.modules[module])[name]
    is_ours = module == own_module or module.startswith(f"{haymow_guest.__name__}.")
    if not (is_ours and isinstance(found, type) and found.__module__ == module):
        raise ValueError(f"{kind} is no class of the SDK.")
    return found


def _put_together(kind: str, blank: Any, items: list[Any]) -> Any:
    match kind:
        case "tuple":
            return tuple(items)
        case "role":
            return Role(*items)
        case "message":
            return Message.from_json(*items)
        case "part":
            return Message.from_json(*items).content[0]
        case "list":
            blank.extend(items)
        case "set":
            blank.update(items)
        case "dict":
            blank.update(zip(items[::2], items[1::2], strict=True))
        case _:
            for name, value in items[0].items():
                object.__setattr__(blank, name, value)
    return blank
