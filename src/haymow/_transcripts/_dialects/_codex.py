"""Codex's rollout files, as items of OpenAI's Responses API.

Its events only repeat the items for display, and its compactions stand for items that are still in
the file. Versions before September 2025 wrote the items bare, after a header.
"""

from collections.abc import Iterator
from typing import Any

from haymow._conversion import Json, inside, member, need
from haymow._transcripts._dialects._items import Items, RecordedCall, count_of, records
from haymow._transcripts._harness import without_preamble
from haymow.errors import MessageError


def claims(record: Json) -> bool:
    is_wrapped = record.get("type") in ("session_meta", "response_item") and "payload" in record
    return is_wrapped or record.get("record_type") == "state"


def session_started(record: Json) -> Any:
    match record:
        case {"type": "session_meta", "payload": {"id": id} as meta}:
            return id, meta.get("history_base")  # A revert keeps the id.
    return None


def request(_body: Json, _outer: Json, items: Items) -> Json:
    for _, record in items:
        match record:
            case {"type": "session_meta", "payload": {"base_instructions": {"text": str(text)}}}:
                return {"system": text}
    return {}


def calls(_body: Json, items: Items) -> Iterator[tuple[str, RecordedCall]]:
    """A response's count is in the first event after it that has a new total."""
    reply = total = None
    for place, record in records(items):
        match record:
            case {"type": "compacted"}:
                return  # Later requests held less than the history.
            case {"payload": {"type": "token_count", "info": dict(info)}}:
                if reply and (total is None or info.get("total_token_usage") != total):
                    tokens = count_of(info.get("last_token_usage"), "input_tokens")
                    yield reply, RecordedCall(input_tokens=tokens)
                    reply = None
                total = info.get("total_token_usage")
            case {"type": "response_item", "payload": {"type": str(kind), **item}}:
                if item.get("role") == "assistant" or kind.endswith("_call"):
                    reply = place


def translate(items: Items) -> Items:
    found: Items = []
    is_wrapped = any("payload" in record for _, record in records(items))
    for place, record in records(items):
        match record:
            case {"payload": {"type": "thread_rolled_back", "num_turns": int(count)}} if count > 0:
                _roll_back(found, count)
            case {"payload": {"type": "ghost_snapshot"}}:
                pass  # A commit for undoing, which no model is sent.
            case {"type": "response_item"}:
                with inside(place):
                    found.append((place, _item(need(record, "payload", dict))))
            case {"payload": {"type": "message" | "function_call" | "function_call_output"}}:
                raise MessageError(f'{place}: it has an item, but its type is not "response_item".')
            case {"type": _} if not is_wrapped:
                found.append((place, _item(record)))
    if not found:
        raise MessageError("this log of Codex has no messages.")
    return found


def _item(logged: Json) -> Json:
    item = {key: value for key, value in logged.items() if value is not None}
    match item:
        case {"type": "function_call_output", "output": {"content": content}}:
            item["output"] = content
    return item


def _roll_back(found: Items, turns: int) -> None:
    """A turn starts at a prompt. What Codex said to prepare one goes with it, except the first."""
    starts = [at for at, (_, it) in enumerate(found) if it.get("role") == "user"]
    if starts := [at for at in starts if not _is_context(found[at][1])]:
        end = starts[-turns:][0]
        while end > starts[0] and _is_context(found[end - 1][1]):
            end -= 1
        del found[end:]


def _is_context(item: Json) -> bool:
    """Whether this is one of the messages in which Codex tells the model of its surroundings."""
    blocks = item["content"] if isinstance(item.get("content"), list) else ()
    texts = [text for block in blocks if isinstance(text := member(block, "text"), str)]
    if item.get("role") == "developer":
        return any(text.startswith("<") for text in texts)
    return item.get("role") == "user" and any(t.strip() and not without_preamble(t) for t in texts)
