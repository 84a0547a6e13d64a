"""Tells a password with spaces in it from a sentence, or from a command after a variable."""

import re

# A word ends at an escaped line break, or at the quote that closes a string around the line.
_WORD = r"""(?:[^\s\\"'`]|\\(?![nr"])|["'`](?=\w))++"""
# One word counts only if it fills the line, and has more than ASCII: any other is read as a value.
_WORDS = re.compile(rf"{_WORD}(?:[ \t]++(?!#){_WORD})++|(?=[!-~]++[^\s!-~]){_WORD}(?![^\r\n\\])")
# In `PGPASSWORD=x psql -h db`, the password is the first word alone.
_COMMAND = re.compile(
    r"""\s(?: --?\w | [.~]{0,2}/ | [|<>$\\] | && | \w++= ) | ^\S++(?<=;)
      | ^\S++\s++(?: psql | pg_\w++ | mysql\w*+ | mongo\w*+ | redis-cli | docker\S*+ | kubectl | npm
          | npx | yarn | pnpm | node | python\S*+ | pytest | uv | ruby | rails | rake | bundle | php
          | java | mvn | cargo | go | make | bash | sh | sudo | env | exec | curl
          | bin/\S+ | \S+\.sh ) (?!\S)
    """,
    re.VERBOSE,
)
_SENTENCE = re.compile(
    r"""\b(?: pass(?:word|wort|phrase)s? | the | your | must | should | enter | invalid | least
        | char(?:acter)?s | encoded | hash(?:ed)? | optional | required | bytes | str | if | or )\b
      | [{}()\[\]<>|`=] | %s | [,:]\s""",
    re.VERBOSE | re.IGNORECASE,
)
_ODD_WORD = re.compile(r"[A-Za-z](?:[0-9]|[!#$&*+@^]++[A-Za-z0-9])|[0-9]{2}!*+\Z")
# A variable or a type that holds a password is named after it, or after what is done to it.
_PLAIN_WORD = re.compile(
    r"(?!.*(?:pass|pwd|secret|hash|crypt|text|char|word|value|prompt|default|hidden|masked|bool"
    r"|unknown|number|object|enabled|disabled|invalid|wrong|missing|empty|bytes))[a-z]{6,24}"
)
_LONGEST, _SHORTEST, _MOST_WORDS = 256, 6, 8


def rest_of_line(text: str, start: int) -> str | None:
    """Return the words from here to a comment or the line's end, unless they are a command."""
    found = _WORDS.match(text, start, start + _LONGEST)
    if not found or len(found[0]) < _SHORTEST or _COMMAND.search(found[0]):
        return None
    return (_WORDS.match(text, start) or found)[0]


def is_plain_word(value: str) -> bool:
    """Return whether a value is like `sunshine`, and not `Passwort`, `hashed` or `boolean`."""
    return bool(_PLAIN_WORD.fullmatch(value))


def is_passphrase(value: str, *, is_quoted: bool) -> bool:
    """Return whether words are like `p@ss w0rd!`, and not `At least 8 characters!`."""
    words = value.split()
    if len(words) > _MOST_WORDS or _SENTENCE.search(value):
        return False
    odd = sum(bool(_ODD_WORD.search(word)) for word in words if not word.isdigit())
    if is_quoted:
        return odd > 0 or bool(_ODD_WORD.search(words[-1]))
    return 2 * odd >= len(words)
