"""`window` and `compact` late in a long conversation, each against itself early in one."""

import psutil

import haymow
from harness import Row, race, text, timed
from haymow import Message, ToolCall, ToolResult

EARLY, LATE, SAMPLE = 1000, 100_000, 200


def turns(start: int, count: int) -> list[Message]:
    """Four messages each: a question, a call, its result and an answer."""
    messages = []
    for index in range(start, start + count, 4):
        messages += [
            Message.user(text(index)),
            Message.assistant(ToolCall(id=f"call_{index}", name="look", arguments={"at": index})),
            Message.tool(ToolResult(call_id=f"call_{index}", content=text(index + 2))),
            Message.assistant(text(index + 3)),
        ]
    return messages


def measure() -> list[Row]:
    return [row for name in ("window", "compact") for row in late_against_early(name)]


def late_against_early(name: str) -> list[Row]:
    policy, process = haymow.load(name, env={"MAX_TOKENS": "8000"}), psutil.Process()
    with policy.context() as young, policy.context() as old:
        young.extend(turns(0, EARLY))
        memory = []
        for start in range(0, LATE, EARLY):
            old.extend(turns(start, EARLY))
            memory.append(process.memory_info().rss)

        batches = (turns(start, SAMPLE) for start in range(LATE, 2 * LATE, SAMPLE))

        def push(context: haymow.Context) -> float:
            batch = next(batches)
            return timed(lambda: [context.push(message) for message in batch]) / SAMPLE

        late_push, early_push = race(lambda: push(old), lambda: push(young))
        late_read, early_read = race(lambda: timed(old.messages), lambda: timed(young.messages))

    late, early = f"after {LATE:,} messages", f"after {EARLY:,}"
    return [
        Row(f"{name}: one push {late}", late_push, early, early_push, at_most=1.5),
        Row(f"{name}: one read {late}", late_read, early, early_read, at_most=1.5),
        Row(f"{name}: the process {late}", memory[-1], early, memory[0], unit="B", at_most=1.05),
    ]
