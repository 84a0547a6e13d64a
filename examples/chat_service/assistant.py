"""The service's agent. Set CHAT_MODEL to a pydantic-ai model's name, or it runs offline."""

import asyncio
import os
import re
from collections.abc import AsyncIterator
from typing import Any

from pydantic_ai.messages import ModelMessage, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, DeltaToolCall, FunctionModel

from haymow.turns import Agent, Turn


async def refund(turn: Turn, order: int) -> str:
    """Give the customer their money back for an order."""
    await asyncio.sleep(2)  # Your payment provider goes here.
    return f"Order {order} is refunded to {turn.acting_for()}."


async def stand_in(messages: list[ModelMessage], _: AgentInfo) -> AsyncIterator[Any]:
    """Calls the tool for "refund 7", and otherwise says what it was last told."""
    last: Any = messages[-1].parts[-1]
    is_result = isinstance(last, ToolReturnPart)
    if not is_result and (asked := re.search(r"refund (\d+)", last.content, re.IGNORECASE)):
        yield {0: DeltaToolCall("refund", f'{{"order": {asked[1]}}}')}
        return
    for word in re.findall(r"\S+\s*", last.content if is_result else f"You said: {last.content}"):
        yield word


model = os.environ.get("CHAT_MODEL") or FunctionModel(stream_function=stand_in)
agent = Agent(model, instructions="You help a farm shop's customers.", tools=[refund])
