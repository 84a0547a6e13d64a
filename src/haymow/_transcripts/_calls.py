"""What a file says of its model calls: their times and sizes, and what went beside the messages."""

import json
from collections.abc import Iterator
from contextlib import suppress

from _haymow_wire import calls
from haymow._conversion import Json, inside, member
from haymow._transcripts._dialects import Items, RecordedCall, count_of, seconds_of
from haymow.errors import MessageError
from haymow.formats import anthropic, gemini, openai_chat, openai_responses
from haymow.messages import Message, Tool, Tools

# Data sets pair any provider's definitions with any messages, so each is told by a key of its own.
_DECODERS = {
    "function": openai_chat.decode_tools,
    "input_schema": anthropic.decode_tools,
    "functionDeclarations": gemini.decode_tools,
    "function_declarations": gemini.decode_tools,
}


def tools_in(body: Json) -> tuple[Tool, ...]:
    """The definitions beside the messages. A data set's column of that name may hold others."""
    listed = body.get("tools") or member(body.get("config"), "tools") or body.get("functions")
    if isinstance(listed, str):  # As LLaMA-Factory has them.
        with suppress(ValueError, RecursionError):
            listed = json.loads(listed)
    tools: list[Tool] = []
    for tool in listed if isinstance(listed, list) else ():
        if isinstance(tool, dict):
            key = next((key for key in _DECODERS if key in tool), "")
            with suppress(MessageError):
                tools += _DECODERS.get(key, openai_responses.decode_tools)([tool])
    return tuple(tools)


def timestamps_in(items: Items) -> Iterator[tuple[str, RecordedCall]]:
    for place, item in items:
        if isinstance(item, dict) and (time := seconds_of(item.get("timestamp"))):
            yield place, RecordedCall(time)


def listed_calls(body: Json, items: Items) -> Iterator[tuple[str, RecordedCall]]:
    """Read a `calls` list, and yield each with the place of its reply."""
    listed = body.get("calls")
    if not (isinstance(listed, list) and any(isinstance(c, dict) and "at" in c for c in listed)):
        return
    for number, call in enumerate(listed):
        with inside(f"calls[{number}]"):
            at, tokens = count_of(call, "at", -1), count_of(call, "input_tokens")
            if not 0 <= at < len(items) or member(items[at][1], "role") in ("user", "tool"):
                raise MessageError('"at" must be the index of a reply, counted from 0.')
            if not tokens and call.get("input_tokens"):
                raise MessageError('"input_tokens" must be a whole number, 0 or more.')
            if not (time := seconds_of(call.get("time"))) and call.get("time") is not None:
                raise MessageError(
                    '"time" must be in ISO 8601, as "2026-06-01T09:00:00Z" is, or in seconds since '
                    "1970."
                )
        yield items[at][0], RecordedCall(time, tokens)


def stored_calls(rows: list[Message], history: dict[int, Message]) -> dict[int, RecordedCall]:
    """The calls in a thread's rows, by the index in the history of each reply's last message."""
    from haymow.host import shown  # It is slow to import, and only a thread's rows need it.

    found: dict[int, RecordedCall] = {}
    instructions: tuple[Message, ...] = ()
    tools: tuple[Tool, ...] = ()
    length = 0
    for index, row in enumerate(rows):
        if index in history:
            length += 1
            continue
        match calls.mark_in(row.labels):
            case calls.Instructions(number):
                own = [label for label in row.labels if calls.mark_in([label]) is None]
                said = shown([row.model_copy(update={"labels": own})]) if row.content else ()
                instructions = (*instructions[:number], *said)
            case calls.Definitions():
                tools = tuple(t for p in row.content if isinstance(p, Tools) for t in p.tools)
            case calls.End() as end:
                # Only a policy that reports on its view is known to have sent the whole history.
                tokens = end.input_tokens if end.estimate and not end.edits else 0
                found[length - 1] = RecordedCall(end.time, tokens, (instructions, tools))
    return found
