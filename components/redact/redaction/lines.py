"""A password that fills the rest of its line, in a .env, YAML or property file.

It may hold any symbol, so it cannot be read up to a quote or a bracket as other values are.
"""

import re

from redaction.randomness import looks_random
from redaction.stand_ins import is_path, is_reference, is_stand_in

# From the name's last word to the end of the line, or to a comment.
_REST = re.compile(
    r"""(?i:password|passwd|(?<=_)pass|pwd|_pw|secret|secret_key) (?: = | :[ ]++ | [ ]=[ ] )
    (\S{6,256}+) (?= [ \t]*+(?:[\r\n]|\Z) | [ \t]++\# )""",
    re.VERBOSE,
)
# Before that word may stand a file's name, a line number, the mark of a list, a comment or a diff,
# a keyword, and the rest of the name.
_START = re.compile(
    r"(?:[\w./-]++:)*+[ \t]*+(?:[0-9]++[\t|→:])?[ \t#+-]*+(?:export |ENV )?[\w.-]*+"
)
_LONGEST_START = 200
# Such as `self.pw,`, `Optional[str]` or `env("X")`.
_CODE = re.compile(
    r"""[&*!@$(\[\]]*+ [A-Za-z_][\w$]*+
    (?: (?:\??\.|::|->)[A-Za-z_]\w*+ | \(.*\) | \[.*\] | <.*> | \{.*\} )*+
    [?!(\[{]? [,;:)\]]*+""",
    re.VERBOSE,
)
_QUOTED = re.compile(r"""[A-Za-z]{0,2}(\\?["'`]).*\1[,;)\]}]*+""")
_NEXT_ENTRY = re.compile(r"(?:\\n|[;&])[A-Za-z_]{3,}+=")
_DIGITS = re.compile("[0-9]+")


def password_on_line(text: str, at: int) -> list[tuple[int, int]]:
    """Return the span of the password, if a name's last word starts here and one follows."""
    if (found := _REST.match(text, at)) is None:
        return []
    before = text[max(at - _LONGEST_START, 0) : at].rpartition("\n")[2]
    return [found.span(1)] if _START.fullmatch(before) and _is_password(found[1]) else []


def _is_password(value: str) -> bool:
    if is_reference(value) or is_stand_in(value) or is_path(value):
        return False
    if _QUOTED.fullmatch(value) or _NEXT_ENTRY.search(value):
        return False
    numbers = len(_DIGITS.findall(value))
    if _CODE.fullmatch(value):
        return value not in (value.lower(), value.upper()) and numbers > 0 and looks_random(value)
    return looks_random(value) or (numbers > 0 and value != value.lower())
