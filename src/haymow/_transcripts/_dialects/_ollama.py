"""The messages of Ollama's chat API, as OpenAI Chat messages."""

from typing import Any

from haymow._conversion import (
    Json,
    expect,
    from_base64,
    identified,
    inside,
    need,
    read_list,
    to_url,
)
from haymow._transcripts._dialects._items import Items, chat_call, records, with_call_ids
from haymow.messages import Blob, Link

_RENAMED = {"thinking": "reasoning_content", "tool_name": "name"}


def claims(record: Json) -> bool:
    match record:
        case {"content": list()}:
            return False
        case {"role": "assistant", "thinking": str()} | {"role": "tool", "tool_name": str()}:
            return True
        case {"role": _, "images": [str(), *_]}:
            return True
    return False


def translate(items: Items) -> Items:
    messages = []
    for place, record in records(items):
        with inside(place):
            messages.append((place, _message(record)))
    return with_call_ids(messages)


def _message(record: Json) -> Json:
    # Its Python client dumps every field, with null for those that are not set.
    message = {_RENAMED.get(key, key): value for key, value in record.items() if value is not None}
    text = message.setdefault("content", "")
    if calls := message.pop("tool_calls", None):
        message["tool_calls"] = read_list(expect(calls, list, '"tool_calls"'), "tool_calls", _call)
        message["content"] = text or None
    if images := message.pop("images", None):
        blocks = [{"type": "text", "text": text}] if text else []
        message["content"] = blocks + list(map(_image, expect(images, list, '"images"')))
    return message


def _call(call: Json) -> Json:
    function = need(call, "function", dict)
    return chat_call(function.get("name"), function.get("arguments"), call.get("id"))


def _image(value: Any) -> Json:
    """The API takes base64, and its clients take a file's path too."""
    url = expect(value, str, "an image")
    if (data := from_base64(url)) is not None:
        image = identified(Blob(data=data))
        url = to_url(image) if isinstance(image, Blob | Link) else url
    return {"type": "image_url", "image_url": {"url": url}}
