"""Encoding parallel calls that have no ids, against the same calls with them."""

import warnings

from harness import Row, race, timed
from haymow import Message, ToolCall, ToolResult
from haymow.formats import FormatWarning, openai_chat

CALLS = 4000


def conversation(ids: bool) -> list[Message]:
    names = [f"call_{index}" if ids else "" for index in range(CALLS)]
    calls = (ToolCall(id=id, name="look", arguments={"at": at}) for at, id in enumerate(names))
    results = (ToolResult(call_id=id, content=str(at)) for at, id in enumerate(names))
    return [Message.assistant(*calls), *map(Message.tool, results)]


def measure() -> list[Row]:
    without, with_ids = conversation(ids=False), conversation(ids=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FormatWarning)
        ours, peer = race(
            lambda: timed(lambda: openai_chat.encode(without)),
            lambda: timed(lambda: openai_chat.encode(with_ids)),
            rounds=3,
        )
    return [Row(f"encode {CALLS:,} parallel calls without ids", ours, "with ids", peer, at_most=4)]
