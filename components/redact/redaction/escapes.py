"""Decodes the escapes in a text, and maps positions in the result back to the original."""

import re
from bisect import bisect_right
from functools import lru_cache
from html import unescape
from urllib.parse import unquote

_ESCAPE = re.compile(
    r"""
    %(?:25){0,2}[0-7][0-9A-Fa-f]                          # in a URL, up to three times over
    | %[C-Fc-f][0-9A-Fa-f](?:%[89ABab][0-9A-Fa-f]){1,3}
    | &(?:\#[0-9]{2,5}|\#[xX][0-9A-Fa-f]{2,4}|commat|period|nbsp);
    | \\\\{0,7}+(?:u[0-9A-Fa-f]{4}|x[0-9A-Fa-f]{2}|[nrt/_@.])  # JSON, a repr, Markdown
    | \x1b\[[0-9;]{0,20}[mK]                              # a terminal's colours
    | \xad | \u200b | \u200c | \u200d | \u2060 | \ufeff   # invisible
    """,
    re.VERBOSE,
)
# Full-width forms, and unusual spaces and dashes, are replaced one for one, so no position moves.
_LOOKALIKE = re.compile(
    "[\xa0\u2007\u2009\u202f\u2010-\u2013\u3000\uff0b\uff0d-\uff19\uff20-\uff5a]"
)
_UNUSUAL = re.compile(_LOOKALIKE.pattern[:-1] + "\xad\u200b-\u200d\u2060\ufeff]")
_PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_PLAIN |= dict.fromkeys((0xA0, 0x2007, 0x2009, 0x202F, 0x3000), ord(" "))
_PLAIN |= dict.fromkeys(range(0x2010, 0x2014), ord("-"))
_ASCII = bytes(range(128))
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


class Unescaped:
    def __init__(self, written: str) -> None:
        # These hold the start and end of each escape, in the decoded text and in the original.
        self._places, self._written = [0], [0]
        pieces: list[str] = []
        end = length = 0
        for found in _ESCAPE.finditer(written):
            start, meaning = found.start(), _meaning(found[0])
            pieces += (written[end:start], meaning)
            length += start - end + len(meaning)
            end = found.end()
            self._places += (length - len(meaning), length)
            self._written += (start, end)
        text = "".join([*pieces, written[end:]])
        self.text = text.translate(_PLAIN) if _has_lookalike(text) else text

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Where `text[start:end]` was written."""
        first = bisect_right(self._places, start) - 1
        last = bisect_right(self._places, end - 1) - 1
        start += self._written[first] - self._places[first]
        if last % 2:  # It ends with an escape.
            return start, self._written[last + 1]
        return start, end + self._written[last] - self._places[last]


def has_escapes(text: str) -> bool:
    if not text.isascii() and _UNUSUAL.search(_beyond_ascii(text)):
        return True
    for opening in "\\%&\x1b":
        at = text.find(opening) if opening in text else -1
        while at >= 0:
            if _ESCAPE.match(text, at):
                return True
            at = text.find(opening, at + 1)
    return False


def _has_lookalike(text: str) -> bool:
    return not text.isascii() and bool(_LOOKALIKE.search(_beyond_ascii(text)))


def _beyond_ascii(text: str) -> str:
    """Most texts have few such characters, and picking them out is quicker than a search."""
    return text.encode(errors="replace").translate(None, _ASCII).decode()


@lru_cache(maxsize=4096)
def _meaning(escape: str) -> str:
    match escape[0]:
        case "%":
            return chr(int(escape[-2:], 16)) if escape.count("%") == 1 else unquote(escape)[0]
        case "&":
            return unescape(escape)
        case "\\":
            code = escape.lstrip("\\")
            return chr(int(code[1:], 16)) if code[1:] else _CONTROLS.get(code, code)
    return ""
