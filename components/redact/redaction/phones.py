"""Telephone numbers. They have no checksum, so only those written as one are found."""

import re
from collections.abc import Iterator

_PHONE = re.compile(
    r"""
    (?=[+(0-9]) (?<![0-9A-Za-z+]) (?<![0-9][-./])
    (?: (?P<american> (?:\+?1[ .-]?)? (?:\([2-9]\d\d\)\ ?|[2-9]\d\d[.-]) \d{3}[ .-]\d{4}
                    | \+1[ .-]?[2-9]\d\d[ .-]?\d{3}[ .-]?\d{4}
                    | (?<!\d\ ) [2-9]\d\d\ [2-9]\d\d\ \d{4} (?!\ \d) )
      | \+ (?!\d{4}-\d\d-\d\d|\d+\.\d{5}) [2-9] (?:\ ?\(0\))?
        (?:[ .-]?\(?\d\)?(?:\ ?\(0\))?){6,13} \d
      | (?<!\d\ ) (?!\d\d[.-]\d\d[.-]\d{4}) (?:\(0[1-9]\d{0,3}\)\ ?|0[1-9]\d{0,3}[ .-])
        \d(?:[ .-]?\d){5,8}
    ) (?![0-9A-Za-z]|[-.:]\d)
    """,
    re.VERBOSE | re.ASCII,
)
_NOT_DIALLED = re.compile(r"\(0\)|\D")
_LONGEST = 64  # characters, with those that the pattern looks ahead at


def find_phones(text: str) -> Iterator[tuple[int, int]]:
    end = 0
    while found := _PHONE.search(text, end):
        offset, end = 0, found.end()
        while found and _has_right_length(found):
            end = offset + found.end()
            yield offset + found.start(), end
            # The pattern does not match after a digit and a space. Here that digit ended a phone
            # number, so the rest is matched on its own.
            offset = end + 1
            found = _PHONE.match(text[offset : end + _LONGEST]) if text[end:offset] == " " else None


def _has_right_length(found: re.Match[str]) -> bool:
    if found["american"] or found[0].startswith("+"):
        return True
    return 10 <= len(_NOT_DIALLED.sub("", found[0])) <= 12
