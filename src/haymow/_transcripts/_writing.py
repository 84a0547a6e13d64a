"""From messages to a file's text, with one message to a line."""

import json
import re
from collections.abc import Sequence
from typing import Any

from haymow._transcripts._formats import FORMATS
from haymow.messages import Message

# JSON allows these raw, but they can steer a terminal or split a line of JSON Lines.
_ESCAPED = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def format_transcript(messages: Sequence[Message], format: str, *, exact: bool = False) -> str:
    """Return the file's text. `exact` and the warnings are those of the format's `encode`."""
    data = FORMATS[format].encode(messages, exact=exact)
    if format == "jsonl":
        return "".join(f"{_dumps(item)}\n" for item in data)
    if FORMATS[format].is_request:
        key = FORMATS[format].messages_key
        others = "".join(f'"{name}": {_dumps(data[name])}, ' for name in data if name != key)
        return f'{{{others}"{key}": {_one_to_a_line(data[key])}}}\n'
    return f"{_one_to_a_line(data)}\n"


def _dumps(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return _ESCAPED.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _one_to_a_line(items: list[Any]) -> str:
    return "[\n  " + ",\n  ".join(map(_dumps, items)) + "\n]" if items else "[]"
