"""The messages that must stay, and what to say when they cannot."""

from collections import Counter
from collections.abc import Iterable

from haymow_guest import Budget, Message, Role, ToolResult, Tools, estimate_tokens

PINNED = "pinned"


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
