"""Describes a text by its pairs of neighbouring characters, which show where tokens end.

Characters fall into 16 classes, so that a pair is one byte. Each step is a single call on the whole
text, since a loop or a regular expression is many times slower in WebAssembly.
"""

import re
from string import ascii_lowercase, ascii_uppercase, digits


def _classes(*groups: str) -> bytes:
    """A table for `bytes.translate`. What is in no group is of class 0."""
    table = bytearray(256)
    for number, group in enumerate(groups, 1):
        for character in group:
            table[ord(character)] = number
    return bytes(table)


def _between(first: int, last: int) -> str:
    return "".join(map(chr, range(first, last + 1)))


# Outside ASCII, a character is known by its first byte in UTF-8.
_CONTINUATIONS = bytes(range(0x80, 0xC0))
_SHAPES = _classes(
    *(ascii_lowercase, ascii_uppercase, digits, " ", "\r\n", "\t", "\"'`", "._/", ",;:"),
    *("([{", ")]}", "-=*#", "!$%&+<>?@^|~", _between(0xC0, 0xDF), _between(0xE0, 0xFF)),
)
# Pairs of letters tell English, whose words are whole tokens, from other languages and from noise.
_LETTER_GROUPS = "a e i o u t h n r s ld cpq mbv fgwy jkxz"
_LETTERS = _classes(*(it + it.upper() for it in _LETTER_GROUPS.split()))
# The same tells Russian from its neighbours. A Cyrillic letter is known by its second byte.
_CYRILLIC_GROUPS = "а о е и ыэюяё ьй т н с р лв кгх мпб дзж чшщцу"  # noqa: RUF001
_CYRILLIC = _classes(*(it.encode()[1::2].decode("latin-1") for it in _CYRILLIC_GROUPS.split()))

# Runs within the pairs of shapes, for what grows with a run's length: a number takes a token for
# every three digits, and a long word is seldom one token.
RUNS = (b"\x33" * 3, b"\x11" * 8, b"\x11" * 12, b"\x22" * 3, b"\x44\x43")
# A word or a number after a space. None takes less than a token.
WORD_STARTS = (b"\x41", b"\x42", b"\x43")

_REPEATED = re.compile(rb"([A-Za-z])\1{7,}+")


def pairs(text: str) -> tuple[bytes, bytes, bytes]:
    """A byte for each pair of shapes, for each of Latin letters, and for each of Cyrillic."""
    data = b"\n" + text.encode(errors="replace")
    shapes = data.translate(_SHAPES, _CONTINUATIONS)
    if b"AAAAAAAA" in data or b"\1" * 32 in shapes or b"\2" * 32 in shapes:
        data = _REPEATED.sub(_as_digits, data)
        shapes = data.translate(_SHAPES, _CONTINUATIONS)
    is_cyrillic = len(data) > len(shapes) and data.count(0xD0) > len(data) // 32
    cyrillic = _paired(data.translate(_CYRILLIC, b"\xd0\xd1")) if is_cyrillic else b""
    return _paired(shapes), _paired(data.translate(_LETTERS)), cyrillic


def _as_digits(run: re.Match[bytes]) -> bytes:
    """A number of as many tokens as a repeated letter, which is padding or the zeros of base64."""
    to_a_token = 8 if run[1] in b"afloxAFX" else 4 if run[1] in b"bcdehikmrsvyBCEILMOY" else 2
    return b"000" * (len(run[0]) // to_a_token)


def _paired(classes: bytes) -> bytes:
    number = int.from_bytes(classes)
    return (number | number >> 4).to_bytes(len(classes))[1:]
