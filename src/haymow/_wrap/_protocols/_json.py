"""Reading JSON that a client or a provider wrote, and which may have any shape."""

import json
from typing import Any

Json = dict[str, Any]


def dump(value: object) -> bytes:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    # A lone surrogate becomes the same escape that JSON has for it.
    return text.encode(errors="backslashreplace")


def without(holder: Json, *keys: str) -> Json:
    return {key: value for key, value in holder.items() if key not in keys}


def with_value(holder: Json, path: tuple[str, ...], value: object) -> Json:
    """A copy with another value at the end of this path of keys."""
    key, rest = path[0], path[1:]
    return holder | {key: with_value(holder[key], rest, value) if rest else value}


def objects(value: object) -> list[Json]:
    """The objects in a list. Anything else has none."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def object_at(holder: Json, key: str) -> Json:
    value = holder.get(key)
    return value if isinstance(value, dict) else {}


def text_at(holder: Json, key: str) -> str:
    value = holder.get(key)
    return value if isinstance(value, str) else ""


def index_at(holder: Json, key: str = "index") -> int:
    value = holder.get(key)
    return value if isinstance(value, int) else 0
