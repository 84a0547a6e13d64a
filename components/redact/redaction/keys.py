"""Secrets that their own shape gives away: an issuer's prefix, or a private key's armour."""

import re
from collections.abc import Iterator
from string import ascii_letters, digits

from redaction.randomness import looks_random

# What follows one of these prefixes must be long and look random, so a variable such as
# `npm_config_user_agent` is left. They are grouped by the characters that may follow.
_BEFORE_WORD = """
    sk- sk_ gsk_ r8_ api_org_ xai- pplx- tvly- pcsk_ lsv2_pt_ lsv2_sk_ nvapi- csk- jina_
    ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glptt- gldt- glcbt- glft- glffct- glimt- glagent- gloas-
    glsoat- GR1348941 glsa_ npm_ pypi- rubygems_ CLOJARS_ dckr_pat_ dckr_oat_ sgp_ squ_ sqp_ sqa_
    GOCSPX- AQVN LTAI p8e- HRKU- fo1_ dop_v1_ doo_v1_ dor_v1_ tk-us- rnd_ nfp_ sbp_ sb_secret_
    tskey- pul- pnu_ ico- sha256~ hvs. hvb. hvr. dp.pt. dp.st. dp.sa. dp.ct. AKCp cmVmd sntryu_
    NRAK- NRII- PMAK- ntn_ lin_api_ lin_oauth_ figd_ rdme_ xkeysib- xsmtpsib- s-s4t2ud- s-s4t2af-
    shpat_ shpca_ shppa_ shpss_ sq0atp- sq0csp- shippo_live_ shippo_test_ EZAK EZTK
    FLWSECK- xoxa- xoxr-
    sm_aat_ sm_pat_ sm_sat_
"""
_BEFORE_DOTTED = """
    glpat- glrt- SG. ya29. dt0c01. pscale_tkn_ pscale_pw_ pscale_oauth_ duffel_live_ duffel_test_
    fio-u- tfp_ dnkey- ATATT3 ATCTT3 xoxe.
"""
_BEFORE_BASE64 = """
    whsec_ ops_eyJ ABSK bedrock-api-key- fm1a_ fm1r_ fm2_ glc_ eyJrIjoi sntrys_
    ZXlKaGJHY2lPaU ZXlKMGVYQWlPaU
"""
_TAILS = {
    _BEFORE_WORD: r"[\w-]{16,}+",
    _BEFORE_DOTTED: r"[\w=.-]{15,}[\w=-]",
    _BEFORE_BASE64: r"[\w+/]{24,}+(?:==?_[\w+/]++)?={0,2}",
}
# These shapes are exact enough to need no test of randomness.
_EXACT = (
    r"sk-(?:ant|proj|svcacct|admin|or-v1)-[\w-]{20,}+",  # Anthropic, OpenAI, OpenRouter
    r"sk_(?:live|test|prod)_[^\W_]{10,}+|rk_(?:live|test|prod)_[^\W_]{10,}+",  # Stripe
    r"hf_[^\W_]{34,}+(?!\w)",  # Hugging Face
    r"A(?:KIA|SIA|BIA|CCA|3T[A-Z0-9])[A-Z0-9]{16}(?![^\W_])",  # AWS
    r"AIza[\w-]{35,}+",  # Google
    r"x(?:ox[abeoprs]|app)-[0-9][A-Za-z0-9-]{9,}+",  # Slack
    r"FLWSECK_TEST-[^\W_]{12,}+(?:-X)?",  # Flutterwave
    r"SK[0-9a-fA-F]{32}(?![^\W_])",  # Twilio
    r"dapi[0-9a-f]{32,}+(?:-[0-9])?",  # Databricks
    r"AGE-SECRET-KEY-1[A-Z0-9]{58}",
    r"A3-[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}+){4,5}",  # 1Password
    r"API-[A-Z0-9]{26,32}(?!\w)",  # Octopus Deploy
    r"pat[^\W_]{14}\.[0-9a-f]{64}",  # Airtable
    r"[ps]at\.[\w-]{22}\.[^\W_]{24}\.[^\W_]{20}",  # Harness
    r"v1\.0-[0-9a-f]{24}-[0-9a-f]{100,}+",  # Cloudflare
    r"e(?<![_-].)yJ[\w-]{8,}+\.[\w-]{2,}+\.[\w-]*+(?:\.[\w-]{8,}+){0,3}",  # JSON Web Tokens
    # The next two could also be a stretch of base64, so they may not stand within any.
    r"E(?<![+/_-].)AA(?:[B-Z][^\W_]{90,}+|A[\w-]{60})(?![\w+/=-])",  # Meta, Square
    r"4(?<![+/_-].)b1d(?![0-9a-f]{38})[^\W_]{38}(?![\w+/=-])",  # ClickHouse
)
_PREFIXES = {
    prefix: re.compile(tail, re.ASCII) for it, tail in _TAILS.items() for prefix in it.split()
}


def _alternatives(words: list[str]) -> str:
    """Group words by their first letter, so that a search tries few of them at each place."""
    groups: dict[str, list[str]] = {}
    for word in sorted(words, key=len, reverse=True):
        groups.setdefault(word[0], []).append(re.escape(word[1:]))
    return "|".join(f"{first}(?:{'|'.join(rests)})" for first, rests in groups.items())


# This starts with the character before the key, which lets the search skip the rest of each word.
_START = re.compile(
    rf"[^A-Za-z0-9](?:{'|'.join(_EXACT)}|(?P<prefix>{_alternatives(list(_PREFIXES))}))",
    re.ASCII,
)
# These have their mark in the middle or at the end. Each is tried only if a long run holds it.
_MARKED = {
    mark: re.compile(pattern, re.ASCII)
    for mark, pattern in {
        "Q~": r"(?<![\w~.])([\w~.]{3}[0-9]Q~[\w~.-]{31,34})(?![\w~])",  # Microsoft Entra
        ".acc": r"\b(\w{8,40}+\.\w{4,6}\.acc[_-][\w-]{10,32}\.[\w+/=-]{30,}+)",  # Authress
        ".atlasv1.": r"\b([^\W_]{14}\.atlasv1\.[\w=-]{60,}+)",  # Terraform
        "_mmk": r"\b([^\W_]{6}_[^\W_]{29}_mmk)",  # MaxMind
        ":AA": r"(?<![0-9])([0-9]{8,12}:AA[\w-]{33})(?![\w-])",  # Telegram
        "ebhook": r"(?:discord(?:app)?\.com/api/webhooks/[0-9]++|/IncomingWebhook)/([\w/-]{32,}+)",
        "hooks.slack.com/": r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w+/]{20,}+)",
    }.items()
}
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:[^-]++|-(?!----))*+-----END [A-Z0-9 ]{0,50}-----"
    r"|(?:\s++(?:[A-Za-z0-9+/=]{16,}+|(?:Proc-Type|DEK-Info): \S++))++"  # one that was cut off
    r"(?:\n[A-Za-z0-9+/=]++(?![\w ]))?)"
)
_KEY_MATERIAL = re.compile(r"[A-Za-z0-9+/]{16}")

# A key is a long run of these characters, and few other things are. Finding such runs first lets
# the search skip prose at the speed of `bytes.translate`.
_IN_KEY = bytes(chr(byte) in ascii_letters + digits + "_-.+/~=" for byte in range(256))
_SHORTEST = b"\1" * 16
_SHORTEST_MARKED, _SAMPLE = 35, 200


def find_keys(text: str) -> list[tuple[int, int]]:
    padded = f" {text} "
    mask = padded.encode("ascii", "replace").translate(_IN_KEY)
    start = mask.find(_SHORTEST)
    if start < 0:
        return []
    spans: list[tuple[int, int]] = []
    long_runs = []
    while start >= 0:
        end = mask.find(0, start)
        if _START.search(padded, start - 1, end):
            spans += _prefixed(padded[start:end], start - 1)
        if end - start >= _SHORTEST_MARKED:
            long_runs.append(padded[start - 1 : end])
        start = mask.find(_SHORTEST, end)
    for mark in filter("".join(long_runs).__contains__, _MARKED) if long_runs else ():
        spans += (found.span(1) for found in _MARKED[mark].finditer(text))
    if "-----BEGIN " in text:
        spans += (it.span() for it in _PRIVATE_KEY.finditer(text) if _KEY_MATERIAL.search(it[0]))
    return spans


def _prefixed(run: str, offset: int) -> Iterator[tuple[int, int]]:
    run, at = " " + run, 0
    while found := _START.search(run, at):
        at = found.end()
        if tail := _PREFIXES.get(found["prefix"]):
            sample = tail.match(run, at, at + _SAMPLE)
            if not (sample and looks_random(sample[0])):
                at -= 1  # The prefix's last character may stand before another.
                continue
            at = tail.match(run, at).end()
        yield offset + found.start(), offset + at - 1
