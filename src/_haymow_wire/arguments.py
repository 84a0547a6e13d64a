"""Splits a call's JSON arguments into pairs, and a layout that rebuilds the exact text.

Keys and values live only in the pairs, unescaped, so a component that edits one edits the only
copy. Whatever it does to them, applying the layout still gives valid JSON with that meaning.
"""

import json
import re
from collections import defaultdict
from itertools import islice
from typing import NoReturn

from _haymow_wire.jsontext import dumps
from _haymow_wire.notes import Note, Pairs, checksum

WHOLE_KEY = "$haymow:arguments"

_BLANKS = " \t\r\n"
# The closing quote is optional, so an unterminated string cannot make the search quadratic.
_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[{}\[\],:]|[^ \t\r\n{}\[\],:"]++', re.DOTALL)
_ESCAPE = re.compile(r"\\u[dD][89abAB]..\\u....|\\u....|\\.")
_MAX_DEPTH = 200
# Longer arguments travel whole: a token takes far more memory than its text, which is untrusted.
_MAX_TOKENS = 200_000


def _no_constant(name: str) -> NoReturn:
    raise ValueError(name)


# This decoder only checks validity, so it does not convert numbers, which may be too long to.
_validate = json.JSONDecoder(parse_int=len, parse_float=len, parse_constant=_no_constant).decode


def split(text: str) -> tuple[Pairs, Note]:
    """Return the pairs and the layout, which is empty for compact JSON with string values."""
    try:
        is_short = len(text) <= _MAX_TOKENS or _tokens_in(text) <= _MAX_TOKENS
        if is_short and isinstance(_validate(text), dict):
            pairs, layout = _take_apart(text)
            if join(pairs, layout) == text:
                return pairs, layout
    except (ValueError, RecursionError):
        pass
    return ((WHOLE_KEY, text),), {"whole": True}


def join(pairs: Pairs, layout: Note) -> str:
    if layout.get("whole") and len(pairs) == 1 and pairs[0][0] == WHOLE_KEY:
        return pairs[0][1]
    typed = set(layout.get("json", ()))
    spacing, escapes = layout.get("spacing"), layout.get("escapes")
    # This is how `json.dumps` writes, and so the commonest layout. It needs no pass over strings.
    is_spaced = spacing == "spaced" and not escapes
    comma, colon = (", ", ": ") if is_spaced else (",", ":")
    members, tokens_left = [], _MAX_TOKENS
    for key, value in pairs:
        is_typed = bool(typed) and checksum(key) in typed
        tokens_left -= _tokens_in(value) if is_typed else 0
        is_json = is_typed and tokens_left >= 0 and _is_json(value)
        if not is_json:
            value = dumps(value)
        elif is_spaced:
            value = _spaced(_TOKEN.findall(value))
        members.append(f"{dumps(key)}{colon}{value}")
    text = "{" + comma.join(members) + "}"
    if is_spaced or not (spacing or escapes):
        return text
    tokens: list[str] = _TOKEN.findall(text)
    if escapes == "ascii":
        tokens = [_as_ascii(token) for token in tokens]
    elif escapes:
        _apply_escapes(tokens, escapes)
    if spacing == "spaced":
        return _spaced(tokens)
    tokens.append("")
    for index, blanks in dict(spacing or ()).items():
        if index < len(tokens) and not blanks.strip(_BLANKS):
            tokens[index] = blanks + tokens[index]
    return "".join(tokens)


def _spaced(tokens: list[str]) -> str:
    return "".join([token + " " if token in ",:" else token for token in tokens])


def _tokens_in(text: str) -> int:
    """Count the JSON tokens in a text, stopping at one more than `_MAX_TOKENS`."""
    return sum(1 for _ in islice(_TOKEN.finditer(text), _MAX_TOKENS + 1))


def _is_json(text: str) -> bool:
    try:
        _validate(text)
    except (ValueError, RecursionError):
        return False
    return True


def _as_ascii(token: str) -> str:
    return json.dumps(json.loads(token)) if token[0] == '"' else token


def _take_apart(text: str) -> tuple[Pairs, Note]:
    written, gaps, end = [], [], 0
    for index, found in enumerate(_TOKEN.finditer(text)):
        if found.start() > end:
            gaps.append([index, text[end : found.start()]])
        written.append(found[0])
        end = found.end()
    if end < len(text):
        gaps.append([len(written), text[end:]])
    tokens = [dumps(json.loads(token)) if "\\" in token else token for token in written]
    # This raises ValueError for an escaped lone surrogate, which UTF-8 cannot hold.
    "".join(tokens).encode()

    pairs, typed = _members(tokens)
    layout: Note = {"json": typed} if typed else {}
    if gaps:
        spaced = [[index + 1, " "] for index, token in enumerate(tokens) if token in ",:"]
        layout["spacing"] = "spaced" if gaps == spaced else gaps
    if tokens != written:
        is_ascii = [_as_ascii(token) for token in tokens] == written
        layout["escapes"] = "ascii" if is_ascii else _unusual_escapes(written)
    return pairs, layout


def _members(tokens: list[str]) -> tuple[Pairs, list[int]]:
    pairs, typed = [], []
    start, depth = 1, 0
    for index, token in enumerate(tokens):
        if depth == 1 and token in ",}" and index > start:
            key, value = json.loads(tokens[start]), "".join(tokens[start + 2 : index])
            if value[0] == '"':
                value = json.loads(value)
            else:
                typed.append(checksum(key))
            pairs.append((key, value))
            start = index + 1
        depth += (token in "{[") - (token in "}]")
        # The limit is fixed, because how deep `json` can parse depends on the caller's stack.
        if depth > _MAX_DEPTH:
            raise ValueError("nested too deeply")
    return tuple(pairs), typed


def _unusual_escapes(written: list[str]) -> list[tuple[int, int, str]]:
    """List the escapes that `dumps` would spell differently, as (token, character, style)."""
    escapes = []
    for index, token in enumerate(written):
        # `saved` turns an offset in the token into one in the decoded string. It counts the opening
        # quote and the extra characters of earlier escapes.
        saved = 1
        for found in _ESCAPE.finditer(token):
            spelled = found[0]
            if dumps(json.loads(f'"{spelled}"'))[1:-1] != spelled:
                style = "/" if spelled == "\\/" else "x" if spelled.islower() else "X"
                escapes.append((index, found.start() - saved, style))
            saved += len(spelled) - 1
    return escapes


def _apply_escapes(tokens: list[str], escapes: list[tuple[int, int, str]]) -> None:
    styles: dict[int, dict[int, str]] = defaultdict(dict)
    for index, position, style in escapes:
        styles[index][position] = style
    for index, style_at in styles.items():
        if index < len(tokens) and tokens[index][0] == '"':
            text, start = json.loads(tokens[index]), 0
            spelled: list[str] = []
            for at in sorted(at for at in style_at if 0 <= at < len(text)):
                spelled += dumps(text[start:at])[1:-1], _escape(text[at], style_at[at])
                start = at + 1
            tokens[index] = '"' + "".join(spelled) + dumps(text[start:])[1:]


def _escape(char: str, style: str) -> str:
    if style == "/" and char == "/":
        return "\\/"
    if style in ("x", "X"):
        digits = char.encode("utf-16-be").hex()
        digits = digits.upper() if style == "X" else digits
        return "".join("\\u" + digits[at : at + 4] for at in range(0, len(digits), 4))
    return dumps(char)[1:-1]
