"""The ids, paths and identifiers in a text, and how much use the conversation has made of each."""

import heapq
import re
import string
from collections import Counter
from itertools import repeat

# What one mention adds to a name's score, and what is left of a score after each edit.
SAID, RETURNED, FADING = 3.0, 1.0, 0.85
MOST_NAMES = 4000
SCANNED = 40_000  # The characters that are read of one text.
SCANNED_IN_EDIT = 400_000  # The same for one edit, which reads the newest texts first.

_IN_WORDS = (string.ascii_letters + string.digits + "_./@+-").encode()
_TO_SPACES = bytes(byte if byte in _IN_WORDS else 32 for byte in range(256))
_is_name = re.compile(r"[\d_/.@]|[a-z][A-Z]|^[A-Z]+$").search
# Half a link, or half of a filter's placeholder, is of no use.
_WHOLE = re.compile(r"https?://[^\s\"'<>`)\]\\]{1,300}"), re.compile(r"\[[a-z_]+-[0-9a-f]{12}\]")


def names_in(text: str) -> dict[str, int]:
    """Each name, with how often it comes."""
    text, found = text[:SCANNED], dict[str, int]()
    for pattern in _WHOLE if "[" in text or "://" in text else ():
        if whole := pattern.findall(text):
            found |= dict.fromkeys(whole, 1)
            text = pattern.sub(" ", text)
    words = text.encode(errors="replace").translate(_TO_SPACES).decode().split()
    words = [it for it in words if len(it) > 4 and not (it.isalpha() and it.islower())]
    for word, count in Counter(words).items() if len(words) > 8 else zip(words, repeat(1)):
        name = word.strip("./@+-")
        if 4 < len(name) <= 160 and _is_name(name) and name.strip("_"):
            found[name] = found.get(name, 0) + count
    return found


class Names:
    """What has come up most, and most lately, is the best guess at what will be used next."""

    def __init__(self) -> None:
        self.scores: dict[str, float] = {}
        self._found: dict[str, dict[str, int]] = {}  # By text, for the edit in progress.
        self._scanned = 0

    def of(self, text: str) -> dict[str, int]:
        if text not in self._found:
            self._scanned += min(len(text), SCANNED)
            self._found[text] = names_in(text) if self._scanned <= SCANNED_IN_EDIT else {}
        return self._found[text]

    def learn(self, text: str, weight: float) -> None:
        scores = self.scores
        for name, count in self.of(text).items():
            scores[name] = scores.get(name, 0) + weight * count**0.5

    def end_edit(self) -> None:
        best = heapq.nlargest(MOST_NAMES, self.scores, key=self.scores.__getitem__)
        self.scores = {name: self.scores[name] * FADING for name in best}
        self._found, self._scanned = {}, 0
