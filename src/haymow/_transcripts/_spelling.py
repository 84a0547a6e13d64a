"""Restoring the formats' spelling of keys and roles, which other languages' serialisers change."""

from typing import Any


def _folded(key: str) -> str:
    return key.lower().replace("_", "")


def _spellings(*keys: str) -> dict[str, str]:
    return {_folded(key): key for key in keys}


_MOST_KEYS = 1000  # A larger object is data, and may have millions.
_PARTS = {"content", "system", "tool_calls", "function", "function_call", "image_url", "source"}
# A log or a dump wraps a message in these. Inside a message they are the user's own fields.
_WRAPPERS = {"message", "payload", "data", "kwargs", "attachment", "config"}
_KEYS = _spellings(
    *_PARTS,
    *_WRAPPERS,
    *("messages", "history", "traj", "conversation", "conversations", "chat_history", "input"),
    *("instructions", "choices", "model", "role", "type", "from", "value", "text", "name", "id"),
    *("arguments", "args", "output", "call_id", "tool_call_id", "tool_use_id", "is_error"),
    *("thinking", "signature", "summary", "url", "media_type", "additional_kwargs"),
    *("uuid", "parentUuid", "logicalParentUuid", "sessionId", "isSidechain", "isMeta"),
    *("isCompactSummary", "isApiErrorMessage", "contents", "candidates", "parts"),
    "systemInstruction",
)
_MESSAGE_KEYS = {key: word for key, word in _KEYS.items() if word not in {*_WRAPPERS, "from"}}
_MESSAGE_KEYS |= _spellings(
    *("labels", "principal", "final", "reasoning_content", "refusal", "images", "tool_name"),
    *("tool_call_ids", "requestor", "tool_messages"),
)
# These are read only outside a message.
_KEYS |= _spellings("tools", "calls", "timestamp", "simulations", "samples")
_TYPES = {
    *("user", "assistant", "human", "ai", "system", "tool", "message", "function", "reasoning"),
    *("text", "input_text", "output_text", "thinking", "image", "image_url", "tool_use"),
    *("tool_call", "tool_result", "function_call", "function_call_output", "response_item"),
    *("session_meta", "custom_tool_call", "custom_tool_call_output", "base64", "url"),
}


def respell(value: Any, depth: int = 5) -> Any:
    """`ToolCalls`, `toolCalls` and `TOOL_CALLS` are all `tool_calls`.

    The user's own data, such as a call's arguments, and keys that no format has stay as they are.
    """
    if not isinstance(value, dict) or not depth or len(value) > _MOST_KEYS:
        return value
    is_message = "role" in value or "role" in map(str.lower, value)
    words = _MESSAGE_KEYS if is_message else _KEYS
    spelled: dict[str, Any] = {}
    for key, item in value.items():
        if (word := words.get(_folded(key), key)) not in value and word not in spelled:
            key = word
        if isinstance(item, str):
            is_speaker = key in ("role", "requestor") or (key == "from" and not is_message)
            if is_speaker or (key == "type" and item.strip().lower() in _TYPES):
                item = item.strip().lower()
        elif isinstance(item, list) and (key in _PARTS or (key == "choices" and not is_message)):
            item = [_part(element, depth - 1) for element in item]
        elif key == "parts" and isinstance(item, list):
            item = list(map(_gemini_part, item))
        elif key == "systemInstruction":
            item = respell(item, depth - 1)
        elif key in _PARTS:
            item = _part(item, depth - 1)
        elif key in _WRAPPERS and not is_message:
            item = respell(item, depth - 1)
        spelled[key] = item
    return spelled


def _gemini_part(value: Any, depth: int = 2) -> Any:
    """Gemini's own two spellings stay, so only a capital is undone, as in `FunctionCall.Name`."""
    if not isinstance(value, dict) or not depth:
        return value
    return {key[:1].lower() + key[1:]: _gemini_part(item, depth - 1) for key, item in value.items()}


def _part(value: Any, depth: int) -> Any:
    """A block of another type may be passed on unread, so it keeps its own spelling."""
    kind = value.get("type") if isinstance(value, dict) else None
    is_other = isinstance(kind, str) and kind.strip().lower() not in _TYPES
    return value if is_other else respell(value, depth)
