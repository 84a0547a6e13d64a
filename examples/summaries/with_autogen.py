"""An AutoGen client as the summariser. Needs haymow[autogen] and autogen-agentchat, and no key."""

import asyncio

from autogen_agentchat.agents import AssistantAgent
from autogen_core.models import CreateResult, RequestUsage, SystemMessage, UserMessage

import haymow
from haymow.adapters.autogen import HaymowContext


class StandIn:
    @property
    def model_info(self):
        return {"function_calling": True, "vision": False, "family": "unknown"}

    async def create(self, messages, tools=(), **options):
        text, usage = "Noted." if tools else "Ada farms in Devon.", RequestUsage(0, 0)
        return CreateResult(finish_reason="stop", content=text, usage=usage, cached=False)


async def main():
    client = StandIn()  # Use your own `ChatCompletionClient`.

    async def summarise(messages):
        instructions, prompt = messages
        request = [
            SystemMessage(content=instructions.text),
            UserMessage(content=prompt.text, source="user"),
        ]
        return (await client.create(request)).content

    stack = haymow.load(["redact", "compact"], env={"MAX_TOKENS": "1000", "RECALL": "true"})
    with haymow.Threads("agent.db", component=stack, model=summarise) as threads:
        thread = threads.open("autogen", create=True)
        tools = [haymow.recall_tool(thread)]
        context = HaymowContext(thread)
        agent = AssistantAgent("helper", context.client(client), tools=tools, model_context=context)
        for day in range(20):
            await agent.run(task=f"Day {day}: " + "dry, " * 40)
        print(thread.messages()[1].text)


if __name__ == "__main__":
    asyncio.run(main())
