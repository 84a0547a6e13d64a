"""The messages that must stay, and what to say when they cannot."""

import re
from collections import Counter
from collections.abc import Iterable

from compact.exchanges import Exchange
from haymow_guest import Budget, Message, Opaque, Role, ToolResult, Tools, estimate_tokens

PINNED = "pinned"
BARE = 16  # In tokens. A shorter request, such as "yes, go ahead", leans on an earlier one.
_ELEMENT = re.compile(r"(?s)<([\w-]+)[^>]*>.*?</\1>\s*")
_TASK_TAGS = ("task", "user_query", "user_message", "question", "issue", "request")
_LOADED_TOOLS = ("tool_reference", "tool_search_tool_result", "tool_search_output")


def kind_of_fixed(message: Message) -> str | None:
    """What a message is, if it is never shortened or evicted."""
    if any(isinstance(part, Tools) for part in message.content):
        return "tool definitions"
    if message.role is Role.SYSTEM:
        return "system messages"
    return "pinned messages" if PINNED in message.labels else None


def is_request(message: Message) -> bool:
    """Some providers carry results in a user message, which is no request of the user's."""
    return message.role is Role.USER and not all(
        isinstance(part, ToolResult | Tools) for part in message.content
    )


def is_preamble(message: Message) -> bool:
    """Whether a harness wrote all of a request, and the user none."""
    text = message.text.strip()
    if text.startswith("# AGENTS.md"):
        return True
    while (found := _ELEMENT.match(text)) and found[1] not in _TASK_TAGS:
        text = text[found.end() :]
    return not text and bool(message.text)


def is_task(message: Message) -> bool:
    """Whether a request says by itself what is wanted."""
    return not is_preamble(message) and estimate_tokens(message) > BARE


def work_in_hand(exchange: Exchange) -> str | None:
    """A name for the to-do list or the skill that a call holds. A later one replaces it."""
    tool = exchange.call.name.lower()
    if "skill" in tool or exchange.file.endswith("SKILL.md"):
        return f"skill {exchange.call.arguments}"
    lists = [it for it in exchange.arguments.values() if isinstance(it, list) and it]
    has_statuses = any(isinstance(it[0], dict) and "status" in it[0] for it in lists)
    is_list = has_statuses or (exchange.arguments and ("todo" in tool or tool.endswith("_plan")))
    return f"list {tool}" if is_list else None


def loads_tools(message: Message) -> bool:
    """Whether it is a tool search's result, from which the provider takes the definitions."""
    parts = [*message.content, *(part for it in message.results for part in it.content)]
    items = (item for part in parts if isinstance(part, Opaque) for item in part.extra.values())
    return any(isinstance(it, dict) and it.get("type") in _LOADED_TOOLS for it in items)


def too_many_tokens(messages: Iterable[Message], budget: Budget) -> str:
    tokens = Counter[str]()
    for message in messages:
        other = "user messages" if is_request(message) else "the model's latest steps"
        tokens[kind_of_fixed(message) or other] += estimate_tokens(message)
    shares = ", ".join(f"{count:,} for {kind}" for kind, count in tokens.most_common())
    left = f", which leaves it {budget.room:,}" if budget.room != budget.tokens else ""
    return (
        f"What must stay in the view takes {tokens.total():,} tokens, and MAX_TOKENS is"
        f" {budget.tokens:,}{left}: {shares}. It cannot be shortened further. Raise MAX_TOKENS,"
        " or send less of these."
    )


def too_many_bytes(size: int, max_bytes: int) -> str:
    return (
        f"What must stay in the view takes {size:,} bytes, and MAX_BYTES is {max_bytes:,}. Raise"
        " MAX_BYTES, or put fewer images and files in pinned and system messages."
    )
