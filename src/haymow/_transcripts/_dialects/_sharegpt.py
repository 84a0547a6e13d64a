"""ShareGPT's turns, with LLaMA-Factory's roles for tools, as OpenAI Chat messages."""

import json
import re
from typing import Any

from haymow._conversion import Json, inside, need
from haymow._transcripts._dialects._items import Items, chat_call, records, with_call_ids
from haymow.errors import MessageError

_ROLES = {
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("gpt", "chatgpt", "assistant", "model", "bard", "bing"), "assistant"),
    "system": "system",
    "function_call": "assistant",
    **dict.fromkeys(("observation", "tool", "function_response"), "tool"),
}
_THOUGHT = re.compile(r"\s*<think>(.*?)</think>", re.DOTALL)


def claims(record: Json) -> bool:
    return "from" in record and "value" in record and "role" not in record


def translate(items: Items) -> Items:
    messages: Items = []
    calls: list[Json] = []
    message: Json
    for place, turn in records(items):
        with inside(place):
            speaker, value = need(turn, "from", str), need(turn, "value", str)
            if speaker not in _ROLES:
                raise MessageError(f'"from" is {speaker[:40]!r}, not one of {", ".join(_ROLES)}.')
            message = _calling(value) if speaker == "function_call" else {"content": value}
        message["role"] = _ROLES[speaker]
        # Parallel calls get one observation, which lists their results.
        results = _parse(value) if message["role"] == "tool" and len(calls) > 1 else None
        if isinstance(results, list) and len(results) == len(calls):
            messages += [(place, {**message, "content": _as_text(result)}) for result in results]
        else:
            messages.append((place, message))
        calls = message.get("tool_calls", [])
    return with_call_ids(messages)


def _calling(value: str) -> Json:
    message: Json = {}
    if thought := _THOUGHT.match(value):
        message["reasoning_content"], value = thought[1].strip(), value[thought.end() :]
    parsed = _parse(value)
    calls = []
    for call in parsed if isinstance(parsed, list) and parsed else [parsed]:
        match call:
            case {"function": {"name": str(name), **rest}} | {"name": str(name), **rest}:
                calls.append(chat_call(name, rest.get("arguments")))
            case _:
                raise MessageError('a function_call must be JSON with "name" and "arguments".')
    return {**message, "content": None, "tool_calls": calls}


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
