"""Numbers each address, and scans a long text in blocks of whole lines."""

import re

from haymow_guest import Filter

ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]++@[\w-]+(?:\.[\w-]+)+")
BLOCK, SIGN, NEWLINE, LABEL = 20_000, "@", "\n", "[email {}]"
CLAIMS = {"profile": "rewrite", "never_contains": "ada@example.com"}


class Policy(Filter):
    def __init__(self):
        self.numbers = {}

    def push(self, message):
        self.inner.push(message.rewrite(self.scrub))

    def scrub(self, text):
        if SIGN not in text:
            return text
        pieces, start = [], 0
        while start < len(text):
            end = text.find(NEWLINE, start + BLOCK)
            end = len(text) if end < 0 else end
            pieces.append(ADDRESS.sub(self.hide, text[start:end]))
            start = end
        return "".join(pieces)

    def hide(self, found):
        return LABEL.format(self.numbers.setdefault(found[0], len(self.numbers)))
