"""The messages that must stay, and what to say when they cannot."""

import re
from collections import Counter
from collections.abc import Iterable

from compact.exchanges import Exchange
from haymow_guest import Budget, Message, Opaque, Role, ToolResult, Tools, estimate_tokens

PINNED = "pinned"
BARE = 16  # In tokens. A shorter request, such as "yes, go ahead", leans on an earlier one.
# The note cannot hold a long task, so one stays through a few short requests that follow it up.
FOLLOW_UPS = 3
LONG_TASK, FOLLOW_UP = 160, 80  # In tokens.
_REMINDER = re.compile(r"(?s)<(system[-_]reminder|environment_\w+)>.*?</\1>")
_ELEMENT = re.compile(r"(?s)<([\w-]+)[^>]*>.*?</\1>\s*")
_TASK_TAGS = ("task", "user_query", "user_message", "question", "issue", "request", "instructions")
_NO_WORDING = ("id", "ids", "index", "status", "priority")
_CHANGES = ("merge", "add", "append", "insert", "update", "complete", "remove", "delete")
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


def latest_task(requests: dict[int, Message]) -> list[int]:
    """The position of the latest task, and then of the short requests that follow it up.

    Sizes tell them apart, since there is no end to the ways of saying "go ahead".
    """
    found: list[int] = []
    for at, message in reversed(requests.items()):
        reminders = sum(estimate_tokens(it[0]) for it in _REMINDER.finditer(message.text))
        if is_preamble(message) or estimate_tokens(message) - reminders <= BARE:
            continue
        size = estimate_tokens(message.text) - reminders  # An attachment sets no task.
        found.insert(0, at)
        if size > LONG_TASK:
            return found
        if size > FOLLOW_UP or len(found) > FOLLOW_UPS:
            break
    return found[-1:]


def work_in_hand(exchange: Exchange) -> str | None:
    """A name for the to-do list or the skill that a call is about."""
    tool = exchange.call.name.lower()
    if "skill" in tool or exchange.file.endswith("SKILL.md"):
        return f"skill {exchange.call.arguments}"
    lists = [it for it in exchange.arguments.values() if isinstance(it, list) and it]
    has_statuses = any(isinstance(it[0], dict) and "status" in it[0] for it in lists)
    is_list = has_statuses or (exchange.arguments and ("todo" in tool or tool.endswith("_plan")))
    return f"list {tool}" if is_list else None


def is_update(exchange: Exchange) -> bool:
    """Whether a call only reads a to-do list or changes part of it, and so cannot replace it."""
    if not (work_in_hand(exchange) or "").startswith("list"):
        return False
    arguments = exchange.arguments
    if exchange.result and exchange.result.is_error:
        return True
    if any(it in _CHANGES or (key in _CHANGES and it) for key, it in arguments.items()):
        return True
    if list(arguments.values()) == [[]]:  # It empties the list.
        return False
    return not any(_is_whole_list(it) for key, it in arguments.items() if key not in _NO_WORDING)


def _is_whole_list(value: object) -> bool:
    if isinstance(value, list) and value:
        return all(not isinstance(it, dict) or it.keys() - _NO_WORDING for it in value)
    return isinstance(value, str) and "\n" in value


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
