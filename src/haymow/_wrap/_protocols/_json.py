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
