"""Finds each address by walking out from its @, for the host to put back."""

from haymow_guest import Redactor

SIGN, DOT, INSIDE, KIND = "@", ".", "._+-", "email"
CLAIMS = {"profile": "rewrite", "never_contains": "ada@example.com"}


class Policy(Redactor):
    def find(self, text):
        at = text.find(SIGN)
        while at >= 0:
            start, end = at, at + 1
            while start > 0 and self.belongs(text[start - 1]):
                start -= 1
            while end < len(text) and self.belongs(text[end]):
                end += 1
            end = at + len(text[at:end].rstrip(DOT))
            if start < at and DOT in text[at:end]:
                yield start, end, KIND
            at = text.find(SIGN, end)

    def belongs(self, character):
        return character.isascii() and (character.isalnum() or character in INSIDE)
