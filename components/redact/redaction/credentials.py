"""Keys and tokens: by their issuer's prefix, or by the name that they are given."""

import re
from collections.abc import Iterator
from string import ascii_letters, ascii_lowercase, ascii_uppercase, digits

# These prefixes are also words or abbreviations, so what follows must look random.
_LIKELY = (
    r"sk-[\w-]{20,}+",  # OpenAI, and the many who copy it
    r"(?:hf|gsk|r8|npm|ntn|sbp|lin_api|lsv2_pt|lsv2_sk|pcsk|sb_secret)_\w{24,}+",
    r"(?:xai|pplx|tvly)-[\w-]{24,}+",
)
_CERTAIN = (
    r"sk-(?:ant|proj|svcacct|admin|or-v1)-[\w-]{20,}+",  # Anthropic, OpenAI, OpenRouter
    r"sk-[A-Za-z0-9]{32,}+(?![\w-])",
    r"(?:hf|gsk|r8|npm)_[A-Za-z0-9]{34,}+(?!\w)",  # Hugging Face, Groq, Replicate, npm
    r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}(?![A-Za-z0-9])",  # AWS
    r"gh[pousr]_[A-Za-z0-9]{30,}+|github_pat_\w{22,}+",
    r"gl(?:pat|ptt|dt|rt|cbt)-[\w-]{20,}+(?:\.[0-9a-z]{2}\.[0-9a-z]{9})?",  # GitLab
    r"x(?:ox[abeprs]|app)-[0-9][A-Za-z0-9-]{9,}+",  # Slack
    r"(?<=hooks\.slack\.com/services/)[\w/]{20,}+",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{10,}+|whsec_[A-Za-z0-9+/]{24,}+",  # Stripe
    r"AIza[\w-]{35,}+|ya29\.[\w.-]{20,}(?<!\.)|GOCSPX-[\w-]{20,}+",  # Google
    r"SG\.[\w-]{16,64}+\.[\w-]{16,}+",  # SendGrid
    r"SK[0-9a-f]{32}(?![A-Za-z0-9])",  # Twilio
    r"pypi-AgE[\w-]{20,}+",
    r"(?:shp(?:at|ca|pa|ss)_|do[opr]_v1_|dapi)[0-9a-f]{32,}+",  # Shopify, DigitalOcean, Databricks
    r"(?:dckr_pat_|hvs\.|glsa_)[\w-]{24,}+",  # Docker, Vault, Grafana
    r"AGE-SECRET-KEY-1[A-Z0-9]{58}",
    r"(?<![_-])eyJ[\w-]{8,}+\.[\w-]{2,}+\.[\w-]*+(?:\.[\w-]{8,}+){0,3}",  # JSON Web Tokens
)
_PREFIXED = re.compile(
    rf"(?<![A-Za-z0-9])(?:{'|'.join(_CERTAIN)}|(?P<likely>{'|'.join(_LIKELY)}))", re.ASCII
)
_NAME = re.compile(
    r"(?:(?:(?:api|access|account|secret|private)[_ -]?key(?:_base)?|secret|passw(?:or)?d"
    r"|(?<!page)(?<!page_)(?<!next)(?<!next_)(?<!continuation)(?<!continuation_)token)"
    r"""[\\"'`*]{0,4}(?:\ {0,8}(?:=>?|:=?|>)\**|\ is:?)[ \t]{0,8}[\\"'`]{0,4}"""
    r"""|--(?:api-?key|token|password|(?:client-)?secret) ["']?"""
    r"|bearer {1,4}|authorization.{1,6}(?:basic|token) )\Z",
    re.IGNORECASE,
)
_HINT = re.compile("key|secret|passw|token|bearer|basic")  # far quicker to rule out than `_NAME`
_LONGEST_NAME = 40
# This matches a variable's name or a path: words, each perhaps followed by a number.
_CODE = re.compile(r"(?:[_./~-]*+(?:[A-Z]?[a-z]{2,}+|[A-Z]{2,}+)\d{0,4}+(?:[_./-]|\Z)){2,}+")
_PADDING = re.compile("={0,2}")
_URL_PASSWORD = re.compile(r"""://[^\s/:@"]{0,128}+:([^\s/?"]{1,256})@(?=[\w\[])""")
_VARIABLE = re.compile(r"\$\w+|\$?\{.*\}|<.*>|%\(?\w*\)?s|\*+")
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:[^-]++|-(?!----))*+-----END [A-Z0-9 ]{0,50}-----"
    r"|(?:\s++(?:[A-Za-z0-9+/=]{16,}+|(?:Proc-Type|DEK-Info): \S++))++"  # one that was cut off
    r"(?:\n[A-Za-z0-9+/=]++(?![\w ]))?)"
)
_KEY_MATERIAL = re.compile(r"[A-Za-z0-9+/]{16}")

# Every key is a long run of these characters. Finding such runs first lets the search skip prose at
# the speed of `bytes.translate`.
_IN_KEY = bytes(chr(byte) in ascii_letters + digits + "_-.+/~" for byte in range(256))
_SHORTEST = 16
_RUN = re.compile(b"\1" * _SHORTEST + b"\1*+")
_CASES = str.maketrans(ascii_lowercase + ascii_uppercase + digits, "a" * 26 + "A" * 26 + "0" * 10)


def find_secrets(text: str) -> Iterator[tuple[int, int, str]]:
    if len(text) < _SHORTEST:
        return
    for start, end in _runs(text):
        named = _named(text, start, end)
        for found in _PREFIXED.finditer(text, start, end):
            if not found["likely"] or _looks_random(found[0]):
                named = None if found.start() == start else named
                yield *found.span(), found[0]
        if named:
            yield start, start + len(named), named
    for found in _URL_PASSWORD.finditer(text) if "://" in text else ():
        if not _VARIABLE.fullmatch(found[1]):
            yield *found.span(1), found[1]
    for found in _PRIVATE_KEY.finditer(text) if "-----" in text else ():
        if _KEY_MATERIAL.search(found[0]):
            yield *found.span(), "".join(found[0].split())


def named_secrets(text: str) -> Iterator[str]:
    return filter(None, (_named(text, start, end) for start, end in _runs(text)))


def _runs(text: str) -> Iterator[tuple[int, int]]:
    mask = text.encode("ascii", "replace").translate(_IN_KEY)
    return map(re.Match.span, _RUN.finditer(mask))


def _named(text: str, start: int, end: int) -> str | None:
    """The run, if it follows a name such as `api_key=` and is no variable or path."""
    before = text[max(start - _LONGEST_NAME, 0) : start]
    if not _HINT.search(before.lower()) or not _NAME.search(before):
        return None
    value = text[start:end].rstrip(".")
    if _CODE.fullmatch(value) or text.startswith("(", end):
        return None
    if len(value) == end - start:
        value += _PADDING.match(text, end)[0]  # type: ignore[index]
    return value if _looks_random(value) else None


def _looks_random(text: str) -> bool:
    """Return whether a text switches between letters, digits and cases more often than words do."""
    cases = text[:200].translate(_CASES)
    turns = sum(map(cases.count, ("a0", "0a", "A0", "0A", "aAA", "AaA")))
    return turns >= 3 or (turns > 0 and "0000" in cases and "-" not in cases[8:])
