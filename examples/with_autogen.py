"""A window as an AutoGen model context. Needs haymow[autogen], and no key.

`chat` uses the context by hand. An agent of AgentChat needs the context's client too, as in
`AssistantAgent("helper", context.client(client), model_context=context)`.
"""

import asyncio

from autogen_core.models import AssistantMessage, UserMessage

import haymow
from haymow.adapters.autogen import HaymowContext


async def chat(context, prompt):
    await context.add_message(UserMessage(content=prompt, source="user"))
    messages = await context.get_messages()
    # A stand-in for `(await model_client.create(messages)).content`.
    reply = f"Messages in view: {len(messages)}"
    await context.add_message(AssistantMessage(content=reply, source="helper"))
    return reply


async def main():
    window = haymow.load("window", env={"MAX_MESSAGES": "3"})
    with haymow.Threads("agent.db", component=window) as threads:
        thread = threads.open("autogen", create=True)
        context = HaymowContext(thread)
        for prompt in "Hello", "Is the hay in?", "And the straw?":
            print(await chat(context, prompt))
        print(f"The thread holds {len(thread.history())}.")


if __name__ == "__main__":
    asyncio.run(main())
