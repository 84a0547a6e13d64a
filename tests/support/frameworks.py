"""Each framework's real agent on a scripted model, behind one interface.

`await framework.turn(threads, prompt, script)` builds the agent anew, runs it on the thread "t",
and returns the requests that its model got. Without `threads` it uses the framework's own memory.
`history` is what a client sends before the prompt: pairs of a role and a text, built afresh.
"""

import asyncio
import json
from dataclasses import dataclass

import agents
import pydantic_ai
from agents.testing import ScriptedModel, assistant_message, function_call
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.messages import TextMessage
from autogen_core import FunctionCall
from autogen_core.model_context import UnboundedChatCompletionContext
from autogen_core.models import ChatCompletionClient, CreateResult, RequestUsage
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_ai import messages as ai
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from haymow import AsyncThreads, turns
from haymow.adapters.autogen import HaymowContext
from haymow.adapters.langchain import HaymowMiddleware
from haymow.adapters.openai_agents import HaymowSession
from haymow.adapters.pydantic_ai import HaymowHistory

ADDRESS = "ada@example.com"


@dataclass
class Call:
    id: str
    who: str = "Ada"

    @property
    def arguments(self):
        return json.dumps({"who": self.who})


async def look_up(who: str) -> str:
    """Find a person's address."""
    return f"{who} is at {ADDRESS}"


def as_look_up(action):
    async def look_up(who: str) -> str:
        """Find a person's address."""
        await action()
        return "found"

    return look_up


async def open_thread(threads):
    if isinstance(threads, AsyncThreads):
        return await threads.open("t", create=True)
    return await asyncio.to_thread(threads.open, "t", create=True)


def as_dicts(history, prompt):
    return [{"role": role, "content": text} for role, text in [*history, ("user", prompt)]]


def as_model_messages(history):
    parts = {"system": ai.SystemPromptPart, "user": ai.UserPromptPart}
    return [
        ai.ModelRequest([parts[role](text)])
        if role in parts
        else ai.ModelResponse([ai.TextPart(text)])
        for role, text in history
    ]


def without(keys, value):
    if isinstance(value, list):
        return [without(keys, item) for item in value]
    if isinstance(value, dict):
        return {key: without(keys, item) for key, item in value.items() if key not in keys}
    return value


def assert_paired(outline):
    waiting, answering = [], False
    for line in outline:
        kind, _, id = line.partition(" ")
        if kind == "result":
            waiting.remove(id)
        elif kind == "call" and not (answering and waiting):
            waiting.append(id)
        else:
            assert not waiting or (kind == "assistant" and not answering), outline
        answering = kind == "result"
    assert not waiting, outline


def openai_model(script):
    return ScriptedModel(
        [assistant_message(step)]
        if isinstance(step, str)
        else [function_call("look_up", call.arguments, call_id=call.id) for call in step]
        for step in script
    )


class OpenAIAgents:
    def __init__(self, streamed=False):
        self.streamed = streamed
        self.own = None

    async def turn(self, threads, prompt, script, tool=look_up, history=(), **options):
        model = openai_model(script)
        tools = [agents.function_tool(tool)]
        agent = agents.Agent("helper", instructions="Be brief.", model=model, tools=tools)
        if threads is None:
            self.own = self.own or agents.SQLiteSession("t")
            memory = {"session": self.own}
        else:
            session = HaymowSession(await open_thread(threads), **options)
            memory = {"session": session, "run_config": session.run_config()}
        if history:
            prompt = as_dicts(history, prompt)
        if self.streamed:
            async for _ in agents.Runner.run_streamed(agent, prompt, **memory).stream_events():
                pass
        else:
            await agents.Runner.run(agent, prompt, **memory)
        return [[call.system_instructions, *call.input] for call in model.calls]

    def outline(self, request):
        kinds = {"function_call": "call", "function_call_output": "result"}
        return [
            f"{kinds[item['type']]} {item['call_id']}" if "call_id" in item else item["role"]
            for item in request[1:]
        ]


class RecordingChatModel(GenericFakeChatModel):
    requests: list = []  # noqa: RUF012

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        self.requests.append(messages)
        return super()._generate(messages, *args, **options)


def langchain_model(script):
    def reply(step):
        if not isinstance(step, list):
            return step
        calls = [{"id": call.id, "name": "look_up", "args": {"who": call.who}} for call in step]
        return AIMessage("", tool_calls=calls)

    return RecordingChatModel(messages=map(reply, script))


class LangChain:
    def __init__(self, checkpointed=False):
        self.checkpointed = checkpointed
        self.saver = InMemorySaver()

    async def turn(self, threads, prompt, script, tool=look_up, history=(), **options):
        model = langchain_model(script)
        agent = create_agent(
            model,
            [tool],
            system_prompt="Be brief.",
            middleware=[] if threads is None else [HaymowMiddleware(threads, **options)],
            checkpointer=self.saver if threads is None or self.checkpointed else None,
        )
        await agent.ainvoke(
            {"messages": as_dicts(history, prompt)}, {"configurable": {"thread_id": "t"}}
        )
        return [[m.model_dump(exclude={"id"}) for m in request] for request in model.requests]

    def outline(self, request):
        lines = []
        for message in request[1:]:
            if message["type"] == "tool":
                lines.append(f"result {message['tool_call_id']}")
            else:
                calls = message.get("tool_calls", []) + message.get("invalid_tool_calls", [])
                role = {"human": "user", "ai": "assistant"}.get(message["type"], message["type"])
                lines += [f"call {call['id']}" for call in calls] or [role]
        return lines


def pydantic_ai_model(script, requests):
    steps = iter(script)

    def step_for(messages, info):
        dump = ai.ModelMessagesTypeAdapter.dump_python(messages, mode="json")
        varying = {"timestamp", "request_timestamp", "duration", "run_id"}
        # Its value varies too, so only its changes are recorded.
        ids = list(dict.fromkeys(message["conversation_id"] for message in dump))
        for message in dump:
            message["conversation_id"] = ids.index(message["conversation_id"])
        requests.append([info.instructions, *without(varying, dump)])
        return next(steps)

    async def respond(messages, info):
        step = step_for(messages, info)
        if isinstance(step, ai.ModelResponse):
            return step
        if isinstance(step, str):
            return ai.ModelResponse([ai.TextPart(step)])
        return ai.ModelResponse([ai.ToolCallPart("look_up", c.arguments, c.id) for c in step])

    async def stream(messages, info):
        step = step_for(messages, info)
        if isinstance(step, str):
            yield step
        else:
            calls = [DeltaToolCall("look_up", c.arguments, tool_call_id=c.id) for c in step]
            yield dict(enumerate(calls))

    return FunctionModel(respond, stream_function=stream)


class PydanticAI:
    def __init__(self, streamed=False):
        self.streamed = streamed
        self.own = []

    async def turn(self, threads, prompt, script, tool=look_up, history=(), **options):
        requests = []
        model = pydantic_ai_model(script, requests)
        agent = pydantic_ai.Agent(model, instructions="Be brief.", tools=[tool])
        if threads is None:
            memory = {"message_history": self.own}
        else:
            thread = await open_thread(threads)
            memory = {"capabilities": [HaymowHistory(thread, **options)]}
            memory["message_history"] = as_model_messages(history)
        if self.streamed:
            async with agent.run_stream(prompt, **memory) as result:
                await result.get_output()
        else:
            result = await agent.run(prompt, **memory)
        if threads is None:
            self.own = result.all_messages()
        return requests

    def outline(self, request):
        kinds = {"tool-call": "call", "tool-return": "result", "text": "assistant"}
        return [
            f"{kind} {part['tool_call_id']}" if "tool_call_id" in part else kind
            for message in request[1:]
            for part in message["parts"]
            for kind in [kinds.get(part["part_kind"], part["part_kind"].removesuffix("-prompt"))]
        ]


class ScriptedClient(ChatCompletionClient):
    model_info = capabilities = {  # noqa: RUF012
        "vision": True,
        "function_calling": True,
        "json_output": False,
        "family": "unknown",
    }
    create_stream = close = actual_usage = total_usage = count_tokens = remaining_tokens = None

    def __init__(self, script):
        self.steps = iter(script)
        self.requests = []

    async def create(self, messages, **options):
        self.requests.append([message.model_dump() for message in messages])
        step = next(self.steps)
        if not isinstance(step, str):
            step = [FunctionCall(call.id, call.arguments, "look_up") for call in step]
        return CreateResult(
            finish_reason="stop", content=step, usage=RequestUsage(0, 0), cached=False
        )


class AutoGen:
    def __init__(self, streamed=False):
        self.streamed = streamed
        self.own = UnboundedChatCompletionContext()

    async def turn(self, threads, prompt, script, tool=look_up, history=(), **options):
        client, context = ScriptedClient(script), self.own
        if threads is not None:
            context = HaymowContext(await open_thread(threads), **options)
        agent = AssistantAgent(
            "helper",
            client if threads is None else context.client(client),
            tools=[tool],
            system_message="Be brief.",
            model_context=context,
            max_tool_iterations=10,
        )
        sources = {"assistant": "helper"}
        task = [
            TextMessage(content=message["content"], source=sources.get(role, role))
            for message in as_dicts(history, prompt)
            for role in [message["role"]]
        ]
        if self.streamed:
            async for _ in agent.run_stream(task=task):
                pass
        else:
            await agent.run(task=task)
        return client.requests

    def outline(self, request):
        lines = []
        for message in request[1:]:
            kind = message["type"].removesuffix("Message").lower()
            if kind == "functionexecutionresult":
                lines += [f"result {result['call_id']}" for result in message["content"]]
            elif kind == "assistant" and isinstance(message["content"], list):
                lines += [f"call {call['id']}" for call in message["content"]]
            else:
                lines.append(kind)
        return lines


class Turns:
    """haymow's own agent, for the promises that it shares with the adapters."""

    async def turn(self, threads, prompt, script, tool=look_up, history=(), **options):
        requests = []
        agent = turns.Agent(pydantic_ai_model(script, requests), tools=[tool], **options)
        thread = await open_thread(threads)
        await agent.run(thread, as_dicts(history, prompt))
        return requests

    outline = PydanticAI.outline


FRAMEWORKS = {
    "openai-agents": OpenAIAgents,
    "openai-agents streamed": lambda: OpenAIAgents(streamed=True),
    "langchain": LangChain,
    "langchain checkpointed": lambda: LangChain(checkpointed=True),
    "pydantic-ai": PydanticAI,
    "pydantic-ai streamed": lambda: PydanticAI(streamed=True),
    "autogen": AutoGen,
}
