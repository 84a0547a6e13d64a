"""JSON in the one spelling that the wire uses."""

import json
import re
from typing import Any

from _haymow_wire.values import freeze

dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode

_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def loads(text: str, depth: int) -> Any:
    """Parse a value that will lie `depth` levels down in a message's field.

    Raises ValueError unless a message can hold it exactly.
    """
    try:
        value = json.loads(text)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    freeze(value, depth)
    if _SURROGATE_ESCAPE.search(text):
        dumps(value).encode()  # `freeze` would replace a lone surrogate, and this refuses it.
    return value
