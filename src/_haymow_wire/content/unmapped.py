"""WIT values that a message has no field for, such as an unusual content type.

They are kept in a part's `extra["hayride"]` under their WIT names, and go back where they were.
"""

from typing import Any

from _haymow_wire.notes import Fields, Pairs


def keep(part: Fields, name: str, value: Any, usual: Any) -> Fields:
    if value != usual:
        stored = [list(pair) for pair in value] if isinstance(value, tuple) else value
        part.setdefault("extra", {}).setdefault("hayride", {})[name] = stored
    return part


def _kept(part: Fields, name: str) -> Any:
    kept = part.get("extra", {}).get("hayride")
    return kept.get(name) if isinstance(kept, dict) else None


def kept_text(part: Fields, name: str, usual: str) -> str:
    value = _kept(part, name)
    return value if isinstance(value, str) else usual


def kept_pairs(part: Fields, name: str) -> Pairs:
    value = _kept(part, name)
    if isinstance(value, list) and all(
        isinstance(pair, list) and [type(item) for item in pair] == [str, str] for pair in value
    ):
        return tuple((key, item) for key, item in value)
    return ()
