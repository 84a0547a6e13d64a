"""A LangChain model as the summariser. Needs haymow[langchain], and no key."""

from langchain.agents import create_agent
from langchain_core.language_models import SimpleChatModel

import haymow
from haymow.adapters.langchain import HaymowMiddleware
from haymow.formats import openai_chat


class StandIn(SimpleChatModel):
    @property
    def _llm_type(self):
        return "stand-in"

    def bind_tools(self, tools, **options):
        return self.bind(tools=tools)

    def _call(self, messages, stop=None, run_manager=None, tools=(), **options):
        return "Noted." if tools else "Ada farms in Devon."


def main():
    model = StandIn()  # Use your own chat model.

    def summarise(messages):
        # The tag keeps the summary's tokens out of what the agent streams to its user.
        return model.invoke(openai_chat.encode(messages), {"tags": ["nostream"]}).text

    stack = haymow.load(["redact", "compact"], env={"MAX_TOKENS": "1000", "RECALL": "true"})
    with haymow.Threads("agent.db", component=stack, model=summarise) as threads:
        thread = threads.open("langchain", create=True)
        tools = [haymow.recall_tool(thread)]
        agent = create_agent(model, tools, middleware=[HaymowMiddleware(threads)])
        for day in range(20):
            prompt = f"Day {day}: " + "dry, " * 40
            agent.invoke({"messages": prompt}, {"configurable": {"thread_id": thread.id}})
        print(thread.messages()[1].text)


if __name__ == "__main__":
    main()
