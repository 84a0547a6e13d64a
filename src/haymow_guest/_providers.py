"""What providers tie together, as the formats and frameworks leave it in `extra`."""

from collections.abc import Iterator
from typing import Any

from haymow_guest._message import Message, Role
from haymow_guest._parts import Opaque, Part, Reasoning

Item = dict[str, Any]

# LiteLLM and OpenRouter put Claude's signed blocks beside a Chat message's text.
_CHAT_THINKING = ("thinking_blocks", "reasoning_details")
_CLAUDE_BLOCKS = ("thinking", "redacted_thinking", "reasoning_content")


def items(holder: Message | Part) -> Iterator[Item]:
    return (item for item in holder.extra.values() if isinstance(item, dict))


def kind(item: Item) -> str:
    return str(item.get("type") or item.get("part_kind"))


def is_inline_system(message: Message) -> bool:
    """Anthropic takes such an entry only between a user's turn and the reply."""
    return message.role is Role.SYSTEM and any(it.get("$separate") for it in items(message))


def compaction(message: Message) -> Item | None:
    """A provider's summary of all that came before. One with no content is a failed attempt."""
    for part in message.content:
        for item in items(part) if isinstance(part, Opaque) else ():
            if kind(item) == "compaction" and (
                item.get("content") or item.get("encrypted_content")
            ):
                return item
    return None


def must_come_first(item: Item) -> bool:
    """Anthropic signs a compaction that was asked for, and refuses any message before it."""
    details = item.get("provider_details")
    return bool(item.get("signature") or (isinstance(details, dict) and details.get("signature")))


def is_reasoning(message: Message) -> bool:
    """Whether it holds reasoning alone, as an item of the Responses API does."""
    return (
        message.role is Role.ASSISTANT
        and any(isinstance(part, Reasoning) for part in message.content)
        and all(isinstance(part, Reasoning | Opaque) for part in message.content)
    )


def is_stored_reasoning(message: Message) -> bool:
    """OpenAI knows which items a reasoning item led to, and refuses them without it."""
    return is_reasoning(message) and "openai_responses" in message.content[0].extra


def has_thinking(message: Message) -> bool:
    """Whether it holds Claude's thinking, which is bound to all that came before it."""
    if message.role is not Role.ASSISTANT:
        return False
    return _has_chat_thinking(message) or any(_is_thinking(p, message) for p in message.content)


def without_thinking(message: Message) -> Message:
    extra = dict(message.extra)
    if _has_chat_thinking(message):
        fields = extra["openai_chat"].items()
        extra["openai_chat"] = {key: value for key, value in fields if key not in _CHAT_THINKING}
    content = [
        part
        for part in message.content
        if not isinstance(part, Reasoning) and not _is_thinking(part, message)
    ]
    return message.replace(content=content, extra=extra)


def _has_chat_thinking(message: Message) -> bool:
    fields = message.extra.get("openai_chat")
    if not isinstance(fields, dict):
        return False
    details = fields.get("reasoning_details")
    return bool(fields.get("thinking_blocks")) or (
        isinstance(details, list) and any(_names_claude(it, "format") for it in details)
    )


def _is_thinking(part: Part, message: Message) -> bool:
    if isinstance(part, Opaque):
        return any(kind(item) in _CLAUDE_BLOCKS for item in items(part))
    if not isinstance(part, Reasoning):
        return False
    if not part.extra:  # Only its place says whose it is: OpenAI's is a message of its own.
        return not is_reasoning(message)
    return "anthropic" in part.extra or any(map(_is_claudes, items(part)))


def _is_claudes(item: Item) -> bool:
    if "provider_name" in item:
        return item["provider_name"] == "bedrock" or _names_claude(item, "provider_name")
    if isinstance(opened := item.get("$opens"), dict):  # the OpenAI Agents SDK, through LiteLLM
        return _names_claude(opened.get("provider_data"), "model")
    extras = item.get("extras")
    signed = item.get("signature") or (isinstance(extras, dict) and extras.get("signature"))
    return bool(signed) or kind(item) in _CLAUDE_BLOCKS


def _names_claude(fields: object, key: str) -> bool:
    name = str(fields.get(key)).lower() if isinstance(fields, dict) else ""
    return "anthropic" in name or "claude" in name
