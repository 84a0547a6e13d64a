"""Runs the finders over a text."""

import re
from collections.abc import Callable, Iterable, Iterator

from redaction.accounts import find_cards, find_ibans
from redaction.credentials import find_secrets
from redaction.emails import find_emails
from redaction.escapes import Unescaped, has_escapes
from redaction.ips import find_ips
from redaction.phones import find_phones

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

Finding = tuple[int, int, str]  # A start, an end and a kind.


class Scanner:
    def __init__(self, kinds: Iterable[str], pattern: re.Pattern[str] | None) -> None:
        self.kinds = {kind: find for kind, find in FINDERS.items() if kind in kinds}
        self.pattern = pattern
        if pattern:
            self.kinds["hidden"] = self.find_pattern
        self.shortest = min(_SHORTEST.get(kind, 16) for kind in (*self.kinds, "email"))

    def find(self, text: str) -> list[Finding]:
        if len(text) < self.shortest and not _MAY_HOLD_AT.search(text):
            return []
        if not has_escapes(text):
            return self._find(text, self.kinds)
        plain = Unescaped(text)
        findings = [
            (*plain.span(start, end), kind)
            for start, end, kind in self._find(plain.text, self.kinds)
        ]
        # Scan the original too: in LIKE '%4012...', what looks like an escape starts a number.
        return findings + self._find(text, [it for it in ("card", "hidden") if it in self.kinds])

    def _find(self, text: str, kinds: Iterable[str]) -> list[Finding]:
        return [(start, end, kind) for kind in kinds for start, end, _ in self.kinds[kind](text)]

    def find_pattern(self, text: str) -> Iterator[tuple[int, int, str]]:
        for found in self.pattern.finditer(text) if self.pattern else ():
            yield *found.span(), found[0]
