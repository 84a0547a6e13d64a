"""What stands where a secret would, and is none."""

import re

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


def is_reference(value: str) -> bool:
    """Return whether a value says where a secret is: a variable, a template, a URL or a path."""
    return bool(_REFERENCE.match(value))


def is_stand_in(value: str) -> bool:
    """Return whether a value is like `changeme` or `your-password`, and not `MyPassword2024!`."""
    return bool(_STOCK_WORDS.fullmatch(value))
