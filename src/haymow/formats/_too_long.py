"""Recognising a provider's refusal of a prompt for its size."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import import_module

from pydantic import BaseModel

from _haymow_wire.quirks import QUIRKS
from haymow._conversion import member

_REFUSAL = re.compile(
    "|".join(
        pattern
        for quirks in QUIRKS.values()
        if quirks.module
        for pattern in import_module(f"haymow.formats.{quirks.module}").FORMAT.too_long
    )
    # A proxy in front of any provider may refuse a body with HTTP's own words for 413.
    + r"|^413$|\b(request entity|payload|content) too large",
    re.IGNORECASE,
)
# The exceptions that pydantic-ai, LiteLLM and LangChain raise for it.
_CLASSES = {"ModelContextWindowExceededError", "ContextWindowExceededError", "ContextOverflowError"}
# Groq refuses a request that is above a minute's allowance with 413, and calls it too large.
_RATE_LIMIT = re.compile(r"^429$|rate.?limit|throttl|tokens per (min|day)", re.IGNORECASE)

# Some refusals add the tokens asked for the reply to the prompt's, and give the figures.
_WINDOW = re.compile(r"(?:context length (?:is|of)|\+ \d{1,12} >|must be <=) (\d{1,12})")
_REPLY = re.compile(
    r"(?<!\d)(\d{1,12}) (?:in the (?:completion|output)|tokens for the completion|output tokens"
    r"|`max_new_tokens`)|(?:is too large:|context limit: \d{1,12} \+) (\d{1,12})"
)

# Only these fields are read. Others may quote the conversation, which can say anything.
_FIELDS = (
    *("error", "errors", "message", "Message", "detail", "code", "type", "status_code"),
    *("metadata", "raw", "response"),
)
_DEPTH = 12
_LONGEST = 4000


def is_too_long(error: object) -> bool:
    """Whether a provider refused a request because its prompt is too large.

    Takes an exception from an SDK or a framework, or the body of an error as JSON, text or bytes.
    It is false for a rate limit, and for a `max_tokens` that leaves no room for any prompt.
    """
    errors = list(_chain(error))
    said = [text[:_LONGEST] for each in errors for text in _statements(each, _DEPTH)]
    if any(_RATE_LIMIT.search(text) or _reply_alone_is_too_long(text) for text in said):
        return False
    classes = {kind.__name__ for each in errors for kind in type(each).__mro__}
    return not _CLASSES.isdisjoint(classes) or any(map(_REFUSAL.search, said))


def _chain(error: object) -> Iterator[object]:
    """Yield an error and its causes. Of a group, such as a run of fallbacks, the last counts."""
    for _ in range(_DEPTH):
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[-1]
            continue
        yield error
        if not isinstance(error, BaseException) or error.__cause__ is None:
            return
        error = error.__cause__


def _statements(value: object, depth: int) -> Iterator[str]:
    """Yield each message, code and status that an error states."""
    if depth == 0:
        return
    inner: list[object] = []
    if isinstance(value, BaseException):
        inner = _contents(value)
    elif isinstance(value, Mapping | BaseModel):
        inner = [member(value, name) for name in _FIELDS]
    elif isinstance(value, list):
        inner = value[:_DEPTH]
    elif isinstance(value, bytes | bytearray):
        inner = [value.decode(errors="replace")]
    elif isinstance(value, int) and value in (413, 429):
        yield str(int(value))
    elif isinstance(value, str):
        try:
            inner = [json.loads(value)]
        except (ValueError, RecursionError):
            yield value
    for item in inner:
        yield from _statements(item, depth - 1)


def _contents(error: BaseException) -> list[object]:
    """Return an exception's status, and the body of the response or else its own message."""
    response = getattr(error, "response", None)
    status = [member(error, "status_code"), member(error, "code"), member(response, "status_code")]
    for name in "body", "details":  # google-genai uses the second name, and the others the first.
        if (body := getattr(error, name, None)) and isinstance(body, Mapping | list | str | bytes):
            return [*status, body]
    text = None
    with suppress(RuntimeError):  # httpx raises this for a stream that has not been read.
        text = member(response, "text")
    return [*status, text or str(error)]


def _reply_alone_is_too_long(text: str) -> bool:
    window, reply = _WINDOW.search(text), _REPLY.search(text)
    return bool(window and reply and int(reply[1] or reply[2]) >= int(window[1]))
