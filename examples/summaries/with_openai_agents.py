"""An OpenAI Agents SDK model as the summariser. Needs haymow[openai-agents], and no key."""

import asyncio

from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ModelStep, ScriptedModel, assistant_message

import haymow
from haymow.adapters.openai_agents import HaymowSession
from haymow.formats import openai_responses


def stand_in(call):
    return [assistant_message("Noted." if call.tools else "Ada farms in Devon.")]


async def main():
    set_tracing_disabled(True)
    model = ScriptedModel([ModelStep.respond(stand_in)] * 100)  # Use your own model, or its name.

    async def summarise(messages):
        summariser = Agent("summariser", model=model)
        return (await Runner.run(summariser, openai_responses.encode(messages))).final_output

    stack = haymow.load(["redact", "compact"], env={"MAX_TOKENS": "1000", "RECALL": "true"})
    with haymow.Threads("agent.db", component=stack, model=summarise) as threads:
        thread = threads.open("openai-agents", create=True)
        agent = Agent("helper", model=model, tools=[function_tool(haymow.recall_tool(thread))])
        session = HaymowSession(thread)
        for day in range(20):
            prompt = f"Day {day}: " + "dry, " * 40
            await Runner.run(agent, prompt, session=session, run_config=session.run_config())
        print(thread.messages()[1].text)


if __name__ == "__main__":
    asyncio.run(main())
