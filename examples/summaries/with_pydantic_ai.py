"""A pydantic-ai model as the summariser. Needs haymow[pydantic-ai], and no key."""

import asyncio
import os

from pydantic_ai import Agent, ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel

import haymow
from haymow.adapters.pydantic_ai import HaymowHistory


def stand_in(messages, info):
    return ModelResponse([TextPart("Noted." if info.function_tools else "Ada farms in Devon.")])


async def main():
    os.environ["PYDANTIC_AI_NO_VERSION_CHECK"] = "1"
    model = FunctionModel(stand_in)  # Use your own model, or its name.

    async def summarise(messages):
        instructions, prompt = messages
        return (await Agent(model, instructions=instructions.text).run(prompt.text)).output

    stack = haymow.load(["redact", "compact"], env={"MAX_TOKENS": "1000", "RECALL": "true"})
    with haymow.Threads("agent.db", component=stack, model=summarise) as threads:
        thread = threads.open("pydantic-ai", create=True)
        agent = Agent(model, tools=[haymow.recall_tool(thread)])
        for day in range(20):
            await agent.run(f"Day {day}: " + "dry, " * 40, capabilities=[HaymowHistory(thread)])
        print(thread.messages()[1].text)


if __name__ == "__main__":
    asyncio.run(main())
