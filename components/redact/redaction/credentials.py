"""Secrets that their place gives away: in a URL, in a cookie, or after a command's option."""

import re
from collections.abc import Iterator

from redaction.randomness import looks_random
from redaction.stand_ins import is_reference, is_stand_in

# A password may hold a slash, unless it reads as a port and a path. It may hold an @ as well,
# except in a web address, whose path often has one.
_IN_URL = re.compile(
    r""":// [^\s/:@"]{0,128}+ :
    ( (?![0-9]++[/?#\\',)]|[$%{<:/]) [^\s"'@]{1,256}+ (?=@) (?![^\s/"]{1,256}@)
    | [^\s/?"]{1,256} ) @(?=[\w\[])""",
    re.VERBOSE,
)
_IN_OTHER_URL = re.compile(
    r""":(?<!http:)(?<!https:)// [^\s/:@"]{0,128}+ : (?![0-9]++/|[$%{<:/])
    ( [^\s"',?]{1,256} ) @(?=[\w\[])""",
    re.VERBOSE,
)
_COOKIES = re.compile(r"""ookie["']?: ?["']?[\w.-]++=[^\n"']*+""")
_COOKIE_VALUE = re.compile(r"=([^\s;]{16,}+)")
_AFTER_CURL = re.compile(r""" (?:-u|--user)[ =]?["']?[A-Za-z][\w.@+-]{0,128}+:([^\s"']{6,256})""")
_AFTER_MYSQL = re.compile(r"""mysql[^\n|;]{0,200}? -p["']?(?![0-9]+:)([^\s"']{4,256})""")


def find_credentials(text: str) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    if "@" in text and "://" in text:
        spans += [*_literals(_IN_URL, text), *_literals(_IN_OTHER_URL, text)]
    for header in _COOKIES.finditer(text) if "ookie" in text else ():
        values = _COOKIE_VALUE.finditer(text, *header.span())
        spans += (found.span(1) for found in values if looks_random(found[1]))
    if "curl " in text:
        spans += _literals(_AFTER_CURL, text)
    if "mysql" in text:
        spans += _literals(_AFTER_MYSQL, text)
    return spans


def _literals(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, int]]:
    for found in pattern.finditer(text):
        if not is_reference(found[1]) and not is_stand_in(found[1]):
            yield found.span(1)
