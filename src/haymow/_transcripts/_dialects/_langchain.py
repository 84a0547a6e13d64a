"""LangChain's dumps of messages, as OpenAI Chat messages. Reading them needs no LangChain.

It has three: `messages_to_dict`, `dumpd`, and a message's own `model_dump`.
"""

from typing import Any

from haymow._conversion import Json, expect, inside, read_list
from haymow._transcripts._dialects._items import Items, chat_call, records, with_call_ids
from haymow.errors import MessageError

_ROLES = {
    "human": "user",
    "ai": "assistant",
    "system": "system",
    "tool": "tool",
    "function": "function",
    "chat": None,  # It has a `role`.
}
# Blocks that hold a call which `tool_calls` has too.
_CALL_BLOCKS = ("tool_call", "invalid_tool_call", "tool_use", "function_call", "custom_tool_call")


def claims(record: Json) -> bool:
    kind, fields = _unwrap(record)
    is_wrapped = fields is not record
    if "role" in record and "additional_kwargs" not in record:
        return False
    is_its_own = is_wrapped or kind in ("human", "ai") or "additional_kwargs" in record
    return kind in _ROLES and "content" in fields and is_its_own


def translate(items: Items) -> Items:
    messages = []
    for place, record in records(items):
        with inside(place):
            messages.append((place, _message(*_unwrap(record))))
    return with_call_ids(messages)


def _unwrap(record: Json) -> tuple[str, Json]:
    match record:
        case {"lc": _, "id": [*_, kind], "kwargs": dict(fields)}:
            pass
        case {"type": kind, "data": dict(fields)}:
            pass
        case _:
            kind, fields = record.get("type"), record
    return str(kind).lower().removesuffix("chunk").removesuffix("message"), fields


def _message(kind: str, fields: Json) -> Json:
    if kind not in _ROLES:
        raise MessageError(f"LangChain's type {kind[:40]!r} is not one of {', '.join(_ROLES)}.")
    role = _ROLES[kind] or fields.get("role")
    message = {"role": _ROLES.get(str(role)) or role, "content": fields.get("content", "")}
    message |= {key: fields[key] for key in ("name", "tool_call_id") if fields.get(key)}
    extras = expect(fields.get("additional_kwargs") or {}, dict, '"additional_kwargs"')
    thoughts = [extras.get("reasoning_content")]
    calls = _calls(fields, extras)
    if isinstance(blocks := message["content"], list):
        thoughts += map(_thought, blocks)
        said = [block for block in blocks if _thought(block) is None]
        message["content"] = [_block(b) for b in said if not (calls and _is_call(b))] or ""
    if kind == "ai" and (thought := "\n\n".join(t for t in thoughts if t and isinstance(t, str))):
        message["reasoning_content"] = thought
    if calls:
        message |= {"content": message["content"] or None, "tool_calls": calls}
    elif extras.get("function_call"):
        message["function_call"] = extras["function_call"]
    return message


def _calls(fields: Json, extras: Json) -> list[Json]:
    def read(call: Json) -> Json:
        return chat_call(call.get("name") or "", call.get("args"), call.get("id"))

    def read_openais(call: Json) -> Json:
        function = expect(call.get("function"), dict, '"function"')
        return chat_call(function.get("name"), function.get("arguments"), call.get("id"))

    def listed(holder: Json, key: str) -> list[Any]:
        return expect(holder.get(key) or [], list, f'"{key}"')

    keys = ("tool_calls", "invalid_tool_calls")
    calls = [call for key in keys for call in read_list(listed(fields, key), key, read)]
    # Older dumps of LangChain's have the calls only in `additional_kwargs`.
    return calls or read_list(listed(extras, "tool_calls"), "tool_calls", read_openais)


def _is_call(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in _CALL_BLOCKS


def _thought(block: Any) -> str | None:
    match block:
        case {"type": "thinking", "thinking": str(text)}:
            return text
        case {"type": "reasoning", "reasoning": str(text)}:
            return text
        case {"type": "reasoning_content", "reasoning_content": {"text": str(text)}}:  # Bedrock's.
            return text
        case {"type": "reasoning", "summary": list(parts)}:
            return "\n\n".join(str(p.get("text", "")) for p in parts if isinstance(p, dict))
        case {"type": "reasoning" | "redacted_thinking"}:
            return ""
    return None


def _block(block: Any) -> Any:
    match block:
        case str(text) | {"type": "text" | "text-plain", "text": text}:
            return {"type": "text", "text": text}
        case {"type": "image", "url": url} | {"type": "image", "source": {"url": url}}:
            return {"type": "image_url", "image_url": {"url": url}}
        case (
            {"type": "image" | "file" as kind, "base64": data, "mime_type": mime_type}
            | {"type": "image" | "file" as kind, "data": data, "mime_type": mime_type}
            | {"type": "image" as kind, "source": {"data": data, "media_type": mime_type}}
        ):
            url = f"data:{mime_type};base64,{data}"
            if kind == "file":
                return {"type": "file", "file": {"file_data": url}}
            return {"type": "image_url", "image_url": {"url": url}}
    return block
