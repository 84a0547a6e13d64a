"""Questions about a message that only its provider's fields in `extra` can answer.

`_haymow_wire.quirks` says which provider has which rule.
"""

from collections.abc import Iterator
from typing import Any

from _haymow_wire.quirks import QUIRKS, quirks_of
from haymow_guest._message import Message, Role
from haymow_guest._parts import Opaque, Part, Reasoning, ToolResult

Item = dict[str, Any]

_THINKING_BLOCKS = {block for quirks in QUIRKS.values() for block in quirks.thinking_blocks}
_PROTOCOL_BLOCKS = ("browser_state", "tool_reference")


def items(holder: Message | Part) -> Iterator[Item]:
    return (item for item in holder.extra.values() if isinstance(item, dict))


def kind(item: Item) -> str:
    return str(item.get("type") or item.get("part_kind"))


def is_inline_system(message: Message) -> bool:
    """Whether it is a system entry that Anthropic takes only just before a reply."""
    return message.role is Role.SYSTEM and any(it.get("$separate") for it in items(message))


def directive_fields(message: Message) -> Item:
    """The fields by which such an entry changes the request, such as `output_config`."""
    inline = [it for it in items(message) if it.get("$separate")]
    return {key: value for it in inline for key, value in it.items() if not key.startswith("$")}


def is_protocol(part: Part) -> bool:
    """Whether it is a block that the provider acts on, and for which no text can stand in."""
    return isinstance(part, Opaque) and any(kind(it) in _PROTOCOL_BLOCKS for it in items(part))


def has_fixed_shape(result: ToolResult) -> bool:
    """Whether the provider would refuse this result with a text in the place of its content."""
    if any(kind(item) == "computer_call_output" for item in items(result)):
        return True
    return bool(result.content) and all(map(is_protocol, result.content))


def compaction(message: Message) -> Item | None:
    """Return the provider's summary of all that came before, unless it failed and is empty."""
    for part in message.content:
        for item in items(part) if isinstance(part, Opaque) else ():
            if kind(item) == "compaction" and (
                item.get("content") or item.get("encrypted_content")
            ):
                return item
    return None


def must_come_first(item: Item) -> bool:
    """Whether a compaction is signed, in which case Anthropic refuses any message before it."""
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
    """Whether it is a reasoning item without which the provider refuses the items after it."""
    return is_reasoning(message) and any(
        quirks_of(key).needs_reasoning for key in message.content[0].extra
    )


def has_thinking(message: Message) -> bool:
    """Whether it holds Claude's thinking, which is bound to all that came before it."""
    if message.role is not Role.ASSISTANT:
        return False
    return any(_gateways_with_thinking(message)) or any(
        _is_thinking(part, message) for part in message.content
    )


def without_thinking(message: Message) -> Message:
    extra = dict(message.extra)
    for key in _gateways_with_thinking(message):
        dropped = quirks_of(key).thinking_fields
        extra[key] = {name: value for name, value in extra[key].items() if name not in dropped}
    content = [
        part
        for part in message.content
        if not isinstance(part, Reasoning) and not _is_thinking(part, message)
    ]
    return message.replace(content=content, extra=extra)


def _gateways_with_thinking(message: Message) -> Iterator[str]:
    """Yield the keys of `extra` under which a gateway has put Claude's thinking."""
    for key, fields in message.extra.items():
        names = quirks_of(key).thinking_fields if isinstance(fields, dict) else ()
        if any(_holds_thinking(fields.get(name)) for name in names):
            yield key


def _holds_thinking(blocks: object) -> bool:
    """OpenRouter names each block's provider in `format`. LiteLLM keeps Claude's own types."""
    return isinstance(blocks, list) and any(
        _names_claude(block, "format") or kind(block) in _THINKING_BLOCKS
        for block in blocks
        if isinstance(block, dict)
    )


def _is_thinking(part: Part, message: Message) -> bool:
    if isinstance(part, Opaque):
        return any(kind(item) in _THINKING_BLOCKS for item in items(part))
    if not isinstance(part, Reasoning):
        return False
    if not part.extra:
        # No field names the provider. OpenAI's reasoning is a message of its own, and Claude's
        # shares its message with the answer.
        return not is_reasoning(message)
    return any(quirks_of(key).binds_thinking for key in part.extra) or any(
        map(_is_claudes, items(part))
    )


def _is_claudes(item: Item) -> bool:
    if "provider_name" in item:
        return item["provider_name"] == "bedrock" or _names_claude(item, "provider_name")
    if isinstance(opened := item.get("$opens"), dict):  # the OpenAI Agents SDK, through LiteLLM
        return _names_claude(opened.get("provider_data"), "model")
    extras = item.get("extras")
    signed = item.get("signature") or (isinstance(extras, dict) and extras.get("signature"))
    return bool(signed) or kind(item) in _THINKING_BLOCKS


def _names_claude(fields: object, key: str) -> bool:
    name = str(fields.get(key)).lower() if isinstance(fields, dict) else ""
    return "anthropic" in name or "claude" in name
