"""Reads and writes the compact JSON that WIT values carry."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from _haymow_wire.values import freeze_parsed

dumps = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode

_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_CHUNK = 1 << 16


@dataclass(frozen=True)
class Spelled:
    """A value of structured content, as the JSON that a faster encoder has already written."""

    text: str


def loads(text: str, depth: int) -> Any:
    """Parse and freeze a value that will lie `depth` levels down in a message's field.

    Raises ValueError unless a message can hold it exactly.
    """
    try:
        value = json.loads(text)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    frozen = freeze_parsed(value, depth)
    if _SURROGATE_ESCAPE.search(text):
        dumps(value).encode()  # This refuses a lone surrogate.
    return frozen


def split_strings(text: str) -> Iterator[list[str]]:
    """Split JSON at its quotes without parsing it, in chunks so that it needs little memory.

    In each list, the even items lie outside strings and the odd ones are strings' contents, with
    escaped quotes left out.
    """
    if "\\" in text:
        text = text.replace("\\\\", "__").replace('\\"', "__")
    inside = False
    for start in range(0, len(text), _CHUNK):
        pieces = text[start : start + _CHUNK].split('"')
        if inside:
            pieces.insert(0, "")
        inside = len(pieces) % 2 == 0
        yield pieces
