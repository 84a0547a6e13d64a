"""Runs the finders over a text, and replaces what they find."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from redaction.accounts import find_cards, find_ibans
from redaction.credentials import find_secrets
from redaction.emails import find_emails
from redaction.escapes import Unescaped, has_escapes
from redaction.ips import find_ips
from redaction.phones import find_phones
from redaction.placeholders import PLACEHOLDER

# A finder yields each value's start, its end, and its normalised spelling.
Finder = Callable[[str], Iterator[tuple[int, int, str]]]

FINDERS: dict[str, Finder] = {
    "email": find_emails,
    "card": find_cards,
    "secret": find_secrets,
    "phone": find_phones,
    "iban": find_ibans,
    "ip": find_ips,
}
# These are the shortest lengths of each kind. A shorter text, common in JSON, is skipped unless it
# may hold an @, even an escaped one.
_SHORTEST = {"card": 13, "secret": 16, "iban": 15, "phone": 9, "ip": 6, "hidden": 0}
_MAY_HOLD_AT = re.compile(r"[@%&\\\uff20]")
_JSON_START = re.compile(r'\s*(?:\{\s*"|\[\s*[\[{"0-9])')
_JSON_NUMBER = re.compile(r"(?<=[\s:,\[])[0-9.]++(?=\s*[,\]}])")


class Finding(NamedTuple):
    start: int
    end: int
    kind: str
    value: str


class Scanner:
    def __init__(self, kinds: Iterable[str], pattern: re.Pattern[str] | None) -> None:
        self.kinds = {kind: find for kind, find in FINDERS.items() if kind in kinds}
        self.pattern = pattern
        if pattern:
            self.kinds["hidden"] = self.find_pattern
        self.shortest = min(_SHORTEST.get(kind, 16) for kind in (*self.kinds, "email"))

    def replace(self, text: str, placeholder: Callable[[str, str], str]) -> str:
        if len(text) < self.shortest and not _MAY_HOLD_AT.search(text):
            return text
        if not (findings := self.find(text)):
            return text
        pieces: list[str] = []
        end = quotes = 0
        is_json = _JSON_START.match(text)
        for found in _merged(findings):
            before, name = text[end : found.start], placeholder(found.kind, found.value)
            if is_json:  # It stays JSON if a number's placeholder is quoted.
                quotes += before.replace("\\\\", "").replace('\\"', "").count('"')
                number = quotes % 2 == 0 and _JSON_NUMBER.match(text, found.start)
                name = f'"{name}"' if number and number.end() == found.end else name
            pieces += (before, name)
            end = found.end
        return "".join([*pieces, text[end:]])

    def find(self, text: str) -> list[Finding]:
        if not has_escapes(text):
            return self._find(text, self.kinds)
        plain = Unescaped(text)
        findings = [
            Finding(*plain.span(start, end), kind, value)
            for start, end, kind, value in self._find(plain.text, self.kinds)
        ]
        # Scan the original too: in LIKE '%4012...', what looks like an escape starts a number.
        return findings + self._find(text, [it for it in ("card", "hidden") if it in self.kinds])

    def _find(self, text: str, kinds: Iterable[str]) -> list[Finding]:
        return [
            Finding(start, end, kind, value)
            for kind in kinds
            for start, end, value in self.kinds[kind](text)
        ]

    def find_pattern(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Find matches of PATTERN, except inside placeholders, which a model may have repeated."""
        outside = PLACEHOLDER.sub(lambda it: "\0" * len(it[0]), text)
        for found in self.pattern.finditer(text) if self.pattern else ():
            if outside[found.start() : found.end()].strip("\0"):
                yield *found.span(), found[0]


def _merged(findings: list[Finding]) -> list[Finding]:
    """Findings that overlap become one, so that no part of either is left."""
    merged: list[Finding] = []
    for found in sorted(findings, key=lambda it: (it.start, -it.end)):
        if not merged or found.start >= merged[-1].end:
            merged.append(found)
        elif found.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=found.end)
    return merged
