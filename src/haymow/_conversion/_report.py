"""Telling the caller what `encode` had to leave out or change."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from _haymow_wire.quirks import QUIRKS, Quirks
from haymow._conversion._extra import Json, Kept
from haymow.messages import Message, Opaque, Part, Reasoning, ToolResult

# These fields say how an item was filed and not what it says, so their loss is not reported.
_BOOKKEEPING = frozenset({"type", "role", "id", "status"})
# Frameworks pass on the providers' own blocks, so these apply under every key of `extra`.
_NESTED = {key for quirks in QUIRKS.values() for key in quirks.nested_fields}


class FormatWarning(UserWarning):
    """`encode` left something out, or changed it, to make a valid request."""


class EncodeReport:
    """Collects one `encode`'s changes. Each kind gives one warning, always in the same words."""

    def __init__(self, target: str, *, own: str | None = None, exact: bool = False) -> None:
        self.exact = exact
        """This `encode` is an export, so whatever would repair a fault leaves it alone."""
        self._target = target
        self._own = own or target
        self._changes: dict[str, None] = {}

    def changed(self, sentence: str) -> None:
        self._changes[sentence] = None

    def left_out(self, what: str) -> None:
        self.changed(f"left out {what}")

    def left_out_opaque(self, part: Opaque) -> None:
        for source, entry in part.extra.items():
            kind = Kept(entry).fields().get("type")
            self.left_out(f"{source}'s {kind if isinstance(kind, str) else 'item'}")

    def foreign_fields(self, messages: Iterable[Message]) -> None:
        for message in messages:
            for extra in (message.extra, *_extras(message.content)):
                self.foreign_extra(extra)

    def foreign_extra(self, extra: Mapping[str, Any]) -> None:
        for source in extra:
            if source != self._own and source in QUIRKS:
                for name in _lost(QUIRKS[source], Kept(extra[source])):
                    self.left_out(f"{source}'s field {name}")

    def warn(self) -> None:
        for change in self._changes:
            warnings.warn(f"Encoding for {self._target} {change}.", FormatWarning, stacklevel=3)


def _extras(parts: Iterable[Part]) -> Iterator[Mapping[str, Any]]:
    for part in parts:
        if not isinstance(part, Opaque | Reasoning):  # Those are reported whole.
            yield part.extra
        if isinstance(part, ToolResult):
            yield from _extras(part.content)


def _lost(quirks: Quirks, kept: Kept) -> Iterator[str]:
    names = _stated(kept.fields() | (kept.table("opens") or {}))
    return (name for name in names if quirks.sent_fields is None or name in quirks.sent_fields)


def _stated(fields: Json) -> Iterator[str]:
    for key, value in fields.items():
        if key in _BOOKKEEPING or not value:
            continue
        if key in _NESTED and isinstance(value, dict):
            yield from _stated(value)
        else:
            yield key
