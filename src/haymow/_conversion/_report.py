"""Telling the caller what `encode` had to leave out or change."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from haymow._conversion._extra import Json, Kept
from haymow.messages import Message, Opaque, Part, Reasoning, ToolResult

_FORMATS = ("openai_chat", "openai_responses", "anthropic", "hayride_json")
_FRAMEWORKS = ("langchain", "pydantic_ai")
# What a provider would have been sent. A framework's other fields are its own records.
_SENT = frozenset(
    {"name", "cache_control", "citations", "annotations", "detail", "vendor_metadata"}
)
# These say how an item was filed, not what it says.
_BOOKKEEPING = frozenset({"type", "role", "id", "status"})


class FormatWarning(UserWarning):
    """`encode` left something out, or changed it, to make a valid request."""


class EncodeReport:
    """Collects one `encode`'s changes. Each kind is told once, in words that never vary."""

    def __init__(self, target: str, *, own: str | None = None) -> None:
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
                for source in extra:
                    if source != self._own and source in (*_FORMATS, *_FRAMEWORKS):
                        for name in _lost(source, Kept(extra[source])):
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


def _lost(source: str, kept: Kept) -> Iterator[str]:
    names = _stated(kept.fields() | (kept.table("opens") or {}))
    return names if source in _FORMATS else filter(_SENT.__contains__, names)


def _stated(fields: Json) -> Iterator[str]:
    for key, value in fields.items():
        if key in _BOOKKEEPING or not value:
            continue
        if key in ("image_url", "file", "function", "source") and isinstance(value, dict):
            yield from _stated(value)
        else:
            yield key
