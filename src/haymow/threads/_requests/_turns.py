"""Telling whether a request's messages are those of a thread, however the client spells them.

Conversations are compared turn by turn. A turn is one message, except that the assistant's
consecutive messages are one turn, since clients split and join a reply as they please. Calls'
ids are not compared, since clients add, remove and rename them.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from typing import Any, NamedTuple, Self

from haymow.host import ERASED
from haymow.messages import Blob, Message, Opaque, Part, Role, Text, ToolCall, ToolResult, compact

# Some clients give a model's reasoning back within its text.
_THINKING = re.compile(r"\A\s*<think(ing)?>.*?</think(ing)?>", re.DOTALL)
# An erased number has become a string.
_GAP = re.compile(f'"{re.escape(ERASED)}"|{re.escape(ERASED)}')
_BOOKKEEPING = ("id", "status", "caller", "created_by")
_dump = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode


def digest_of(text: str) -> bytes:
    return sha256(text.encode(errors="replace")).digest()[:16]


class Piece(NamedTuple):
    """A message, with what of it is compared. A reply's `text` and `calls` join its turn's."""

    message: Message
    text: str
    calls: str
    digest: bytes
    call_ids: tuple[str, ...]
    asides: tuple[str, ...]
    layout: bytes = b""

    @classmethod
    def of(cls, message: Message) -> Self:
        if message.role is not Role.ASSISTANT:
            text = _canonical(_without_hints(compact(message)))
            return cls(message, text, "", digest_of(text), (), (), b"%d" % len(message.text))
        text = "".join(_THINKING.sub("", message.text).split())
        calls = "".join(_canonical([call.name, _arguments(call)]) for call in message.calls)
        asides = tuple(filter(None, map(aside_kind, message.content)))
        ids = tuple(call.id for call in message.calls)
        digest = digest_of(f"\0{text}\0{calls}")
        return cls(message, text, calls, digest, ids, asides, _layout(message))


class Turn(NamedTuple):
    """`end` counts the messages up to its last. `asides` are the kinds that `aside_kind` gives.

    A stored turn has no `text` unless some of it was erased. A reply's `digest` ignores white
    space, and its `layout` does not. It has a layout only if its text is in one part, since clients
    join parts with whatever they like. Any other turn's layout is the length of its text, which is
    all that tells an erased text from an edit in its place.
    """

    role: Role
    end: int
    digest: bytes
    text: str
    call_ids: tuple[str, ...]
    asides: tuple[str, ...]
    layout: bytes = b""

    @property
    def is_reply(self) -> bool:
        return self.role is Role.ASSISTANT

    def covers(self, sent: "Turn") -> bool:
        """Whether this stored turn may stand for one that a client sent."""
        if self.text and self.digest == sent.digest:  # The client has erased it too.
            return True
        if self.layout != sent.layout and self.layout and sent.layout:
            return False
        if self.text:
            return _fits(sent.text, _GAP.split(self.text))
        return self.digest == sent.digest and (
            self.asides == sent.asides or all(kind in self.asides for kind in sent.asides)
        )


def turns_of(pieces: Iterable[Piece], start: int = 0) -> list[Turn]:
    """`start` is how many messages come before these."""
    turns: list[Turn] = []
    text = calls = ""
    for end, piece in enumerate(pieces, start + 1):
        role, digest, ids, asides = piece.message.role, piece.digest, piece.call_ids, piece.asides
        if role is not Role.ASSISTANT:
            turns.append(Turn(role, end, digest, piece.text, ids, asides, piece.layout))
            continue
        if turns and turns[-1].is_reply:
            before = turns.pop()
            layout = b"" if text and piece.text else before.layout or piece.layout
            text, calls = text + piece.text, calls + piece.calls
            digest = digest_of(f"\0{text}\0{calls}")
            ids, asides = before.call_ids + ids, before.asides + asides
        else:
            text, calls, layout = piece.text, piece.calls, piece.layout
        turns.append(Turn(role, end, digest, f"\0{text}\0{calls}", ids, asides, layout))
    return turns


def _layout(reply: Message) -> bytes:
    """A digest of the text, without the white space around it or at its lines' ends."""
    texts = (_THINKING.sub("", it.text).strip() for it in reply.content if isinstance(it, Text))
    match [text for text in texts if text]:
        case [text]:
            return digest_of("\n".join(line.rstrip() for line in text.splitlines()))
    return b""


def aside_kind(part: Part) -> str | None:
    """What is compared of a reply's part that a client may leave out. None for the other parts."""
    if isinstance(part, Text | ToolCall):
        return None
    if isinstance(part, Blob):
        return sha256(part.data).hexdigest()
    if isinstance(part, Opaque):
        return digest_of(_dump(_substance(part.extra))).hex()
    return part.type


def _substance(value: object) -> object:
    """A hosted tool's item, without the fields that clients add and drop as they give it back."""
    if isinstance(value, list | tuple):
        return list(map(_substance, value))
    if not isinstance(value, Mapping):
        return value
    return {k: _substance(v) for k, v in value.items() if v and k not in _BOOKKEEPING}


def with_call_ids(message: Message, ids: Mapping[str, str]) -> Message:
    """A message whose results name their calls by the ids that `ids` gives for the client's."""
    if not any(result.call_id in ids for result in message.results):
        return message
    parts = [
        part.model_copy(update={"call_id": ids[part.call_id]})
        if isinstance(part, ToolResult) and part.call_id in ids
        else part
        for part in message.content
    ]
    return message.model_copy(update={"content": parts})


def _canonical(value: object) -> str:
    """JSON with sorted keys. An erased key sorts elsewhere, so its object counts as erased."""
    if ERASED not in (text := _dump(value)):
        return text
    return _dump(json.loads(text, object_hook=lambda it: ERASED if ERASED in "".join(it) else it))


def _arguments(call: ToolCall) -> object:
    try:
        return json.loads(call.arguments.strip() or "{}", parse_float=_number)
    except (ValueError, RecursionError):
        return call.arguments


def _number(text: str) -> float:
    """JavaScript writes 1.0 as 1."""
    number = float(text)
    return int(number) if number.is_integer() else number


def _without_hints(fields: dict[str, Any]) -> dict[str, Any]:
    """A message's or a part's fields, without those that only say how it was spelled."""
    entries = {
        format: stated
        for format, entry in fields.pop("extra", {}).items()
        if (stated := _stated(entry))
    }
    fields.pop("call_id", None)
    if "content" in fields:
        fields["content"] = list(map(_without_hints, fields["content"]))
    return fields | {"extra": entries} if entries else fields


def _stated(entry: object) -> object:
    if not isinstance(entry, Mapping):
        return entry
    return {
        key: value
        for key, value in entry.items()
        if value is not None
        and not (value is True and key.startswith("$"))
        and (key, value) != ("type", "message")
    }


def _fits(text: str, pieces: Sequence[str]) -> bool:
    """Whether the text is these pieces in order, with something between each two."""
    if len(pieces) == 1:
        return text == pieces[0]
    first, *middle, last = pieces
    if not (text.startswith(first) and text.endswith(last)):
        return False
    at = len(first)
    for piece in middle:
        if (found := text.find(piece, at + 1)) < 0:
            return False
        at = found + len(piece)
    return at < len(text) - len(last)
