"""What a format keeps in `extra`: the provider's other fields, and hints that start with `$`.

Threads store this, so a hint's meaning never changes. docs/internals/hints.md lists them. Hints are
booleans or numbers where possible, so that a policy which rewrites strings does not damage them.
"""

import zlib
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from _haymow_wire.values import clean_text, thaw
from haymow.messages import Model

Json = dict[str, Any]
_M = TypeVar("_M", bound=Model)


def checksum(text: str) -> int:
    return zlib.crc32(clean_text(text).encode())


def overlay(content: Json, fields: Mapping[str, Any]) -> Json:
    """Add the fields from `extra` to a written block. They never replace one that it has."""
    for key, value in fields.items():
        if key not in content:
            content[key] = value
        elif isinstance(content[key], dict) and isinstance(value, dict):
            overlay(content[key], value)
    return content


class Kept:
    """One format's entry in an `extra`. A policy may have changed it, so every read is checked."""

    __slots__ = ("_entry", "present")

    def __init__(self, entry: object) -> None:
        self.present = isinstance(entry, dict)
        self._entry: Json = entry if isinstance(entry, dict) else {}

    def has_hint(self, hint: str) -> bool:
        return self._entry.get(f"${hint}") is True

    def table(self, hint: str) -> Json | None:
        """Return a hint whose value is an object, or None."""
        value = self._entry.get(f"${hint}")
        return thaw(value) if isinstance(value, dict) else None

    def choice(self, key: str, allowed: Collection[str]) -> str | None:
        value = self._entry.get(key)
        return value if isinstance(value, str) and value in allowed else None

    def describes(self, text: str) -> bool:
        """Whether the text is still the one that this entry was made for."""
        return "$checksum" not in self._entry or self._entry["$checksum"] == checksum(text)

    def fields(self, usual: Json | None = None) -> Json:
        """The provider's fields, or the `usual` ones if nothing was kept."""
        fields: Json = {} if self.present or usual is None else thaw(usual)
        for key, value in self._entry.items():
            if not key.startswith("$") or key.startswith("$$"):
                fields[key.removeprefix("$")] = thaw(value)
        return fields

    def fields_for(self, text: str, derived: Collection[str], usual: Json | None = None) -> Json:
        """The fields, without those that were derived from a text that has since changed."""
        fields = self.fields(usual)
        if self.describes(text):
            return fields
        return {key: value for key, value in fields.items() if key not in derived}


_NOTHING_KEPT = Kept(None)


class Extras:
    """Reads and writes the entries of one format."""

    def __init__(self, format: str) -> None:
        self.format = format

    def of(self, extra: Mapping[str, Any]) -> Kept:
        return Kept(extra.get(self.format)) if extra else _NOTHING_KEPT

    def keep(self, fields: Json, *, usual: Json | None = None, **hints: object) -> Json:
        """Return an `extra`, which is empty if `encode` would write the same without it."""
        stated = {f"${name}": v for name, v in hints.items() if v is not None and v is not False}
        if not stated and fields == (usual or {}):
            return {}
        escaped = {f"${key}" if key.startswith("$") else key: v for key, v in fields.items()}
        return {self.format: escaped | stated}

    def with_hints(self, model: _M, **hints: object) -> _M:
        """Return a decoded message or part with more hints."""
        entry = model.__dict__["extra"].get(self.format, {})
        stated = {f"${name}": value for name, value in hints.items()}
        return model.model_copy(update={"extra": {self.format: {**entry, **stated}}})


def guard(text: str, fields: Json, derived: Collection[str]) -> int | None:
    """Return the text's checksum, if one of the fields was derived from it."""
    return checksum(text) if any(fields.get(key) for key in derived) else None
