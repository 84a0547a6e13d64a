"""The samples in Inspect's JSON logs, as OpenAI Chat messages."""

from collections.abc import Iterator
from typing import Any

from haymow._conversion import Json, expect, inside, member, need, read_list
from haymow._transcripts._dialects._items import (
    Items,
    RecordedCall,
    chat_call,
    count_of,
    records,
    seconds_of,
    with_call_ids,
)

_ATTACHMENT = "attachment://"
_PROMPT_COUNTS = ("input_tokens", "input_tokens_cache_read", "input_tokens_cache_write")


def claims(record: Json) -> bool:
    match record:
        case {"role": "assistant", "source": "generate"} | {"role": "tool", "function": str()}:
            return True
        case {"role": "assistant", "tool_calls": [{"function": str(), "arguments": _}, *_]}:
            return True
    return False


def attach(sample: Json, value: Any, depth: int = 5) -> Any:
    """Put back the images and long texts that a log keeps apart, in the sample's `attachments`."""
    match value:
        case str() if value.startswith(_ATTACHMENT):
            return member(sample.get("attachments"), value.removeprefix(_ATTACHMENT)) or value
        case list() if depth:
            return [attach(sample, element, depth - 1) for element in value]
        case dict() if depth:
            return {key: attach(sample, item, depth - 1) for key, item in value.items()}
    return value


def request(sample: Json, _outer: Json, items: Items) -> Json:
    for _, event in _generations(sample, items):
        return {"tools": attach(sample, event.get("tools"))}
    return {}


def calls(sample: Json, items: Items) -> Iterator[tuple[str, RecordedCall]]:
    for place, event in _generations(sample, items):
        usage = event["output"].get("usage")
        tokens = sum(count_of(usage, key) for key in _PROMPT_COUNTS)
        # Older logs of OpenAI's models have the cached tokens in `input_tokens` as well.
        most = count_of(usage, "total_tokens") - count_of(usage, "output_tokens")
        time = seconds_of(event.get("timestamp"))
        yield place, RecordedCall(time, min(tokens, most) if most > 0 else tokens)


def _generations(sample: Json, items: Items) -> Iterator[tuple[str, Json]]:
    """Yield each event that gave one of the replies. Others are a scorer's or a sub-agent's."""
    places = {str(record.get("id")): place for place, record in records(items) if "id" in record}
    events = sample.get("events")
    for event in events if isinstance(events, list) else ():
        match event:
            case {"event": "model", "output": {"choices": [{"message": {"id": str(id)}}, *_]}}:
                if id in places:
                    yield places[id], event


def translate(items: Items) -> Items:
    messages = []
    for place, record in records(items):
        with inside(place):
            messages.append((place, _message(record)))
    return with_call_ids(messages)


def _message(record: Json) -> Json:
    role, content = need(record, "role", str), record.get("content") or ""
    message: Json = {"role": role, "content": content}
    if isinstance(content, list):
        thoughts = [_thought(block) for block in content if _is_thought(block)]
        message["content"] = [_block(block) for block in content if not _is_thought(block)] or ""
        if thought := "\n\n".join(filter(None, thoughts)):
            message["reasoning_content"] = thought
    if role == "tool":
        message["tool_call_id"] = record.get("tool_call_id")
        if error := member(record.get("error"), "message"):
            message["content"] = f"Error: {error}"  # The model is sent this in the result's place.
    elif listed := expect(record.get("tool_calls") or [], list, '"tool_calls"'):
        message["tool_calls"] = read_list(listed, "tool_calls", _call)
        message["content"] = message["content"] or None
    return message


def _call(call: Json) -> Json:
    return chat_call(need(call, "function", str), call.get("arguments"), call.get("id"))


def _is_thought(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") == "reasoning"


def _thought(block: Json) -> str:
    return str(block.get("summary" if block.get("redacted") else "reasoning") or "")


def _block(block: Any) -> Any:
    match block:
        case {"type": "text", "text": text}:
            return {"type": "text", "text": text}
        case {"type": "image", "image": url}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "document", "document": str(url)} if url.startswith("data:"):
            return {"type": "file", "file": {"file_data": url}}
    return block
