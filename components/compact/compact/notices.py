"""The notices that say what was cut from a message, and where the rest can be found."""

from itertools import islice

from _haymow_wire.refs import ref_at
from compact.exchanges import arguments_of
from haymow_guest import Message, Text, ToolCall, estimate_tokens, shorten

RECALL = "recall"
SHORT_ARGUMENTS = 40  # In tokens. These say what a call was about, and always stay.


def shortened(position: int, tokens: int | None = None, *, has_recall: bool = False) -> str:
    size = f" from {tokens:,} tokens" if tokens else ""
    hint = f" The {RECALL} tool has the rest." if has_recall else ""
    return f"[Shortened{size}.{hint} ref: {ref_at(position)}]"


def cleared(position: int) -> str:
    return f"[Cleared. ref: {ref_at(position)}]"


def arguments_left_out(position: int) -> str:
    return (
        f"[The call's long arguments were sent whole, and are not shown. ref: {ref_at(position)}]"
    )


def shortened_message(message: Message, tokens: int, position: int, notice: str) -> Message:
    """A model copies a notice that it finds in its own arguments, so long ones go whole instead."""
    if not message.calls or estimate_tokens(message) <= tokens:
        return shorten(message, tokens, note=notice)
    share = tokens // (len(message.calls) + 1)
    parts = [_without_long(it, share) if isinstance(it, ToolCall) else it for it in message.content]
    if tuple(parts) != message.content:
        parts.append(Text(text=arguments_left_out(position)))
    calls = [it for it in parts if isinstance(it, ToolCall)]
    room = max(tokens - estimate_tokens(Message.assistant(*calls)), 0)
    room //= max(len(parts) - len(calls), 1)
    for index, part in enumerate(parts):
        if not isinstance(part, ToolCall) and part != Text(text=arguments_left_out(position)):
            [parts[index]] = shorten(Message.assistant(part), room, note=notice).content
    return message if tuple(parts) == message.content else message.replace(content=parts)


def _without_long(call: ToolCall, tokens: int) -> ToolCall:
    if estimate_tokens(call.arguments) <= max(tokens, SHORT_ARGUMENTS):
        return call
    arguments, room, short = arguments_of(call), max(tokens, SHORT_ARGUMENTS), {}
    for key, value in islice(arguments.items(), 64):
        if (size := estimate_tokens(f"{key}: {value}") + 4) <= room:
            short[key], room = value, room - size
    return call.replace(arguments=short)
