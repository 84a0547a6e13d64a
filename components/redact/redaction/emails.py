"""E-mail addresses. The search starts at each @ and looks a fixed way to either side."""

import re
from collections.abc import Iterator

# These are the Latin, Greek and Cyrillic letters. Chinese, Japanese and Thai put no space before an
# address, so their letters count as part of one only if it has none of these.
_LETTERS = r"A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u024f\u0300-\u052f\u1e00-\u1eff"
_DOMAIN = re.compile(
    rf"@(?:(?:[{_LETTERS}0-9-]{{1,63}}+\.){{1,10}}(?:xn--[a-z0-9-]{{2,59}}|[{_LETTERS}]{{2,24}})"
    r"|(?:[\w-]{1,63}+\.){1,10}[^\W\d_]{2,24})"
)
_LONGEST_NAME = 128
# This pattern is matched against the reversed text before the @.
_NAME = re.compile(rf"(?:[{_LETTERS}0-9_+\'-]|\.(?!\.))++|\w[\w.+-]*+")
_VERSION = re.compile(r"v?\d+\.(?:\d+|x)\b")
# What follows a URL's user and password is a host. Digits and a slash are a port and a path.
_URL_USER = re.compile(
    r"""://[^\s/:@]*+:(?:[^\s/?]*+|(?![0-9]++[/?#\\',)]|[$%{<:/])[^\s"'@]*+)\Z"""
    r"""|(?<!http)(?<!https)://[^\s/:@]*+:[^\s"',?]*+\Z"""
)
_USUAL_ENDINGS = frozenset({"com", "org", "net", "edu", "gov", "info", "biz", "dev", "app", "io"})
_ATTRIBUTES = frozenset({"weight", "weights", "bias", "data", "values", "transpose"})
_KEYWORDS = frozenset({"this", "super", "return", "break", "continue"})
# None of these is a top-level domain: logo@2x.png, getty@tty1.service.
_FILE_ENDINGS = re.compile(
    r"(?:\.(?:png|jpe?g|gif|svg|webp|avif|ico|pdf|[cm]?js|jsx|tsx?|css|html?|json|ya?ml|txt|csv|log"
    r"|tar|gz|tgz|patch|lock|service|socket|timer|target|slice))+\Z",
    re.IGNORECASE,
)


def find_emails(text: str) -> Iterator[tuple[int, int]]:
    if "@" not in text:
        return
    end = 0
    for found in _DOMAIN.finditer(text):
        at, domain = found.start(), _FILE_ENDINGS.sub("", found[0][1:])
        before = text[max(at - _LONGEST_NAME, end) : at]
        backwards = _NAME.match(before[::-1])
        if not backwards or "." not in domain or _VERSION.match(domain):
            continue
        name, after = backwards[0][::-1], at + 1 + len(domain)
        if text.startswith("'", after):  # Then an apostrophe opens a string, as in b'...'.
            name = name.rpartition("'")[2]
        name = name.lstrip("._+'-")
        if not name or name == "git" or _is_code(name, domain, text[after : after + 1]):
            continue
        if not ("://" in before and _URL_USER.search(before)):
            end = after
            yield at - len(name), end


def _is_code(name: str, domain: str, following: str) -> bool:
    """Return whether this is a product of matrices, a Kotlin label or a decorator in a listing."""
    first, _, rest = domain.partition(".")
    ending = rest.rpartition(".")[2]
    if ending.lower() in _USUAL_ENDINGS:
        return False
    if first == "self" or name in _KEYWORDS or name.endswith("-") or ending in _ATTRIBUTES:
        return True
    is_short, is_used = len(name) <= 2, following in ("(", "[", "_")
    if len(ending) == 2:  # It may be a country's.
        return ending == "mT" or (is_used and (is_short or len(first) == 1))
    return is_used or (is_short and len(first) <= 2)
