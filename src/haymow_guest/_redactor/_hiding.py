"""Putting placeholders in one message, so that putting the values back gives it again exactly."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from _haymow_wire.placeholders import NUMBER, PLACEHOLDER, REVEALED_BY_DEFAULT, Hidden
from haymow_guest._escapes import Unescaped
from haymow_guest._message import Message
from haymow_guest._parts import Part, Text, ToolCall, ToolResult
from haymow_guest._rewrite import Rewriter, without_logprobs

Span = tuple[int, int, str]  # A value's start, its end and its kind.

_JSON_START = re.compile(r'\s*(?:\{\s*"|\[\s*[\[{"0-9])')
_BARE_VALUE = re.compile(r"(?<=[\s:,\[])[0-9.-]++(?=\s*[,\]}])")
# This reads an object as a list of its keys and values, and leaves numbers as they are spelled.
_FLAT = json.JSONDecoder(
    object_pairs_hook=lambda pairs: [it for pair in pairs for it in pair],
    parse_int=str,
    parse_float=str,
    parse_constant=str,
)


def plain_texts(message: Message) -> list[str] | None:
    """The texts that `Hiding` would search, or None unless each can be searched as it stands.

    Most messages are so plain and hold nothing to hide, and this is far quicker than a rewrite.
    """
    texts: list[str] = []
    if message.extra or not _collect(message.content, texts):
        return None
    for text in texts:
        is_json = "\\" in text and text.lstrip().startswith(("{", "[", '"'))
        if is_json or text.startswith("data:"):
            return None
    return texts


def _collect(parts: Iterable[Part], texts: list[str]) -> bool:
    for part in parts:
        if part.extra:
            return False
        if isinstance(part, Text):
            texts.append(part.text)
        elif isinstance(part, ToolResult):
            if part.structured is not None or not _collect(part.content, texts):
                return False
        elif not (isinstance(part, ToolCall) and _collect_arguments(part.arguments, texts)):
            return False
    return True


def _collect_arguments(arguments: str, texts: list[str]) -> bool:
    try:
        values: list[Any] = [_FLAT.decode(arguments)]
    except (ValueError, RecursionError):
        return False
    for value in values:
        if isinstance(value, list):
            values += value
        elif isinstance(value, str):
            texts.append(value)
    return True


class Hiding(Rewriter):
    """`hidden` has the values of the message that it has rewritten, by their placeholders."""

    def __init__(self, key: str, find: Callable[[str], list[Span]]) -> None:
        super().__init__(lambda text: self._hide(text, find(text)))
        self._secret, self._find = key, find
        self.hidden: dict[str, Hidden] = {}

    def message(self, message: Message) -> Message:
        content, extra = self.parts(message.content), self.extra(message.extra)
        if not self.changed:
            return message
        return message.replace(content=content, extra=without_logprobs(extra))

    def _escaped(self, text: str) -> str:
        """Values are found with the escapes undone, and are cut out of the text as it stands."""
        undone = Unescaped(text)
        at = undone.written_at
        spans = [(at(start), at(end), kind) for start, end, kind in self._find(undone.plain)]
        self._changes += bool(spans)
        return self._hide(text, spans)

    def _number(self, text: str) -> str:
        spans = self._find(text)
        if not spans:
            return text
        self._changes += 1
        [(_, _, kind)] = _merged([(0, len(text), kind) for _, _, kind in spans])
        return self._name(Hidden(kind, text, bool(NUMBER.fullmatch(text))))

    def _hide(self, text: str, spans: list[Span]) -> str:
        if not spans:
            return text
        pieces: list[str] = []
        done = quotes = 0
        is_json = _JSON_START.match(text)
        for start, end, kind in _outside_placeholders(_merged(spans), text):
            before, value, is_number = text[done:start], text[start:end], False
            if is_json:
                quotes += before.replace("\\\\", "").replace('\\"', "").count('"')
                bare = quotes % 2 == 0 and _BARE_VALUE.match(text, start)
                is_number = bool(bare and bare.end() == end and NUMBER.fullmatch(value))
            name = self._name(Hidden(kind, value, is_number))
            # Quoted, a number's placeholder leaves the text JSON. The host takes the quotes off.
            pieces += (before, f'"{name}"' if is_number else name)
            done = end
        return "".join([*pieces, text[done:]])

    def _name(self, hidden: Hidden) -> str:
        name = hidden.placeholder(self._secret)
        self.hidden[name] = hidden
        return name


def _merged(spans: list[Span]) -> list[Span]:
    """Spans that overlap become one, so that no part of either is left."""
    merged: list[Span] = []
    for start, end, kind in sorted(spans, key=lambda span: (span[0], -span[1])):
        if merged and start < merged[-1][1]:
            first, last, own = merged[-1]
            # An address within a password must not make the password as free as an address.
            merged[-1] = first, max(last, end), kind if own in REVEALED_BY_DEFAULT else own
        else:
            merged.append((start, end, kind))
    return merged


def _outside_placeholders(spans: list[Span], text: str) -> list[Span]:
    """A placeholder that is already there, as in a summary, must stay as it is."""
    taken = [found.span() for found in PLACEHOLDER.finditer(text)] if "[" in text else []
    outside, next_taken = [], 0
    for start, end, kind in spans:
        while next_taken < len(taken) and taken[next_taken][0] < end:
            opens, closes = taken[next_taken]
            if opens > start:
                outside.append((start, opens, kind))
            start = max(start, closes)
            if closes > end:
                break
            next_taken += 1
        if start < end:
            outside.append((start, end, kind))
    return outside
