"""A thread as the message history of a pydantic-ai agent."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, Self

from haymow._extras import needs_extra
from haymow._frameworks.pydantic_ai import decode, decode_tools, encode, with_caching, with_tools
from haymow.adapters import Run, offload
from haymow.errors import WithheldError
from haymow.host import Call
from haymow.messages import Message, Role
from haymow.threads import AsyncThread, Thread

with needs_extra("pydantic-ai"):
    from pydantic_ai import (
        AgentRunResult,
        CallToolsNode,
        RetryModelRequest,
        RunContext,
        ToolReturn,
        UserError,
        UserPromptNode,
    )
    from pydantic_ai.capabilities import (
        AbstractCapability,
        AgentNode,
        CapabilityOrdering,
        NodeResult,
        WrapOutputProcessHandler,
        WrapRunHandler,
        WrapToolExecuteHandler,
    )
    from pydantic_ai.exceptions import ToolFailedError, ToolRetryError
    from pydantic_ai.messages import (
        InstructionPart,
        ModelMessage,
        ModelRequest,
        ModelRequestPart,
        ModelResponse,
        ToolCallPart,
        ToolReturnPart,
        UserPromptPart,
        repair_messages,
    )
    from pydantic_ai.models import Model, ModelRequestContext
    from pydantic_ai.output import OutputContext
    from pydantic_ai.tools import ToolDefinition

    from haymow.adapters._pydantic_model import RevealingModel

__all__ = ["HaymowHistory"]

# The key in a loaded message's `metadata` that names its thread, in case it is passed back.
_LOADED_FROM = "haymow_thread"


class HaymowHistory(AbstractCapability[Any]):
    """A capability that keeps a run's messages in a thread, and sends the model the view.

    Give it to an agent or to one run, in place of `message_history`:

        await agent.run("Hello", capabilities=[HaymowHistory(thread)])

    A run waits up to `wait` seconds for another on the same thread, and then raises `BusyError`.
    """

    def __init__(self, thread: Thread | AsyncThread, *, wait: float = 30.0) -> None:
        self._given, self._wait = thread, wait
        self._reset()
        self._name = f"{thread.scope}/{thread.id}" if thread.scope else thread.id

    def _reset(self) -> None:
        self._run = Run(self._given, wait=self._wait)
        self._call: Call | None = None
        self._is_retry = False
        # pydantic-ai swaps the run's list as it starts, so this is the one that a hook last saw.
        self._history: list[ModelMessage] = []
        # What the model would be sent with no other capability: all that was loaded or stored.
        self._expected: list[ModelMessage] = []
        # By identity, and by part: requests get copied and merged, and two can be equal.
        self._seen: dict[int, object] = {}
        self._under_way = False
        # By call. `run_stream` leaves the results of its last response out of the run's messages.
        self._results: dict[str, list[ModelRequestPart]] = {}

    def __repr__(self) -> str:
        return f"HaymowHistory({self._given!r})"

    # The base class compares its own fields, by which any two of these would be equal.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @classmethod
    def get_serialization_name(cls) -> None:
        """An agent's spec cannot name an open thread."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    def get_default_conversation_id(self, run_id: str) -> str:
        return self._name

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        own = copy.copy(self)
        own._reset()  # noqa: SLF001
        return own

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        async with self._run:
            try:
                result = await handler()
            except BaseException as error:
                # Store what tools did before the failure, but not a prompt that a guard refused.
                if self._under_way and not isinstance(error, WithheldError):
                    await self._store(self._history)
                raise
            await self._store(self._with_last_results(result.all_messages()))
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
        try:
            with self._run.calling_out():
                result = await handler(args)
        except (ToolRetryError, ToolFailedError) as error:
            part = error.tool_retry if isinstance(error, ToolRetryError) else error.tool_failed
            self._results[call.tool_call_id] = [part]
            raise
        self._results[call.tool_call_id] = _as_parts(call, result)
        return result

    async def wrap_output_process(
        self,
        ctx: RunContext[Any],
        *,
        output_context: OutputContext,
        output: Any,
        handler: WrapOutputProcessHandler,
    ) -> Any:
        with self._run.calling_out():
            result = await handler(output)
        if (call := output_context.tool_call) and not ctx.partial_output:
            self._results[call.tool_call_id] = _as_parts(call, "Final result processed.")
        return result

    async def before_node_run(
        self, ctx: RunContext[Any], *, node: AgentNode[Any]
    ) -> AgentNode[Any]:
        self._history = ctx.messages
        if self._run.is_nested:
            return node
        if isinstance(node, UserPromptNode):
            if await offload(self._import, ctx.messages, node):
                node = dataclasses.replace(node, user_prompt=None)
            resuming = node.user_prompt is None or node.deferred_tool_results is not None
            ctx.messages[:] = await offload(self._load, resuming=resuming)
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
        self._history, self._under_way, self._results = ctx.messages, True, {}
        await self._store(_this_step(ctx.messages, ctx.run_id))
        self._see(ctx.messages)
        return await offload(self._as_call, request_context)

    def get_wrapper_model(self, model: Model) -> Model | None:
        return RevealingModel(model, self._run, self._call) if self._call else None

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        if self._call is None:
            raise error
        self._call, self._is_retry = await offload(self._run.retry, self._call, error), True
        raise RetryModelRequest

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        self._see(message for message in ctx.messages if message is not response)
        return response

    def _with_last_results(self, messages: list[ModelMessage]) -> list[ModelMessage]:
        if not (messages and isinstance(last := messages[-1], ModelResponse)):
            return messages
        parts = [part for it in last.tool_calls for part in self._results.get(it.tool_call_id, ())]
        parts.sort(key=lambda part: isinstance(part, UserPromptPart))
        request = ModelRequest(parts, run_id=last.run_id, conversation_id=last.conversation_id)
        return [*messages, request] if parts else messages

    def _see(self, messages: Iterable[ModelMessage]) -> None:
        self._seen |= {id(one): one for message in messages for one in message.parts or [message]}

    async def _store(self, messages: Sequence[ModelMessage]) -> None:
        new: list[ModelMessage] = []
        for message in reversed(messages):
            parts: Any = [part for part in message.parts if id(part) not in self._seen]
            if id(message) in self._seen or (message.parts and not parts):
                break
            new.insert(0, dataclasses.replace(message, parts=parts))
        if new:
            self._see(messages[-len(new) :])  # First, so that what is refused is not tried again.
            await offload(lambda: self._run.store(_decode(new)))
            self._expected += new

    def _as_call(self, context: ModelRequestContext) -> ModelRequestContext:
        request, parameters = _tidied(context.messages), context.model_request_parameters
        given = [part for part in parameters.instruction_parts or () if part.content]
        if self._call is None or not self._is_retry:
            is_threads = not self._run.is_nested and _is_same(request, self._expected)
            self._call = self._run.call(
                instructions=[Message.system(part.content) for part in given],
                tools=decode_tools(parameters),
                messages=None if is_threads else _decode(request),
            )
        call, self._is_retry = self._call, False
        pairs = zip(given, call.messages, strict=False)
        parts = [dataclasses.replace(part, content=filtered.text) for part, filtered in pairs]
        if not (view := encode(call.messages[len(given) :])):
            raise UserError(
                f"The component of {self._given!r} shows no messages, so there is nothing to send "
                "to the model. Check its policy with `haymow run`."
            )
        for message in view:
            if isinstance(message, ModelRequest) and (
                message.instructions == "" or message is view[-1]
            ):
                message.instructions = InstructionPart.join(parts)
        parameters = dataclasses.replace(parameters, instruction_parts=parts or None)
        return dataclasses.replace(
            context,
            messages=view,
            model_request_parameters=with_tools(parameters, call.tools),
            model_settings=with_caching(context.model, context.model_settings),
        )

    def _import(self, given: list[ModelMessage], node: UserPromptNode[Any, Any]) -> bool:
        """Store what a caller's `message_history` adds. Say whether its prompt is stored already.

        It is often an earlier result's `all_messages()`, or all that a chat front end has shown.
        """
        history = _decode(m for m in given if (m.metadata or {}).get(_LOADED_FROM) != self._name)
        asked = [] if node.deferred_tool_results else [node.user_prompt]
        prompt = decode(ModelRequest([UserPromptPart(it)]) for it in asked if it is not None)
        new = self._run.unseen([*history, *prompt]) if history else prompt
        is_stored = bool(prompt) and not (new and new[-1] is prompt[0])
        self._run.store(new if is_stored else new[: len(new) - len(prompt)])
        return is_stored

    def _load(self, *, resuming: bool) -> list[ModelMessage]:
        view = self._run.thread.messages()
        if resuming:  # An approved tool must get the real arguments, which the view may hide.
            last = self._run.last_round()
            cut = max((at for at in range(len(view)) if _starts_reply(view, at)), default=None)
            earlier = [m for m in view if m.role is Role.SYSTEM] if cut is None else view[:cut]
            # With a later message beside it, a call that awaits approval would be given an error.
            step = [m for m in last if m.role is Role.ASSISTANT or m.results]
            later = [m for m in last if not (m.role is Role.ASSISTANT or m.results)]
            loaded = encode([*earlier, *step] if step else []) + encode(later)
        else:  # pydantic-ai refuses a new prompt while a call is open, as one is after a crash.
            loaded = repair_messages(encode(view))
        for message in loaded:
            message.metadata = {**(message.metadata or {}), _LOADED_FROM: self._name}
        return loaded


def _as_parts(call: ToolCallPart, result: object) -> list[ModelRequestPart]:
    own: ToolReturn[Any] = result if isinstance(result, ToolReturn) else ToolReturn(result)
    part = ToolReturnPart(
        call.tool_name, own.return_value, call.tool_call_id, metadata=own.metadata
    )
    return [part, UserPromptPart(own.content)] if own.content else [part]


def _starts_reply(messages: list[Message], at: int) -> bool:
    roles = [message.role for message in messages[max(at - 1, 0) : at + 1]]
    return roles[-1:] == [Role.ASSISTANT] and Role.ASSISTANT not in roles[:-1]


def _decode(messages: Iterable[ModelMessage]) -> list[Message]:
    def bare(message: ModelMessage) -> ModelMessage:
        message = copy.copy(message)
        if _LOADED_FROM in (metadata := message.metadata or {}):
            message.metadata = {k: v for k, v in metadata.items() if k != _LOADED_FROM} or None
        # Every request repeats the agent's instructions, and only the current ones are ever sent.
        if isinstance(message, ModelRequest) and message.instructions:
            message.instructions = ""
        return message

    return decode(map(bare, messages))


def _tidied(messages: list[ModelMessage]) -> list[ModelMessage]:
    """What pydantic-ai makes of a history before it sends one."""
    return repair_messages(messages, repair_last_response=False)


def _is_same(request: list[ModelMessage], expected: list[ModelMessage]) -> bool:
    return _parts(request) == _parts(_tidied(expected))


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
