"""Telling a transcript's format from the fields that only some formats have."""

from collections.abc import Iterator, Sequence
from typing import Any

from haymow.errors import MessageError
from haymow.messages import Message

# The formats that something could be from, the likeliest first.
Clue = tuple[str, ...]

_OWN: Clue = ("haymow",)
_CHAT: Clue = ("openai_chat",)
_RESPONSES: Clue = ("openai_responses",)
_ANTHROPIC: Clue = ("anthropic",)
_HAYRIDE: Clue = ("hayride",)

_BODY_KEYS = {"system": _ANTHROPIC, "input": _RESPONSES, "output": _RESPONSES, "choices": _CHAT}
_ROLES = {"developer": _CHAT + _RESPONSES, "function": _CHAT}
_MESSAGE_KEYS = {
    **dict.fromkeys(("labels", "principal", "extra"), _OWN),
    **dict.fromkeys(("tool_calls", "tool_call_id", "function_call", "reasoning_content"), _CHAT),
    **dict.fromkeys(("refusal", "audio"), _CHAT),
    "final": _OWN + _HAYRIDE,
    "phase": _RESPONSES,
    "stop_reason": _ANTHROPIC,
}
_BLOCK_KEYS = {
    "extra": _OWN,
    "tool_use_id": _ANTHROPIC,
    "source": _ANTHROPIC,
    "citations": _ANTHROPIC,
    "cache_control": _ANTHROPIC + _CHAT,
}
_BLOCK_TYPES = {
    **dict.fromkeys(("reasoning", "blob", "link", "resource", "opaque"), _OWN),
    **dict.fromkeys(("tools", "tool_call"), _OWN),
    **dict.fromkeys(("input_text", "output_text", "input_image", "input_file"), _RESPONSES),
    **dict.fromkeys(("tool_use", "server_tool_use", "thinking", "redacted_thinking"), _ANTHROPIC),
    **dict.fromkeys(("image_url", "file"), _CHAT),
    **dict.fromkeys(("input_audio", "refusal"), _CHAT + _RESPONSES),
    "tool_result": _OWN + _ANTHROPIC,
}
_HAYRIDE_CASES = {"none", "text", "blob", "tools", "tool-input", "tool-output"}


def recognise(body: dict[str, Any], items: Sequence[tuple[str, Any]]) -> str:
    """Name the format of the items, each given with its place, and of the body around them.

    Where several formats fit, the transcript uses only what they share and means the same in each.
    """
    clues = [(f'"{key}"', clue) for key, clue in _BODY_KEYS.items() if key in body]
    clues += [(place, clue) for place, item in items for clue in _clues(item)]
    if not clues:
        keys = {key for _, item in items if isinstance(item, dict) for key in item}
        # A provider's format keeps fields that it does not know, where ours refuses them.
        is_ours = keys <= Message.model_fields.keys() and "model" not in body
        return "haymow" if is_ours else "openai_chat"
    decisive, possible = clues[0]
    for place, clue in clues:
        narrowed = tuple(name for name in possible if name in clue)
        if not narrowed:
            raise MessageError(
                f"{place} looks like {' or '.join(clue)}, but {decisive} looks like "
                f"{' or '.join(possible)}. Name the format with --from."
            )
        if narrowed != possible:
            decisive, possible = place, narrowed
    return possible[0]


def _clues(item: Any) -> Iterator[Clue]:
    if not isinstance(item, dict):
        return
    if item.get("type") == "message":
        yield _RESPONSES + _ANTHROPIC + _CHAT
    elif "type" in item and "role" not in item:
        yield _RESPONSES
        return
    if clue := _ROLES.get(str(item.get("role"))):
        yield clue
    yield from (clue for key, clue in _MESSAGE_KEYS.items() if key in item)
    content = item.get("content", "")
    if content is None:
        yield _CHAT + _HAYRIDE
    for block in content if isinstance(content, list) else ():
        if isinstance(block, str):
            yield _OWN
        elif isinstance(block, dict):
            if len(block) == 1 and block.keys() <= _HAYRIDE_CASES:
                yield _HAYRIDE
            if clue := _BLOCK_TYPES.get(str(block.get("type"))):
                yield clue
            yield from (clue for key, clue in _BLOCK_KEYS.items() if key in block)
