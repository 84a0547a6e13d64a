"""Runs the finders over a text."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from redaction.accounts import find_cards, find_ibans
from redaction.assignments import find_named
from redaction.credentials import find_credentials
from redaction.emails import find_emails
from redaction.escapes import Unescaped, has_escapes
from redaction.ips import find_ips
from redaction.keys import find_keys
from redaction.phones import find_phones

# A finder yields each value's start and its end.
Finder = Callable[[str], Iterable[tuple[int, int]]]


def find_secrets(text: str) -> list[tuple[int, int]]:
    return find_keys(text) + find_named(text) + find_credentials(text)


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
_SHORTEST = {"card": 13, "secret": 10, "iban": 15, "phone": 9, "ip": 6, "hidden": 0}
_SHORT = 200
_MAY_HOLD_AT = re.compile(r"[@%&\\\uff20]")
_PERCENT = re.compile("%[0-9A-Fa-f]{2}")

Finding = tuple[int, int, str]  # A start, an end and a kind.


class Scanner:
    def __init__(self, kinds: Iterable[str], pattern: re.Pattern[str] | None) -> None:
        self.kinds = {kind: find for kind, find in FINDERS.items() if kind in kinds}
        self.pattern = pattern
        if pattern:
            self.kinds["hidden"] = self.find_pattern
        self.shortest = min(_SHORTEST.get(kind, 16) for kind in (*self.kinds, "email"))
        # Short texts, such as JSON's keys and the paths of files, come again and again.
        self._scan_short = lru_cache(maxsize=1024)(self._scan)

    def find(self, text: str) -> list[Finding]:
        return self._scan_short(text) if len(text) <= _SHORT else self._scan(text)

    def _scan(self, text: str) -> list[Finding]:
        if len(text) < self.shortest and not _MAY_HOLD_AT.search(text):
            return []
        if not has_escapes(text):
            return self._find(text, self.kinds)
        plain = Unescaped(text)
        findings = [
            (*plain.span(start, end), kind)
            for start, end, kind in self._find(plain.text, self.kinds)
        ]
        # What looks like an escape may be part of a value, as in LIKE '%4012...' or a password.
        again = ("card", "secret", "hidden") if _PERCENT.search(text) else ("hidden",)
        return findings + self._find(text, [it for it in again if it in self.kinds])

    def _find(self, text: str, kinds: Iterable[str]) -> list[Finding]:
        findings = []
        for kind in kinds:
            for start, end in self.kinds[kind](text):
                findings.append((start, end, kind))
        return findings

    def find_pattern(self, text: str) -> Iterator[tuple[int, int]]:
        for found in self.pattern.finditer(text) if self.pattern else ():
            yield found.span()
