"""Reading a file of JSON, or of JSON Lines, as people save them."""

import json
import re
from collections.abc import Iterator
from typing import Any

from haymow.errors import MessageError

# Files that were joined with `cat` have a byte order mark in the middle.
_BLANKS = re.compile(r"[\s\ufeff]*")
_ADVICE = {
    ("//", "/*", "#"): "Remove the comment.",
    ("```",): "Remove the Markdown fence.",
    ("'", "\u201c"): "Put strings in straight double quotes.",
}


def json_values(data: bytes) -> Iterator[tuple[int, Any]]:
    """Yield each top-level value with the line that it starts on."""
    text = _as_text(data)
    decoder = json.JSONDecoder()
    line, counted, end = 1, 0, 0
    while (start := _skip_blanks(text, end)) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise MessageError(_explain(error, start, line)) from None
        except RecursionError:
            raise MessageError(f"line {line}: the JSON is nested too deeply.") from None
        except ValueError:
            raise MessageError(f"line {line}: a number has too many digits.") from None
        yield line, value


def _skip_blanks(text: str, start: int) -> int:
    found = _BLANKS.match(text, start)
    return found.end() if found else start


def _as_text(data: bytes) -> str:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise MessageError(
            f"line {line}: this is not {error.encoding.upper()} text. Save the file as UTF-8."
        ) from None
    return re.sub(r"\r\n?", "\n", text)


def _explain(error: json.JSONDecodeError, start: int, line: int) -> str:
    text = error.doc
    line_end = text.find("\n", start)
    # The parser only notices that a line of JSON Lines is unfinished once it is on the next.
    if line_end > start + 1 and error.pos == _skip_blanks(text, line_end) and text[start] == "{":
        return f"line {line}: the JSON is cut short."
    if error.pos >= len(text.rstrip()):
        return f"line {text.rstrip().count(chr(10)) + 1}: the JSON is cut short."
    near = text[error.pos : error.pos + 20].partition("\n")[0] or "the end of the line"
    cause = f"{error.msg.removesuffix(' at').removesuffix(' starting')}, at: {near}"
    if near[0] in "]}" and text[: error.pos].rstrip().endswith(","):
        cause = f"Remove the comma before this {near[0]}."
    for mistake, advice in _ADVICE.items():
        if near.startswith(mistake):
            cause = advice
    return f"line {error.lineno}, column {error.colno}: not valid JSON. {cause}"
