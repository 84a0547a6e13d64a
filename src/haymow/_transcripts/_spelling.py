"""Putting the formats' own words in lower case, as other languages' serialisers do not."""

from typing import Any

_NESTED = {"content", "tool_calls", "function", "message", "payload", "data", "kwargs"}
_KEYS = _NESTED | {
    *("messages", "history", "traj", "conversation", "conversations", "system", "input"),
    *("instructions", "choices", "model", "role", "type", "from", "value", "text", "name", "id"),
    *("arguments", "output", "call_id", "tool_call_id", "tool_use_id"),
}
_TYPES = {
    *("user", "assistant", "human", "ai", "system", "tool", "message", "function", "reasoning"),
    *("text", "input_text", "output_text", "thinking", "image", "image_url", "tool_use"),
    *("tool_call", "tool_result", "function_call", "function_call_output", "response_item"),
}


def respell(value: Any, depth: int = 4) -> Any:
    """Leave what is the user's, such as a call's arguments, and any word that no format has."""
    if not isinstance(value, dict) or not depth:
        return value
    spelled = {}
    for key, item in value.items():
        if key not in _KEYS and key.lower() in _KEYS and key.lower() not in value:
            key = key.lower()
        if isinstance(item, str):
            if key in ("role", "from") or (key == "type" and item.strip().lower() in _TYPES):
                item = item.strip().lower()
        elif key in _NESTED and isinstance(item, list):
            item = [respell(element, depth - 1) for element in item]
        elif key in _NESTED:
            item = respell(item, depth - 1)
        spelled[key] = item
    return spelled
