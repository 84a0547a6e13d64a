"""Batches of messages, and the tags by which their parts are recognised in a view.

Each text opens and closes with a tag. A tag is a short word of letters, so that it outlasts masked
digits, a change of case, and a cut at either end.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

from haymow.messages import Message, Part, Reasoning, Resource, Text, ToolCall, ToolResult

_LETTERS = "bcdfghjklmnpqrstvwxz"
_DIGITS = 4
OPENING, CLOSING = "a", "o"
TAG = re.compile(f"zq([{_LETTERS}]{{{_DIGITS}}})([{OPENING}{CLOSING}])")
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')


def tag_for(number: int) -> str:
    base = len(_LETTERS)
    return "".join([_LETTERS[number // base**place % base] for place in reversed(range(_DIGITS))])


def text_in(part: Part) -> str:
    """Return all the text of a part in which a tag could be."""
    if isinstance(part, Text | Reasoning | Resource):
        return part.text or ""
    if isinstance(part, ToolResult):
        structured = [json.dumps(part.structured, ensure_ascii=False)] if part.structured else []
        return "\n".join([*map(text_in, part.content), *structured])
    return part.arguments if isinstance(part, ToolCall) else ""


def unescaped(text: str) -> str:
    """The text as a model reads it, through JSON's escapes."""
    return _ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text) if "\\" in text else text


def as_read(parts: Iterable[Part]) -> str:
    """All their text, in a form in which two versions of it can be compared."""
    return unescaped("\n".join(map(text_in, parts))).lower().strip()


def id_of(part: Part) -> str | None:
    """The id that pairs a call with its result. Other parts have none."""
    if type(part) is ToolResult:
        return part.call_id
    return part.id if type(part) is ToolCall else None


class Kind(Enum):
    INSTRUCTIONS = auto()
    REQUEST = auto()
    ROUND = auto()
    """A response with calls, and their results."""
    ANSWER = auto()
    MODEL_HELP = auto()
    """The answer to a question of the component's own."""


@dataclass(frozen=True, eq=False, slots=True)
class Origin:
    """A part as it was pushed. `batch` and `place` count batches and messages, and have gaps.

    `key` is its id, or the whole of a text with no tag, if no other part of its type has that.
    """

    tag: str | None
    key: str | None
    part: Part
    message: Message
    batch: int
    place: int
    size: int


@dataclass(frozen=True, eq=False, slots=True)
class Batch:
    """The messages that are pushed between two reads, such as a call and its results."""

    kind: Kind
    number: int
    turn: int
    messages: tuple[Message, ...]
    origins: tuple[Origin, ...]
    size: int  # in characters
