"""The texts that a store is given. They are kept for good: see docs/internals/stored-format.md."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Self
from urllib.parse import quote, unquote

from pydantic_core import from_json

from _haymow_wire.values import freeze
from haymow.errors import StoreError
from haymow.messages import Message, Role, Text, compact, text_message

VERSION = 1

# A scope and an id must fit in one entry of a PostgreSQL index, which holds 2,704 bytes.
MAX_NAME_BYTES = 1024

_NEEDS_ESCAPE = re.compile("[%\x00\ud800-\udfff]")

dump_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode


def load_json(text: str) -> Any:
    """Raises ValueError for what `json.loads` lets through and `dump_json` could not store."""
    try:
        return from_json(text, allow_inf_nan=False, cache_strings="keys")
    except TypeError:
        raise ValueError("it is not UTF-8 text") from None
    except ValueError as error:
        raise ValueError(f"it is not JSON ({error})") from None


def too_new(what: str, version: int) -> StoreError:
    return StoreError(
        f"{what} is in version {version} of the stored format, and this haymow knows version "
        f"{VERSION}. Nothing was changed. Upgrade haymow to open it."
    )


def escape_name(name: str, kind: str) -> str:
    """Spell a scope or an id in text that any database keeps. No two names share a spelling."""
    if not isinstance(name, str):
        raise TypeError(f"A thread's {kind} must be a string, not {type(name).__name__}.")
    text = _NEEDS_ESCAPE.sub(lambda found: quote(found[0], errors="surrogatepass"), name)
    if (size := len(text.encode())) > MAX_NAME_BYTES:
        raise ValueError(
            f"A thread's {kind} may take {MAX_NAME_BYTES:,} bytes, and this one takes {size:,}. "
            "Use a hash of it."
        )
    return str.__str__(text)


def unescape_name(text: str) -> str:
    try:
        return unquote(text, errors="surrogatepass")
    except UnicodeError:
        raise StoreError(
            f"The stored name {text!r} is damaged: it is not percent-encoded UTF-8. "
            "Fix the row, or restore a backup."
        ) from None


def describe_thread(scope: str, id: str) -> str:
    """How errors name a thread."""
    return f"thread {id!r} of scope {scope!r}" if scope else f"thread {id!r}"


def encode_message(message: Message) -> str:
    content = message.content
    text = content[0] if len(content) == 1 and type(content[0]) is Text else None
    fields: dict[str, Any]
    if text is None or text.extra:
        fields = compact(message)
    elif message.labels or message.extra or message.principal is not None:
        fields = {**compact(message), "content": text.text}
    else:  # The same row as `compact` would give, made faster.
        fields = {"role": message.role, "content": text.text, "final": message.final}
    # For the assistant `final` is always written, so that no row depends on how it defaults.
    if not message.final and message.role is not Role.ASSISTANT:
        del fields["final"]
    return dump_json(fields)


def decode_message(row: str) -> Message:
    """Raises ValueError if the row is no message."""
    fields = load_json(row)
    # A replay decodes every row, and most are one plain text, which needs little checking.
    if type(fields) is dict and type(text := fields.get("content")) is str:
        role, final = fields.get("role"), fields.get("final")
        if len(fields) == 2 and role in ("user", "system"):
            return text_message(role, text, False)
        if len(fields) == 3 and role == "assistant" and type(final) is bool:
            return text_message(role, text, final)
    return Message.model_validate(fields)


def frozen_metadata(metadata: Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a dict, not {type(metadata).__name__}.")
    try:
        frozen: Mapping[str, Any] = freeze(metadata)
    except ValueError as error:
        raise ValueError(f"metadata must be JSON, but {error}.") from None
    return frozen


def new_epoch() -> str:
    return os.urandom(8).hex()


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


class NewerHeaderError(ValueError):
    def __init__(self, version: int) -> None:
        self.version = version


@dataclass(frozen=True, slots=True)
class Header:
    """All that is known of a thread but its messages and state.

    While `epoch` stays the same, messages have only been added. That is how a reader knows that
    the ones it has are still good.
    """

    epoch: str
    created: str
    updated: str
    labels: list[str]
    metadata: Mapping[str, Any]
    parent: str | None = None
    pops: tuple[str, int] | None = None
    """An earlier epoch, and how many `pop`s have led from it to this one."""
    answers: int = 0
    """How many of the rows are answers."""
    settled: tuple[int, int] | None = None
    """A length, and the revision of the last change to the history while that is the length."""
    component: str | None = None
    """The name of the latest stack that wrote it, other than one that keeps everything."""

    @classmethod
    def new(
        cls,
        metadata: Mapping[str, Any],
        labels: Iterable[str] = (),
        parent: str | None = None,
        answers: int = 0,
    ) -> Self:
        now = _now()
        return cls(new_epoch(), now, now, sorted(labels), metadata, parent, None, answers)

    def written_by(self, component: str | None) -> "Header":
        return self if component in (None, self.component) else replace(self, component=component)

    def appended(self, labels: Iterable[str]) -> "Header":
        return replace(self, updated=_now(), labels=sorted({*self.labels, *labels}))

    def answered(self, length: int, history_revision: int) -> "Header":
        return replace(self, answers=self.answers + 1, settled=(length, history_revision))

    def popped(self, answers: int = 0) -> "Header":
        """Without the last message, and the `answers` that followed it."""
        origin, count = self.pops or (self.epoch, 0)
        header = self.rewritten(self.labels, max(self.answers - answers, 0))
        return replace(header, pops=(origin, count + 1 + answers))

    def rewritten(self, labels: Iterable[str], answers: int = 0) -> "Header":
        header = Header.new(self.metadata, set(labels), self.parent, answers)
        return replace(header, created=self.created, component=self.component)

    def pops_since(self, earlier: "Header") -> int | None:
        """How many messages have been popped since then, or None if more may have been removed."""
        if self.epoch == earlier.epoch:
            return 0
        origin, count = earlier.pops or (earlier.epoch, 0)
        if self.pops and self.pops[0] == origin and self.pops[1] > count:
            return self.pops[1] - count
        return None

    def encode(self) -> str:
        fields = {"format": VERSION, **{name: getattr(self, name) for name in _FIELDS}}
        if self.parent is not None:
            fields["parent"] = escape_name(self.parent, "id")
        if self.pops is not None:
            fields["pops"] = self.pops
        if self.component is not None:
            fields["component"] = self.component
        if self.answers:
            fields |= {"answers": self.answers, "settled": self.settled}
        return dump_json(fields)

    @classmethod
    def decode(cls, text: str) -> Self:
        """Raises ValueError if the text is no header."""
        fields = load_json(text)
        version = fields.get("format") if isinstance(fields, dict) else None
        if isinstance(version, int) and version > VERSION:
            raise NewerHeaderError(version)
        if version != VERSION:
            raise ValueError("it states no format")
        for name, kind in _FIELDS.items():
            if not isinstance(fields.get(name), kind):
                raise ValueError(f"{name!r} is missing or of the wrong type")
        if not all(isinstance(label, str) for label in fields["labels"]):
            raise ValueError("a label is not a string")
        datetime.fromisoformat(fields["created"])
        datetime.fromisoformat(fields["updated"])
        parent, pops = fields.get("parent"), fields.get("pops")
        if parent is not None:
            if not isinstance(parent, str):
                raise ValueError("'parent' is not a string")
            parent = unquote(parent, errors="surrogatepass")
        if pops is not None:
            if not isinstance(pops, list) or list(map(type, pops)) != [str, int]:
                raise ValueError("'pops' is not an epoch and a count")
            pops = tuple(pops)
        match fields.get("answers", 0), fields.get("settled"):
            case int(answers), None:
                settled = None
            case int(answers), [int(length), int(revision)]:
                settled = length, revision
            case _:
                raise ValueError("'answers' is not a count, or 'settled' not a pair of them")
        if not isinstance(component := fields.get("component"), str | None):
            raise ValueError("'component' is not a string")
        optional = {"parent": parent, "pops": pops, "answers": answers, "settled": settled}
        return cls(**{name: fields[name] for name in _FIELDS} | optional, component=component)


_FIELDS = {"epoch": str, "created": str, "updated": str, "labels": list, "metadata": dict}
