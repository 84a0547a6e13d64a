"""Tells a generated string from one made of words, such as a variable's name or a path."""

import re
from functools import lru_cache
from itertools import pairwise

# Each letter, and then those that often follow it in English and in code. Random letters make
# one of these pairs about half of the time.
_FOLLOWERS = """
    abcdfgiklmnprstuvwxy baeijlorsuy cacehiklorstuy dadegilorsuy eabcdefgilmnpqrstvwxy faefilorstuy
    gaeghilnorsu haeimortuy iabcdefglmnoprstvxz jaeosu kaeinsu ladefilopstuvy mabeilmopsuy
    nacdefgiklnopstuvy oabcdefgiklmnoprstuvwxy paehiloprstuy qlu racdefgiklmnoprstuvy
    sacehiklmopqstuwy tacehilmoprstuwy uabcdefgilmnprst vaeio waehinors xaceipt yeilmnopst zaeio
"""
_USUAL_PAIRS = {(it[0], second) for it in _FOLLOWERS.split() for second in it[1:]}
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_DIGITS = re.compile(r"[0-9]+")
_HEX = re.compile(r"(?:0x)?[0-9a-f-]{16,}|[0-9A-F-]{16,}|[\w-]+-[0-9a-f]{4}-[0-9a-f]{12}")
_VOWEL = re.compile("[aeiouy]")
# Three or more short parts in one case, each perhaps with a number: `pbkdf2_sha256_hash_v2`.
_SEPARATED = re.compile(
    r"[_./~-]*+(?:(?:(?:[A-Z]?[a-z]{1,10}+|[A-Z]{1,10}+)[0-9]{0,5}+|[0-9]{1,3}+[A-Za-z]?)"
    r"(?:[_./-]++|\Z)){3,}+"
)
_SAMPLE = 80


def looks_random(text: str) -> bool:
    text = text[:_SAMPLE]
    if len(set(text)) < 6:  # Such as xxxxxxxx, which stands in for a key.
        return False
    if _HEX.fullmatch(text):
        return True
    pieces = _PIECE.findall(text)
    if not pieces or _SEPARATED.fullmatch(text):
        return False
    in_words = sum(map(len, filter(_is_word, pieces)))
    # A name has a number or two in it. Each further one counts against it like a stray letter.
    strays = sum(map(len, pieces)) - in_words + max(len(_DIGITS.findall(text)) - 2, 0)
    return in_words < 1.2 * strays


@lru_cache(maxsize=4096)
def _is_word(piece: str) -> bool:
    piece = piece.lower()
    if len(piece) < 3 or not _VOWEL.search(piece):
        return False
    usual = sum(map(_USUAL_PAIRS.__contains__, pairwise(piece)))
    return len(piece) - 1 - usual <= len(piece) // 6
