"""Undoing the escapes of JSON text, so that a pattern can match it, and doing them again."""

import json
import re
from bisect import bisect_right
from contextlib import suppress
from functools import lru_cache

_ESCAPE = re.compile(
    r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\.", re.DOTALL
)
# What `Spelling` may substitute for an escaped control character. White space is tried first.
_CONTROLS = "\v\f\x1c\x1d\x1e\x1f" + "".join(map(chr, range(32)))


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def unescaped(body: str) -> str:
    """The text of a JSON string. An escape that is invalid or cut off stays as it is."""
    if "\\" not in body:
        return body
    with suppress(ValueError):
        return str(json.loads(f'"{body}"'))
    return _ESCAPE.sub(lambda found: _character(found[0]), body)


@lru_cache(maxsize=4096)
def _character(escape: str) -> str:
    with suppress(ValueError):
        return str(json.loads(f'"{escape}"'))
    return escape


class Spelling:
    """A text with its escapes undone, all but those of a quote and a backslash.

    Left as it is, the `n` of an escaped line break would be part of the next word.
    """

    def __init__(self, text: str) -> None:
        # An escape must come back as an escape, so it never shows as a character that is there.
        self._free = dict.fromkeys(c for c in _CONTROLS if c not in text)
        self._shown: dict[str, str] = {}
        self._undone: dict[str, str] = {}
        self.plain = _ESCAPE.sub(self._undo, text)

    def escape(self, plain: str) -> str:
        return plain.translate({ord(shown): escape for escape, shown in self._shown.items()})

    def _undo(self, found: re.Match[str]) -> str:
        if (written := found[0]) not in self._undone:
            self._undone[written] = self._show(written)
        return self._undone[written]

    def _show(self, written: str) -> str:
        character = _character(written)
        if len(character) != 1 or "\ud800" <= character <= "\udfff":
            return written
        escape = quoted(character)[1:-1]
        if character < " " and escape not in self._shown and self._free:
            self._shown[escape] = character if character in self._free else next(iter(self._free))
            del self._free[self._shown[escape]]
        return self._shown.get(escape, escape)


class Unescaped:
    """A text with the same escapes undone as in `Spelling`, and the way back to its positions."""

    def __init__(self, written: str) -> None:
        # After each escape: the length of the plain text so far, and how much longer it was.
        self._ends, self._shifts = [0], [0]
        self.plain = _ESCAPE.sub(self._undo, written)

    def _undo(self, found: re.Match[str]) -> str:
        character = _character(found[0])
        if len(character) != 1 or character in '"\\' or "\ud800" <= character <= "\udfff":
            return found[0]
        self._shifts.append(self._shifts[-1] + len(found[0]) - 1)
        self._ends.append(found.end() - self._shifts[-1])
        return character

    def written_at(self, position: int) -> int:
        return position + self._shifts[bisect_right(self._ends, position) - 1]
