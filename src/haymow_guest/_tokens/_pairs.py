"""Describes a text by its pairs of neighbouring characters, which show where tokens end.

Characters fall into 16 classes, so that a pair is one byte. Each step is a single call on the whole
text, since a loop or a regular expression is many times slower in WebAssembly.
"""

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
_LETTER_GROUPS = (
    "a",
    "e",
    "i",
    "o",
    "u",
    "t",
    "h",
    "n",
    "r",
    "s",
    "ld",
    "cp",
    "mbg",
    "fwy",
    "jkqvxz",
)
_LETTERS = _classes(*(group + group.upper() for group in _LETTER_GROUPS))

# Runs within the pairs of shapes, for what grows with a run's length: a number takes a token for
# every three digits, and a long word is seldom one token.
RUNS = (b"\x33" * 3, b"\x11" * 3, b"\x11" * 5, b"\x11" * 8, b"\x11" * 12, b"\x22" * 3, b"\x44\x43")


def pairs(text: str) -> tuple[bytes, bytes]:
    """A byte for each pair of shapes, and one for each pair of letters."""
    # Zeros in base64 are the one run of a letter that is common, and they pack tightly.
    data = b"\n" + text.encode(errors="replace").replace(b"AAAAAAAA", b"AA")
    return _paired(data.translate(_SHAPES, _CONTINUATIONS)), _paired(data.translate(_LETTERS))


def _paired(classes: bytes) -> bytes:
    number = int.from_bytes(classes)
    return (number | number >> 4).to_bytes(len(classes))[1:]
