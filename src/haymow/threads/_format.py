"""The texts that a store is given. They are kept for good: see docs/internals/stored-format.md."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, NamedTuple, Self
from urllib.parse import quote, unquote

from pydantic_core import from_json

from _haymow_wire import marks
from _haymow_wire.values import freeze
from haymow.errors import StoreError
from haymow.host import new_secret
from haymow.messages import Message, Role, Text, compact, text_message

VERSION = 1

# A scope and an id must fit in one entry of a PostgreSQL index, which holds 2,704 bytes.
MAX_NAME_BYTES = 1024

# A hidden row that is nothing but a mark is stored as that label alone, as a JSON string.
BARE_MARK = '"haymow:'
KEY_ROW = f'"{marks.KEY}'
_SECRET = re.compile(f"{marks.SECRET}{marks.VERSION}:([0-9a-f]{{32}})")
_MOST_STACKS = 8
# What a header names as the component of a thread that was exported under one.
EXPORTER = "the component of the thread that it was exported from"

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
    if not content and _is_bare_mark(message):
        return dump_json(message.labels[0])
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


def _is_bare_mark(message: Message) -> bool:
    is_bare = message.role is Role.UNKNOWN and not (message.extra or message.principal)
    return is_bare and len(message.labels) == 1 and _may_stand_alone(message.labels[0])


def _may_stand_alone(label: str) -> bool:
    return label.startswith((marks.CALL, marks.KEY, marks.SECRET))


def secret_in(rows: Iterable[Message]) -> str | None:
    found = (_SECRET.fullmatch(label) for row in rows for label in row.labels)
    return next((it[1] for it in found if it), None)


def decode_message(row: str) -> Message:
    """Raises ValueError if the row is no message."""
    fields = load_json(row)
    if type(fields) is str and _may_stand_alone(fields):
        return Message(role=Role.UNKNOWN, content=(), labels=[fields])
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


class Writer(NamedTuple):
    """A stack, as a header records it."""

    name: str
    identity: str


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
    secret: str
    """Random. The thread's placeholders follow from it, so it never changes."""
    parent: str | None = None
    pops: tuple[str, int] | None = None
    """An earlier epoch, and how many rows were popped on the way from it to this one."""
    hidden: int = 0
    """How many of the rows are not in the history."""
    settled: tuple[int, int] | None = None
    """A length, and the revision of the last change to the history while that is the length."""
    component: str | None = None
    """The name of the latest stack that wrote it, other than one that keeps everything."""
    stacks: tuple[tuple[int, str], ...] = ()
    """The identities of the latest such stacks, each with the first row that it wrote."""

    @classmethod
    def new(cls, metadata: Mapping[str, Any], labels: Iterable[str] = (), **others: Any) -> Self:
        now, secret = _now(), others.pop("secret", None) or new_secret()
        return cls(new_epoch(), now, now, sorted(labels), metadata, secret, **others)

    def written_by(self, writer: "Writer | None", start: int = 0) -> "Header":
        """Note the stack that writes the rows from `start` on."""
        if writer is None:
            return self
        stacks = [it for it in self.stacks if it[0] < start]
        if not stacks or stacks[-1][1] != writer.identity:
            stacks.append((start, writer.identity))
        # Errors advise the stack that is named here, so one with a filter yields to none without.
        has_lost_filter = "," in (self.component or "") and "," not in writer.name
        noted = self.component if has_lost_filter else writer.name, tuple(stacks[-_MOST_STACKS:])
        if noted == (self.component, self.stacks):
            return self
        return replace(self, component=noted[0], stacks=noted[1])

    def appended(self, labels: Iterable[str], hidden: int = 0) -> "Header":
        labels = sorted({*self.labels, *labels})
        return replace(self, updated=_now(), labels=labels, hidden=self.hidden + hidden)

    def with_hidden(self, count: int, length: int, history_revision: int) -> "Header":
        """With `count` more rows, all hidden, which bring it to `length`."""
        return replace(self, hidden=self.hidden + count, settled=(length, history_revision))

    def popped(self, hidden: int = 0) -> "Header":
        """Without the last message, and the `hidden` rows that followed it."""
        origin, count = self.pops or (self.epoch, 0)
        header = self.rewritten(self.labels, max(self.hidden - hidden, 0))
        return replace(header, pops=(origin, count + 1 + hidden), stacks=self.stacks)

    def rewritten(self, labels: Iterable[str], hidden: int = 0) -> "Header":
        changed: dict[str, Any] = {"labels": sorted(set(labels)), "hidden": hidden, "stacks": ()}
        return replace(self, epoch=new_epoch(), updated=_now(), pops=None, settled=None, **changed)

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
        fields["secret"] = self.secret
        if self.parent is not None:
            fields["parent"] = escape_name(self.parent, "id")
        if self.pops is not None:
            fields["pops"] = self.pops
        if self.component is not None:
            fields["component"] = self.component
        if self.stacks:
            fields["stacks"] = self.stacks
        if self.hidden:
            fields |= {"answers": self.hidden, "settled": self.settled}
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
        # A header from before there were secrets has a random epoch, and its next write keeps this.
        secret = fields.get("secret") or sha256(fields["epoch"].encode()).hexdigest()[:32]
        stacks = fields.get("stacks", [])
        if (
            not isinstance(secret, str)
            or not isinstance(stacks, list)
            or not all(map(_is_span, stacks))
        ):
            raise ValueError("'secret' is not a string, or 'stacks' not rows and identities")
        return cls(
            **{name: fields[name] for name in _FIELDS},
            secret=secret,
            parent=parent,
            pops=pops,
            hidden=answers,
            settled=settled,
            component=component,
            stacks=tuple(map(tuple, stacks)),
        )


def _is_span(value: object) -> bool:
    return isinstance(value, list) and list(map(type, value)) == [int, str]


_FIELDS = {"epoch": str, "created": str, "updated": str, "labels": list, "metadata": dict}
