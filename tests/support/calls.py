"""A provider whose tokenizer differs from the estimate, and an agent's turns against it."""

import random

from haymow import Message, Tool, ToolCall, ToolResult, Tools, Usage
from haymow._metering import estimate

RULES = "Read each file before you edit it, and run the tests afterwards. " * 40
TOOLS = [
    Tool(
        name=f"tool_{n}",
        description="Looks a field up by its number. " * 5,
        input_schema={"type": "object"},
    )
    for n in range(10)
]


def estimated(call):
    tools = [Message.system(Tools(tools=call.tools))] if call.tools else []
    return sum(map(estimate, [*call.messages, *tools]))


def work(conversation, calls, count=estimated, *, seed=0, model="m", instructions=RULES):
    """Make so many calls, each with a tool's round. Return what the provider counted for each."""
    chance, counts = random.Random(seed), []
    for number in range(calls):
        if number % 7 == 0:
            conversation.push(Message.user(f"Check field {number}, please."))
        call = conversation.call(instructions=instructions, tools=TOOLS)
        counts.append(count(call))
        id = f"c{seed}-{number}"
        reply = Message.assistant(ToolCall(id=id, name="tool_1", arguments={"field": number}))
        call.finish(reply, usage=Usage(counts[-1], model=model))
        text = "The hay in this field is dry. " * chance.choice([2, 5, 10, 40])
        conversation.push(Message.tool(ToolResult(call_id=id, content=text)))
    return counts
