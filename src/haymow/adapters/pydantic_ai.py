"""A thread as the message history of a pydantic-ai agent."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, Self

from haymow._extras import needs_extra
from haymow._frameworks.pydantic_ai import decode, encode
from haymow._offload import offload
from haymow._runs import (
    Run,
    calling_out,
    is_called_from,
    last_reply_at,
    last_round,
    name_of,
    stored,
)
from haymow.adapters._arguments import check_thread
from haymow.messages import Message, Role
from haymow.threads import Thread, preview, thread_key

with needs_extra("pydantic-ai"):
    from pydantic_ai import AgentRunResult, CallToolsNode, RunContext, UserError, UserPromptNode
    from pydantic_ai.capabilities import (
        AbstractCapability,
        AgentNode,
        CapabilityOrdering,
        NodeResult,
        WrapOutputProcessHandler,
        WrapRunHandler,
        WrapToolExecuteHandler,
    )
    from pydantic_ai.messages import (
        ModelMessage,
        ModelRequest,
        ModelResponse,
        ToolCallPart,
        UserPromptPart,
        repair_messages,
    )
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.output import OutputContext
    from pydantic_ai.tools import ToolDefinition

__all__ = ["HaymowHistory"]

# From one hook to the next, both of which come before a run has its own copy of the capability.
_conversation: ContextVar[tuple[Thread, str | None] | None] = ContextVar(
    "haymow_conversation", default=None
)


class HaymowHistory(AbstractCapability[Any]):
    """A capability that keeps a run's messages in a thread, and sends the model the view.

    Give it to an agent or to one run, in place of `message_history`:

        await agent.run("Hello", capabilities=[HaymowHistory(thread)])
    """

    def __init__(self, thread: Thread) -> None:
        check_thread(thread, "HaymowHistory")
        self._thread = thread
        self._reset()

    def _reset(self) -> None:
        self._run: Run | None = None  # It stays None for a sub-agent, which stores nothing.
        # pydantic-ai swaps the run's list as it starts, so this is the one that a hook last saw.
        self._history: list[ModelMessage] = []
        # What the model would be sent with no other capability: all that was loaded or stored.
        self._expected: list[ModelMessage] = []
        # By identity, and by part: requests get copied and merged, and two can be equal.
        self._seen: dict[int, object] = {}
        self._under_way = False

    def __repr__(self) -> str:
        return f"HaymowHistory({self._thread!r})"

    # The base class compares its own fields, by which any two of these would be equal.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @classmethod
    def get_serialization_name(cls) -> None:
        """An agent's spec cannot name an open thread."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    async def _get_default_run_id_for_inputs(self, get_inputs: Callable[[], Any]) -> str | None:
        # The only hook before `get_default_conversation_id` that can wait for the store.
        is_new = get_inputs().get("conversation_id") == "new"
        found = None if is_new else await offload(_conversation_id, self._thread)
        _conversation.set((self._thread, found))
        return await super()._get_default_run_id_for_inputs(get_inputs)

    def get_default_conversation_id(self, run_id: str) -> str | None:
        """The id in the thread's latest messages, or else one made from the thread's own."""
        found = _conversation.get()
        _conversation.set(None)
        return found[1] if found and found[0] is self._thread else _own_id(self._thread)

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        own = copy.copy(self)
        own._reset()  # noqa: SLF001
        return own

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        if is_called_from(thread_key(self._thread)):
            return await handler()
        self._run = await offload(Run.begin, self._thread)
        try:
            result = await handler()
        except BaseException:
            # Store what tools did before the failure, but not a prompt that a guard refused.
            if self._under_way:
                await self._store(self._history)
            raise
        await self._store(result.all_messages())
        return result

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        with calling_out(thread_key(self._thread)):
            return await handler(args)

    async def wrap_output_process(
        self,
        ctx: RunContext[Any],
        *,
        output_context: OutputContext,
        output: Any,
        handler: WrapOutputProcessHandler,
    ) -> Any:
        with calling_out(thread_key(self._thread)):
            return await handler(output)

    async def before_node_run(
        self, ctx: RunContext[Any], *, node: AgentNode[Any]
    ) -> AgentNode[Any]:
        self._history = ctx.messages
        if self._run is None:
            return node
        if isinstance(node, UserPromptNode):
            if await offload(_import, self._run, list(ctx.messages), node):
                node = dataclasses.replace(node, user_prompt=None)
            resuming = node.user_prompt is None or node.deferred_tool_results is not None
            ctx.messages[:] = await offload(_load, self._run, resuming=resuming)
            self._expected = list(ctx.messages)
            self._see(ctx.messages)
        else:
            # So a call is on disk before its tool runs.
            self._under_way = self._under_way or isinstance(node, CallToolsNode)
            await self._store(ctx.messages)
        return node

    async def after_node_run(
        self, ctx: RunContext[Any], *, node: AgentNode[Any], result: NodeResult[Any]
    ) -> NodeResult[Any]:
        if isinstance(node, UserPromptNode):
            self._see(ctx.messages)  # Its repairs of old messages are nothing new.
        return result

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        # The last hook before the model: the earlier ones miss enqueued messages.
        self._history, self._under_way = ctx.messages, True
        await self._store(_this_step(ctx.messages, ctx.run_id))
        self._see(ctx.messages)
        view = await offload(self._view, request_context.messages)
        return dataclasses.replace(request_context, messages=view)

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        self._see(message for message in ctx.messages if message is not response)
        return response

    def _see(self, messages: Iterable[ModelMessage]) -> None:
        self._seen |= {id(one): one for message in messages for one in message.parts or [message]}

    async def _store(self, messages: Sequence[ModelMessage]) -> None:
        if (run := self._run) is None:
            return
        new: list[ModelMessage] = []
        for message in reversed(messages):
            parts: Any = [part for part in message.parts if id(part) not in self._seen]
            if id(message) in self._seen or (message.parts and not parts):
                break
            new.insert(0, dataclasses.replace(message, parts=parts))
        if new:
            self._see(messages[-len(new) :])  # First, so that what is refused is not tried again.
            await offload(lambda: run.store(_decode(new)))
            self._expected += new

    def _view(self, request: list[ModelMessage]) -> list[ModelMessage]:
        request = _tidied(request)
        if self._run and _parts(request) == _parts(_tidied(self._expected)):
            view = encode(self._run.view())
        else:
            view = encode(preview(self._thread, _decode(request)))
        if not view:
            raise UserError(
                f"The component of {self._thread!r} shows no messages, so there is nothing to send "
                "to the model. Check its policy with `haymow run`."
            )
        last = next((m for m in reversed(request) if isinstance(m, ModelRequest)), None)
        for message in view:
            if isinstance(message, ModelRequest) and (
                message.instructions == "" or message is view[-1]
            ):
                message.instructions = last.instructions if last else None
        return view


def _decode(messages: Iterable[ModelMessage]) -> list[Message]:
    # Every request repeats the agent's instructions, and only the current ones are ever sent.
    return decode(
        dataclasses.replace(message, instructions="")
        if isinstance(message, ModelRequest) and message.instructions
        else message
        for message in messages
    )


def _tidied(messages: list[ModelMessage]) -> list[ModelMessage]:
    """What pydantic-ai makes of a history before it sends one."""
    return repair_messages(messages, repair_last_response=False)


def _parts(messages: list[ModelMessage]) -> list[object]:
    return [part for message in messages for part in message.parts]


def _this_step(history: list[ModelMessage], run_id: str | None) -> list[ModelMessage]:
    """The requests since the last response. A history processor may have rebuilt all the rest."""
    start = len(history)
    while start and isinstance(history[start - 1], ModelRequest):
        if start < len(history) and history[start - 1].run_id != run_id:
            break
        start -= 1
    return history[start:]


def _import(run: Run, given: list[ModelMessage], node: UserPromptNode[Any, Any]) -> bool:
    """Store what a caller's `message_history` adds. Say whether its prompt is stored already.

    It is often an earlier result's `all_messages()`, or all that a chat front end has shown.
    """
    if not given:
        return False
    has_prompt = node.user_prompt is not None and node.deferred_tool_results is None
    prompt = decode([ModelRequest([UserPromptPart(node.user_prompt or "")])]) if has_prompt else []
    with stored(run.thread) as index:
        first = len(given)
        while first and not index.has(name_of(decode([given[first - 1]])[0])):
            first -= 1
        messages = _decode(given[first:])
        follows_reply = first > 0 and isinstance(given[first - 1], ModelResponse)
        new = index.new_in([*messages, *prompt], follows_reply=follows_reply)
    run.store([messages[at] for at in new if at < len(messages)])
    return has_prompt and len(messages) not in new


def _load(run: Run, *, resuming: bool) -> list[ModelMessage]:
    view = run.view()
    if not resuming:
        # pydantic-ai refuses a new prompt while a call is open, as one is after a crash.
        return repair_messages(encode(view))
    # An approved tool must get the arguments that the model wrote, not a policy's.
    last = last_round(run.thread)
    if last_reply_at(last) is None:
        return encode(last)
    cut = last_reply_at(view)
    earlier = view[:cut] if cut is not None else [m for m in view if m.role is Role.SYSTEM]
    return encode([*earlier, *last])


def _conversation_id(thread: Thread) -> str:
    for message in reversed(last_round(thread)):
        fields = message.extra.get("pydantic_ai")
        found = fields.get("conversation_id") if isinstance(fields, Mapping) else None
        if isinstance(found, str):
            return found
    return _own_id(thread)


def _own_id(thread: Thread) -> str:
    return f"{thread.scope}/{thread.id}" if thread.scope else thread.id
