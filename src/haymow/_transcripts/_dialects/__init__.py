"""Logs and dumps that are only read. Each is translated into a provider's format, and decoded."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from haymow._conversion import Json
from haymow._transcripts._dialects import (
    _claude_code,
    _codex,
    _inspect,
    _langchain,
    _ollama,
    _sharegpt,
    _tau2,
)
from haymow._transcripts._dialects._items import (
    Items,
    RecordedCall,
    count_of,
    seconds_of,
    with_one_call_id,
)

__all__ = [
    "DIALECTS",
    "Items",
    "RecordedCall",
    "count_of",
    "dialect_of",
    "seconds_of",
    "split_log",
    "with_one_call_id",
]


class Dialect(NamedTuple):
    claims: Callable[[dict[str, Any]], bool]
    """Whether a record could be from no other format."""
    translate: Callable[[Items], Items]
    into: str
    calls: Callable[[Json, Items], Iterable[tuple[str, RecordedCall]]] = lambda _body, _items: ()
    """Yields what the records and the object around them say of calls, by each reply's place."""
    request: Callable[[Json, Json, Items], Json] = lambda _body, _outer, _items: {}
    """Returns the "system" and "tools" that it has elsewhere. `outer` holds many conversations."""
    resolve: Callable[[Json, Any], Any] = lambda _body, record: record
    """Fills in what a record only refers to."""


DIALECTS = {
    "claude_code": Dialect(
        _claude_code.claims, _claude_code.translate, "anthropic", _claude_code.calls
    ),
    "codex": Dialect(
        _codex.claims, _codex.translate, "openai_responses", _codex.calls, _codex.request
    ),
    "tau2": Dialect(_tau2.claims, _tau2.translate, "openai_chat", _tau2.calls, _tau2.request),
    "inspect": Dialect(
        _inspect.claims,
        _inspect.translate,
        "openai_chat",
        _inspect.calls,
        _inspect.request,
        _inspect.attach,
    ),
    "langchain": Dialect(_langchain.claims, _langchain.translate, "openai_chat"),
    "sharegpt": Dialect(_sharegpt.claims, _sharegpt.translate, "openai_chat"),
    "ollama": Dialect(_ollama.claims, _ollama.translate, "openai_chat"),
}
_SESSION_STARTED = {"claude_code": _claude_code.session_started, "codex": _codex.session_started}


def dialect_of(items: Items) -> str | None:
    records = [item for _, item in items if isinstance(item, dict)]
    return next((name for name, it in DIALECTS.items() if any(map(it.claims, records))), None)


def split_log(items: Items) -> list[Items]:
    """Part the logs of several sessions that were joined with `cat`. Anything else stays whole."""
    started = _SESSION_STARTED.get(dialect_of(items) or "")
    if started is None:
        return [items]
    sessions: list[Items] = [[]]
    current, has_messages = None, False
    for place, record in items:
        if isinstance(record, dict):
            if (session := started(record)) and session != current:
                sessions += [[]] * has_messages
                current, has_messages = session, False
            has_messages |= record.get("type") in ("user", "response_item")
        sessions[-1].append((place, record))
    return sessions
