"""Chinese, Japanese and Korean, counted by o200k's own words for them.

A token there can be a third of a character or ten, so no weight for a character comes near enough.
"""

import re

from haymow_guest._tokens._cjk_words import WORDS

SCRIPTS = "\u3000-\u30ff\u4e00-\u9fff\uac00-\ud7a3\uff01-\uff5e"  # with their punctuation
# The tokenizer joins a space or a mark to the letters after it, and line breaks to a mark.
_RUN = re.compile(rf"([ -/:-@\[-`{{-~]?[{SCRIPTS}]++\n{{0,2}})")
_STAND_IN = " a"  # one token, which keeps apart what stood on either side

_WORDS = frozenset(WORDS.split("|"))
_LONGEST = {word[:2]: len(word) for word in sorted(_WORDS, key=len)}  # by its first two characters


def take_words(text: str) -> tuple[str, int, str]:
    """The text with one token for each run, the runs' other tokens, and those of one character."""
    pieces = _RUN.split(text)
    runs = pieces[1::2]
    rest = _STAND_IN.join([f" {it}" if it[:1].isalpha() else it for it in pieces[::2]])
    joined, singles = "\0".join(runs), []
    at = tokens = 0
    while at < len(joined):
        size = _LONGEST.get(joined[at : at + 2], 1)
        while size > 1 and joined[at : at + size] not in _WORDS:
            size -= 1
        if size == 1:
            singles.append(joined[at])
        at += size
        tokens += 1
    return rest, tokens + 1 - 2 * len(runs) if runs else 0, "".join(singles)
