"""Telling a transcript's format from the fields that only some formats have."""

import re
from collections.abc import Iterator
from typing import Any

from haymow._transcripts._dialects import Items
from haymow._transcripts._unsupported import refuse_unrecognised
from haymow.errors import MessageError
from haymow.messages import Message

# The formats that something could be from, the likeliest first.
Clue = tuple[str, ...]

_OWN: Clue = ("haymow",)
_CHAT: Clue = ("openai_chat",)
_RESPONSES: Clue = ("openai_responses",)
_ANTHROPIC: Clue = ("anthropic",)
_HAYRIDE: Clue = ("hayride",)

_ROLES = {"developer": _CHAT + _RESPONSES, "function": _CHAT, "tool": _OWN + _CHAT + _HAYRIDE}
_RESPONSES_ITEM = re.compile(
    r"(?!tool_call)\w+_call(_output)?|tool_search_output|mcp_\w+|reasoning|compaction\w*"
    r"|item_reference"
)
# With one of these, a record of an unknown kind is some other program's message.
_SPEECH = {"content", "text", "message"}
_MESSAGE_KEYS = {
    **dict.fromkeys(("labels", "principal", "extra"), _OWN),
    **dict.fromkeys(("tool_calls", "tool_call_id", "function_call", "reasoning_content"), _CHAT),
    **dict.fromkeys(("refusal", "audio", "tool_call_ids"), _CHAT),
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
    **dict.fromkeys(("container_upload", "search_result", "compaction"), _ANTHROPIC),
    **dict.fromkeys(("mcp_tool_use", "tool_addition", "tool_removal"), _ANTHROPIC),
    **dict.fromkeys(("image_url", "video_url", "file"), _CHAT),
    **dict.fromkeys(("input_audio", "refusal"), _CHAT + _RESPONSES),
    "tool_result": _OWN + _ANTHROPIC,
}
_HAYRIDE_CASES = {"none", "text", "blob", "tools", "tool-input", "tool-output"}


class MixedFormatsError(MessageError):
    """Two places in a transcript belong to different formats."""

    def __init__(self, message: str, *, formats: Clue = ()) -> None:
        super().__init__(message)
        self.formats = formats


def recognise(body: dict[str, Any], items: Items) -> str:
    """Name the format of the items, each given with its place, and of the body around them."""
    clues = list(_body_clues(body))
    clues += [(place, clue) for place, item in items for clue in _clues(item)]
    decisive, possible = "", _OWN + _CHAT + _ANTHROPIC + _RESPONSES + _HAYRIDE
    for place, clue in clues:
        narrowed = tuple(name for name in clue if name in possible)
        if not narrowed:
            raise MixedFormatsError(
                f"{place} looks like {' or '.join(clue)}, but {decisive} looks like "
                f"{' or '.join(possible)}.",
                formats=possible + clue,
            )
        if len(narrowed) < len(possible):
            decisive, possible = place, narrowed
    format = next((hint for hint in _hints(body, items) if hint in possible), possible[0])
    for place, item in items:
        if isinstance(item, dict) and "role" not in item and not _needs_no_role(item, format):
            refuse_unrecognised(place, item)
    return format


def _needs_no_role(item: dict[str, Any], format: str) -> bool:
    """Responses gains kinds of item often, so among its own an unknown one is kept."""
    is_unknown = item.get("type", "message") != "message" and _SPEECH.isdisjoint(item)
    return format == "openai_responses" and (_is_item(item) or is_unknown or item.keys() == {"id"})


def _is_item(item: dict[str, Any]) -> bool:
    return bool(_RESPONSES_ITEM.fullmatch(str(item.get("type")))) and "text" not in item


def _body_clues(body: dict[str, Any]) -> Iterator[tuple[str, Clue]]:
    if body.get("object") in ("response", "response.compaction"):
        yield '"output"', _RESPONSES
    if isinstance(body.get("system"), list) and body["system"]:
        yield '"system"', _ANTHROPIC
    if "anthropic_version" in body:
        yield '"anthropic_version"', _ANTHROPIC


def _hints(body: dict[str, Any], items: Items) -> Iterator[str]:
    """Formats that are likely but not certain, for a transcript that fits several."""
    messages = [item for _, item in items if isinstance(item, dict)]
    if "choices" in body:
        yield "openai_chat"
    if "input" in body and "messages" not in body:
        yield "openai_responses"
    # Anthropic has no names, and takes no system message ahead of the user's.
    opens_with_system = bool(messages) and messages[0].get("role") == "system"
    if not opens_with_system and not any("name" in message for message in messages):
        tools = body["tools"] if isinstance(body.get("tools"), list) else ()
        has_its_tools = any(isinstance(tool, dict) and "input_schema" in tool for tool in tools)
        if has_its_tools or "system" in body or "stop_sequences" in body:
            yield "anthropic"
        if "max_tokens" in body and str(body.get("model")).startswith("claude"):
            yield "anthropic"
        if any(map(_has_cache_mark, messages)) and "/" not in str(body.get("model")):
            yield "anthropic"
    # A provider's format keeps fields that it does not know, where ours refuses them.
    if "model" not in body and all(item.keys() <= Message.model_fields.keys() for item in messages):
        yield "haymow"
    if any(item.get("type") == "message" and "role" in item for item in messages):
        yield "openai_responses"
    yield "openai_chat"


def _has_cache_mark(message: dict[str, Any]) -> bool:
    blocks = message["content"] if isinstance(message.get("content"), list) else ()
    return any(isinstance(block, dict) and "cache_control" in block for block in blocks)


def _clues(item: Any) -> Iterator[Clue]:
    if not isinstance(item, dict):
        return
    if "role" not in item:
        if _is_item(item):
            yield _RESPONSES
        return
    if item.get("type") == "message":
        yield _RESPONSES + _ANTHROPIC + _CHAT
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
