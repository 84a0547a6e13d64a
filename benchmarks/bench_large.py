"""A result of 20 MB as structured content, against the same JSON as text; and `redact`'s price."""

import json
from pathlib import Path

import haymow
from harness import Row, race, text, timed
from haymow import Message, ToolResult

REDACT = Path(__file__).parent.parent / "components/redact"


def push(component: haymow.Component, messages: list[Message]) -> float:
    with component.context() as context:
        return timed(lambda: context.extend(messages))


def measure() -> list[Row]:
    window = haymow.load("window")
    rows = {"rows": [{"id": it, "name": f"item {it}", "ok": True} for it in range(470_000)]}
    as_data = [Message.tool(ToolResult(structured=rows))]
    as_text = [Message.tool(ToolResult(content=json.dumps(rows, separators=(",", ":"))))]
    data, plain = race(lambda: push(window, as_data), lambda: push(window, as_text), rounds=3)

    redact = haymow.load(REDACT, inner="window")
    chat = [Message.user(f"{text(index)} ada{index % 50}@example.com") for index in range(2000)]
    hidden, shown = race(lambda: push(redact, chat), lambda: push(window, chat), rounds=3)
    return [
        Row("20 MB of structured content into `window`", data, "as text", plain, at_most=2),
        Row("one push through `redact`", hidden / len(chat), "`window` alone", shown / len(chat)),
    ]
