"""Secrets that their place gives away: in a URL, a cookie, a command or a statement of SQL."""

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
# A shell's word, in quotes or bare. A bare one that starts with a dash is the next option.
_WORD = r"""(?: '([^'\n]{4,256})' | "([^"\n]{4,256})" | ([^\s"'`-][^\s"'`]{3,255}) )"""
_QUOTED = r"""(?: '([^'\n]{4,256})' | "([^"\n]{4,256})" )"""
_OPTIONS = r"\b [^\n|;]{0,200}? [ ]"
_GAP = r"\s{1,40}+"
_NETRC_FIELD = rf"(?:{_GAP}(?:login|account|port|protocol){_GAP}(?!and\s|or\s)\S{{1,256}}+)"
# What comes before a password, by a word that the text must have for it to be worth a search.
_PLACES = {
    word: re.compile(pattern, re.VERBOSE)
    for word, pattern in {
        "curl ": r"""[ ](?:-u|--user)[ =]?["']?[A-Za-z][\w.@+-]{0,128}+:([^\s"']{6,256})""",
        "mysql": r"""mysql[^\n|;]{0,200}?[ ]-p["']?(?![0-9]+:)([^\s"']{4,256})""",
        "redis-cli": rf"redis-cli{_OPTIONS}-a[ ]{_WORD}",
        "machine ": rf"machine[ ]\S{{1,256}}+{_NETRC_FIELD}{{1,4}}{_GAP}password{_GAP}{_WORD}",
        "requirepass": rf"(?m)^requirepass[ ]{_WORD}",
        "sshpass": rf"sshpass[ ]-p[ ]?{_WORD}",
        " login ": rf"(?:docker|podman|az|oc|registry)[ ]login{_OPTIONS}-p[ ]{_WORD}",
        "mongo": rf"(?<![\w/-])mongo(?:sh|dump|restore|import|export){_OPTIONS}-p[ ]{_WORD}",
        "sqlcmd": rf"sqlcmd{_OPTIONS}-P[ ]?{_WORD}",
        " pass:": rf"-pass(?:in|out)?[ ]pass:{_WORD}",
        "keytool": rf"[ ]-(?:src|dest)?(?:store|key)pass[ ]{_WORD}",
        "chpasswd": r"""echo[ ]["']?\w{1,64}+:([^\s"']{4,256})["' |]++(?:sudo[ ])?chpasswd""",
        "-AsPlainText": rf"ConvertTo-SecureString[ ](?:-String[ ])?{_QUOTED}",
        "auth=(": rf"""auth=\((?:"[^"\n]{{1,64}}"|'[^'\n]{{1,64}}'),[ ]?{_QUOTED}\)""",
        ".login(": rf"""\.login\((?:"[^"\n]{{1,64}}"|'[^'\n]{{1,64}}'),[ ]?{_QUOTED}\)""",
    }.items()
}
_IN_SQL = re.compile(
    r"""\b(?:create|alter)\s+(?:user|role|login)\b [^;]{0,200}?
    \b(?:password|identified\s+(?:with\s+\w+\s+)?by) \s*+ =? \s*+ N?"""
    + _QUOTED,
    re.VERBOSE | re.IGNORECASE,
)
# A line of a .pgpass file has a host, a port, a database, a user and a password.
_IN_PGPASS = re.compile(
    r"""(?<![\w:.*-]) [\w.*-]{1,255}+ : (?:[56]43[0-9]|\*) (?: :[\w*.@-]{1,64}+ ){2}
    : ( (?:[^\s:"'\\]|\\[:\\]){4,256}+ ) (?!:)""",
    re.VERBOSE,
)
_PGPASS_PORTS = (":543", ":643", ":*:")
_SQL_WORDS = ("PASSWORD ", "password '", "IDENTIFIED ", "identified ")
# "Password" in other languages, and then a value with a letter and a digit.
_OTHER_WORDS = ("密码", "密碼", "パスワード", "비밀번호", "ароль", "asswort", "ontraseña", "enha")
_AFTER_OTHER_WORD = re.compile(
    rf"(?:{'|'.join(_OTHER_WORDS)})(?:[ ]?[:=\uff1a]|是|は)[ ]?"
    r"""(?=[!-~]{0,64}[0-9])(?=[!-~]{0,64}[A-Za-z])((?:(?!["'`<,;])[!-~]){6,256})"""
)


def find_credentials(text: str) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    if "@" in text and "://" in text:
        spans += [*_literals(_IN_URL, text), *_literals(_IN_OTHER_URL, text)]
    for header in _COOKIES.finditer(text) if "ookie" in text else ():
        values = _COOKIE_VALUE.finditer(text, *header.span())
        spans += (found.span(1) for found in values if looks_random(found[1]))
    for word, pattern in _PLACES.items():
        if word in text:
            spans += _literals(pattern, text)
    if any(map(text.__contains__, _SQL_WORDS)):
        spans += _literals(_IN_SQL, text)
    if any(map(text.__contains__, _PGPASS_PORTS)):
        spans += _literals(_IN_PGPASS, text)
    if any(map(text.__contains__, _OTHER_WORDS)):
        spans += _literals(_AFTER_OTHER_WORD, text)
    return spans


def _literals(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, int]]:
    """The value is in the last group that took part in a match."""
    for found in pattern.finditer(text):
        group = found.lastindex or 0
        if not is_reference(found[group]) and not is_stand_in(found[group]):
            yield found.span(group)
