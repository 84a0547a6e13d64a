"""An upper estimate of the host memory that a message takes, made before it is built."""

from collections.abc import Iterator
from itertools import compress, repeat
from sys import getsizeof
from typing import Any

from _haymow_wire import WitValue
from _haymow_wire.content import v60, v61
from _haymow_wire.jsontext import split_strings

_OBJECT = 500  # A message or a part, with its dict.
_JSON_VALUE = 150  # Bytes for one value, parsed and frozen: "[]" becomes a whole list.
# Structured content is frozen in place, so it costs only what CPython allocates. These are the
# bytes for each punctuation character outside strings: "{" is a dict, "[" a list, "," a slot in
# either with a number in it, and ":" the extra size of a dict's slot.
_PUNCTUATION = {"{": 168, "[": 136, ",": 42, ":": 16}
_STRING = 56  # A string takes this much more than a number, without its characters.
_KEY = 250  # The parser shares equal keys, but each new one enters its table too.
# No footprint is more than this many times what a `Source` charges for reading the message.
MOST_GROWTH = 1000
_CONTROLS = bytes(range(32))


def footprint(raw: WitValue) -> int:
    parts = raw[1]
    if len(parts) == 1 and type(parts[0][1]) is str:
        return 2 * _OBJECT + getsizeof(parts[0][1])
    return _OBJECT + _size(parts) + sum(map(_growth, parts))


def _size(value: Any) -> int:
    if isinstance(value, tuple):
        return _OBJECT // 2 + sum(map(_size, value))
    return getsizeof(value)


def _growth(part: WitValue) -> int:
    """How much more a part takes once the JSON in its strings is parsed, or its text escaped."""
    case, payload = part
    match case:
        case "blob":
            return _parsed(v61.unseal(part) or "")
        case "text":
            return 0 if isinstance(payload, str) else _parsed(v60.unseal(part) or "")
        case "tool-input":
            return _escaped("".join(strings_in(payload)))
        case "tool-output" if isinstance(payload[0], tuple):
            return sum(_structured(text) for _, text in payload[1])
        case "tool-output":
            return _parsed(payload[3]) if payload[3].startswith(v60.PACKED_START) else 0
    return sum(map(_parsed, strings_in(payload)))


def _width(text: str) -> int:
    """Return the most bytes per character: one wide character widens a whole Python string."""
    return 1 if text.isascii() else 4


def _parsed(text: str) -> int:
    if not text.lstrip().startswith(("{", "[", '"')):
        return 0
    outside = ("".join(pieces[::2]) for pieces in split_strings(text))
    values = sum(piece.count(char) for piece in outside for char in ",[{")
    return _characters(text) + _JSON_VALUE * values


def _structured(text: str) -> int:
    """Estimate parsed structured content more tightly than `_parsed`, so that large tables fit."""
    if not text.lstrip().startswith(("{", "[", '"')):
        return 0
    size = _characters(text)
    for pieces in split_strings(text):
        outside, strings = "".join(pieces[::2]), pieces[1::2]
        size += sum(outside.count(char) * each for char, each in _PUNCTUATION.items())
        size += _STRING * max(len(strings) - outside.count(":"), 0)
        is_key = map(str.startswith, map(str.lstrip, pieces[2::2]), repeat(":"))
        size += _KEY * len(set(compress(strings, is_key)))
    return size


def _characters(text: str) -> int:
    return len(text) * (4 if "\\u" in text else _width(text))


def _escaped(text: str) -> int:
    data = text.encode()
    controls = len(data) - len(data.translate(None, _CONTROLS))
    return (len(data) + 5 * controls + sum(map(text.count, '"\\'))) * _width(text)


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from strings_in(item)
