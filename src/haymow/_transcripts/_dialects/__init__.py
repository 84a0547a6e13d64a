"""Logs and dumps that are only read. Each is translated into a provider's format, and decoded."""

from collections.abc import Callable
from typing import Any, NamedTuple

from haymow._transcripts._dialects import _claude_code, _codex, _langchain, _ollama, _sharegpt
from haymow._transcripts._dialects._items import Items, with_one_call_id

__all__ = ["DIALECTS", "Items", "dialect_of", "split_log", "with_one_call_id"]


class Dialect(NamedTuple):
    claims: Callable[[dict[str, Any]], bool]
    """Whether a record could be from no other format."""
    translate: Callable[[Items], Items]
    into: str


DIALECTS = {
    "claude_code": Dialect(_claude_code.claims, _claude_code.translate, "anthropic"),
    "codex": Dialect(_codex.claims, _codex.translate, "openai_responses"),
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
