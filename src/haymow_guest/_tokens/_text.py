"""The tokens of a text: a weight for each pair of characters, and one for each outside ASCII."""

from functools import lru_cache
from zlib import adler32

from haymow_guest._tokens import _weights
from haymow_guest._tokens._cjk import take_words
from haymow_guest._tokens._pairs import RUNS, WORD_STARTS, pairs

UNIT = 64  # of `_weights`
# A longer text is judged by a sample of this length, so that the time has a ceiling.
LONG = 1 << 19
_LONG_CJK = 1 << 16  # Its words are counted one by one, which is slower.
_REMEMBERED = 1 << 16  # A longer text is not kept alive to save weighing it again.
_WINDOWS = 512
_GOLDEN = 0.6180339887498949

_ASCII = bytes(range(128))
_RUNS = tuple(zip(RUNS, _weights.RUNS, strict=True))
_UNLISTED = 4 * UNIT  # Beyond the table, each byte of UTF-8 is a token.
_WORD = 70  # A token that was counted, with the margin that the weights have.
_NOT_CJK = bytes(set(range(256)) - {*range(0xE3, 0xEE)})  # first bytes in UTF-8


def _by_code_point() -> bytes:
    table = bytearray().join(bytes([weight]) * 64 for weight in _weights.BLOCKS)
    for weight, characters in _weights.CHARACTERS.items():
        for character in characters:
            table[ord(character)] = weight
    return bytes(table)


def _beyond_one_token() -> bytes:
    """A rare character is cut into bytes. The weights list those that are a token by themselves."""
    table = bytearray().join(bytes([max(weight - UNIT, 0)]) * 64 for weight in _weights.BLOCKS)
    for character in "".join([_ASCII.decode(), *_weights.CHARACTERS.values(), "\u3000"]):
        table[ord(character)] = 0
    return bytes(table)


_CHARACTERS, _RARE = _by_code_point(), _beyond_one_token()


def text_tokens(text: str) -> int:
    return _remembered(text) if len(text) <= _REMEMBERED else _tokens(text)


def _tokens(text: str) -> int:
    if not text:
        return 0
    if len(text) > LONG:
        return text_tokens(sample(text)) * len(text) // LONG
    if text.isascii() or not (cjk := len(text.encode(errors="replace").translate(None, _NOT_CJK))):
        return _weighed(text, 0)
    if cjk > _LONG_CJK:
        return text_tokens(sample(text, _LONG_CJK)) * len(text) // _LONG_CJK
    rest, words, singles = take_words(text)
    return _weighed(rest, words * _WORD + _sum(singles.translate(_RARE).encode("latin-1")))


# A text is often weighed several times in a row, as when it is admitted or shortened.
_remembered = lru_cache(maxsize=4)(_tokens)


def _weighed(text: str, weight: int) -> int:
    shapes, letters, cyrillic = pairs(text)
    weight += _sum(shapes.translate(_weights.SHAPES) + letters.translate(_weights.LETTERS))
    for run, each in _RUNS:
        weight += each * shapes.count(run)
    if not text.isascii():
        weight += _sum(cyrillic.translate(_weights.CYRILLIC))
        wide = text.encode(errors="replace").translate(None, _ASCII).decode()
        listed = wide.translate(_CHARACTERS).encode("latin-1", "ignore")
        weight += _sum(listed) + _UNLISTED * (len(wide) - len(listed))
    return max(-(-weight // UNIT), 1 + sum(map(shapes.count, WORD_STARTS)))


def sample(text: str, length: int = LONG) -> str:
    """Characters from all over a longer text, at uneven steps in case it repeats itself."""
    step, window = len(text) // _WINDOWS, length // _WINDOWS
    starts = (n * step + int(n * _GOLDEN % 1 * (step - window)) for n in range(_WINDOWS))
    return "".join([text[start : start + window] for start in starts])


def _sum(data: bytes) -> int:
    """Several times as fast as `sum`. Adler-32's low half is the sum, for up to 256 bytes."""
    total = 0
    for start in range(0, len(data), 256):
        total += adler32(data[start : start + 256], 0) & 0xFFFF
    return total
