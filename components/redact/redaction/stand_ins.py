"""What stands where a secret would, and is none."""

import re

from redaction.randomness import looks_random

_REFERENCE = re.compile(
    r"""\$[A-Z_]+[0-9]?\Z
      | \$[a-z_]+(?:[A-Z][a-z]+)*\Z | \$\{.*\} | \$\([a-z]+(?:\s|\)|\Z) | \$?\{\{
      | \{\w*\} | \{[a-z_]++[.\[(!:]
      | <.*>\Z | \[[\w -]*\]\Z | %\(?\w*\)?s\Z | %\w+%\Z | \*+\Z | [a-z+]+:// | arn: | [.~]{1,2}/
      | (?:/[\w.-]+)*/(?:home|root|etc|run|var|usr|tmp|opt|Users)\b | [A-Z]:\\
      | 0x[0-9a-fA-F]{40}\Z | [\w.-]+(?:/[\w.-]+)+\.[a-z]{2,4}\Z
    """,
    re.VERBOSE,
)
_STOCK_WORDS = re.compile(
    r"(?:password|passwd|pass|pwd|secret|api|key|token|example|change|replace|this|here|your|my|me"
    r"|it|the|dummy|fake|test|redacted|postgres|mysql|required|optional|string|undefined|false|true"
    r"|none|null|[x*._ -])++",
    re.IGNORECASE,
)
_VARIABLE = re.compile(
    r"[A-Za-z_]+ | (?=.*_)(?:[a-z_][a-z0-9_]*|[A-Z_][A-Z0-9_]*) | [A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+",
    re.VERBOSE,
)
_ODD_NAME = re.compile(r"/(?=.*[0-9!#$&*+?@^])[^/.]+")


def is_variable(value: str) -> bool:
    """Return whether a value is spelled like `db_password2` or `self.pw`, and not `S3cret_pw1`."""
    return bool(_VARIABLE.fullmatch(value))


def is_path(value: str) -> bool:
    """Return whether a value is like `/secrets/db`, and not `/Xk9fj2Lq`."""
    if not value.startswith("/") or _ODD_NAME.fullmatch(value):
        return False
    return value == value.lower() or not looks_random(value)


def is_reference(value: str) -> bool:
    """Return whether a value says where a secret is: a variable, a template, a URL or a path."""
    return bool(_REFERENCE.match(value))


def is_stand_in(value: str) -> bool:
    """Return whether a value is like `changeme` or `your-password`, and not `MyPassword2024!`."""
    return bool(_STOCK_WORDS.fullmatch(value))
