"""One turn from start to end: what runs in which order, and when each message is stored."""

import asyncio
import inspect
import logging
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from opentelemetry.trace import Tracer
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters

from haymow._frameworks.pydantic_ai import decode_tools, with_tools
from haymow._offload import offload
from haymow._runs import AnyThread, Run
from haymow.errors import HaymowError, MessageError
from haymow.host import Call
from haymow.messages import Message, Role, ToolCall, as_messages
from haymow.turns import _spans
from haymow.turns._history import LastRound, delivers, error_for, is_request
from haymow.turns._model_call import ask, with_call_ids
from haymow.turns._operations import Exchange, Operation, Operations
from haymow.turns._prices import Prices
from haymow.turns._provenance import Provenance
from haymow.turns._tools import BadCallError, FunctionTool, as_response, bind, tool_definition
from haymow.turns._turn import Middleware, Turn, through_middleware
from haymow.workspaces import Instance, definition_of

_log = logging.getLogger("haymow.turns")

_RESUME = "What it did so far is stored: run the agent without an input to go on"


class MaxRoundsError(HaymowError):
    """The model was still calling tools after `max_rounds` calls. The turn can be resumed."""


class TurnTimeoutError(HaymowError, TimeoutError):
    """The turn took longer than its `timeout`. It can be resumed."""


@dataclass(frozen=True, kw_only=True)
class AgentSettings:
    """The arguments of `Agent`, once they are checked."""

    model: Model
    name: str | None
    instructions: str | None
    middleware: tuple[Middleware, ...]
    principal: str | None
    prices: Prices
    max_rounds: int
    timeout: float | None
    tracer: Tracer


class Loop:
    def __init__(
        self,
        agent: AgentSettings,
        run: Run,
        target: AnyThread | Instance[Any, Any],
        tools: Mapping[str, FunctionTool],
        on_chunk: Callable[[str], object] | None,
    ) -> None:
        self._agent = agent
        self._tools = tools
        self._on_chunk = on_chunk
        self._instance = target if isinstance(target, Instance) else None
        self._run, self._thread = run, run.thread
        self._outputs = set(definition_of(self._instance).outputs) if self._instance else set()
        self._operations = Operations(agent.tracer)
        self._provenance = Provenance(self._thread)
        given = target.thread if isinstance(target, Instance) else target
        self._turn = Turn(
            given, tools, agent.middleware, agent.principal, self._operations, self._provenance
        )
        definitions = list(map(tool_definition, tools.values()))
        self._parameters = ModelRequestParameters(function_tools=definitions)
        self._instructions: list[Message] = []
        self._given: list[Message] = []
        self._tried: Call | None = None
        self._rounds = 0
        self._streamed = False
        self._first_view: list[Message] = []
        self._stored_answer: Message | None = None
        self._earlier_answer: Message | None = None

    async def run(self, input: list[Message]) -> Turn:
        agent, turn, exchange = self._agent, self._turn, Exchange([])
        plan = _spans.for_turn(agent.name, agent.model, self._thread.id)
        with self._operations.enter(Operation("turn", agent.name or "agent"), exchange, plan):
            self._deadline = asyncio.timeout(agent.timeout)
            try:
                async with self._deadline:
                    # Store the input first, so that middleware sees it in `labels()` and
                    # `acting_for()`.
                    await offload(self._store_input, input)
                    self._first_view = await offload(self._thread.messages)
                    exchange.messages = list(self._first_view)
                    await through_middleware(turn, self._agent.middleware, self._answer)
                    # An answer that an earlier run stored went through the middleware in that run.
                    turn.response = answer = self._earlier_answer or self._reply()
                    if answer.text and not self._streamed:
                        await self._emit(answer.text)
            except TimeoutError as error:
                if self._deadline.expired():
                    raise self._timed_out() from error
                raise
            # Store the answer last, so that the history holds what the caller gets.
            if answer not in (self._stored_answer, self._earlier_answer):
                await offload(self._finish, answer)
            await offload(self._provenance.read)
            exchange.messages = await offload(self._thread.messages)
        return turn

    def _store_input(self, input: list[Message]) -> None:
        if not input and not self._thread.history(limit=1):
            raise MessageError(
                f"The thread {self._thread.id!r} is empty, so there is nothing to resume. "
                "Pass an input."
            )
        # A message that is already stored is stored again if it brings a new label.
        unseen, labels = set(map(id, self._run.unseen(input))), set(self._thread.labels())
        new = [it for it in input if id(it) in unseen or not labels.issuperset(it.labels)]
        if new:
            self._run.store([*LastRound(self._run).closing(), *new])
        else:
            self._earlier_answer = self._resume()

    def _finish(self, answer: Message) -> None:
        # Middleware may answer while calls are open, or return a reply whose calls are already
        # stored. So calls are removed from the answer, and open ones get an error result.
        if answer.calls:
            content = [part for part in answer.content if not isinstance(part, ToolCall)]
            answer = answer.model_copy(update={"content": content})
        self._run.store([*LastRound(self._run).closing(), answer])

    def _resume(self) -> Message | None:
        # Middleware may call `call_next` again after a failure that left calls unanswered.
        last = LastRound(self._run)
        if closing := last.closing():
            self._run.store(closing)
        return last.answer(self._outputs)

    async def _answer(self) -> None:
        turn = self._turn
        self._given = as_messages(turn.messages)
        turn.response = None
        self._stored_answer = await offload(self._resume)
        while self._stored_answer is None:
            if self._rounds == self._agent.max_rounds:
                raise MaxRoundsError(
                    f"The turn on {self._thread.id!r} reached max_rounds={self._rounds} without "
                    f"an answer. {_RESUME}, or raise max_rounds."
                )
            last = await offload(self._thread.history, limit=1)
            call = await offload(self._call)
            shown, reply = call.messages, await self._generate(call)
            self._rounds += 1
            if not reply.calls:
                if await offload(self._has_new_request, last):
                    continue  # The model has not seen it, so this reply is no answer to it.
                turn.response = reply
                return
            await offload(self._run.store, [reply])
            results: list[Message] = []
            # Calls run one at a time, so each one's middleware sees the earlier results' labels.
            for asked in reply.calls:
                results.append(await self._call_tool(asked, [*shown, reply, *results]))
                await offload(self._run.store, results[-1:])
            if any(delivers(result, self._outputs) for result in results):
                self._stored_answer = reply
        turn.response = self._stored_answer

    def _has_new_request(self, last: list[Message]) -> bool:
        now = self._thread.history(limit=1)
        return now != last and any(map(is_request, now))

    def _call(self) -> Call:
        texts = (self._agent.instructions, self._instance.render() if self._instance else None)
        self._instructions = [Message.system(text) for text in texts if text]
        if self._given == self._first_view:
            return self._reshaped(self._instructions, None)
        # The turn's middleware changed its messages. What is new still comes from the view.
        old, new = Counter(self._first_view), []
        for message in self._thread.messages():
            old[message] -= 1
            if old[message] < 0:
                new.append(message)
        return self._reshaped(self._instructions, self._given + new)

    def _reshaped(self, instructions: list[Message], messages: list[Message] | None) -> Call:
        tools = decode_tools(self._parameters)
        return self._run.call(instructions=instructions, tools=tools, messages=messages)

    async def _generate(self, first: Call) -> Message:
        turn, model, stream = self._turn, self._agent.model, self._on_chunk is not None
        self._streamed = False

        def spent(response: ModelResponse) -> None:
            turn.measure_all(self._agent.prices.measure(model, response))
            _spans.report_response(frame.span, response)

        async def work() -> None:
            turn.response, call, messages = None, first, as_messages(turn.messages)
            if messages != first.messages:  # What middleware has made passes the component too.
                count = len(self._instructions)
                count *= messages[:count] == first.messages[:count]
                call = await offload(self._reshaped, self._instructions[:count], messages[count:])
            elif first is self._tried:  # Middleware asks again, and that call may be over.
                call = await offload(self._call)
            self._tried = first
            while turn.response is None:
                self._check_time()
                try:
                    turn.response = await self._ask(call, spent)
                except Exception as error:
                    call = await offload(self._run.retry, call, error)

        plan = _spans.for_generate(model, self._thread.id, stream=stream)
        with self._operations.enter(
            Operation("generate", model.model_name), Exchange(list(first.messages)), plan
        ) as frame:
            await through_middleware(turn, self._agent.middleware, work)
            return with_call_ids(self._reply())

    async def _ask(self, call: Call, spent: Callable[[ModelResponse], None]) -> Message:
        revealer = call.revealer()

        async def on_text(chunk: str) -> None:
            if text := revealer.feed(chunk):
                await self._emit(text)

        parameters = with_tools(self._parameters, call.tools)
        written, usage = await ask(
            self._agent.model, call.messages, parameters, self._on_chunk and on_text, spent
        )
        if rest := revealer.flush():
            await self._emit(rest)
        return self._run.reply(call, [written], usage)[0]

    async def _call_tool(self, call: ToolCall, messages: list[Message]) -> Message:
        turn, tool = self._turn, self._tools.get(call.name)
        labels: set[str] = set()
        fault = "tool_error"

        async def work() -> None:
            nonlocal fault
            self._check_time()
            try:
                if tool is None:
                    known = ", ".join(self._tools) or "none"
                    text = f"There is no tool named {call.name!r}. The tools are: {known}."
                    raise BadCallError(text, "unknown_tool")
                run = bind(tool, call, turn, self._instance)
                labels.update(tool.labels)  # An exception's text can hold outside content too.
                turn.response = result = as_response(await run(), call)
                labels.update(result.labels)
            except BadCallError as error:
                turn.response, fault = error_for(call, str(error)), error.kind
            except Exception as error:
                _log.info("The tool %r raised, and the model is told so.", call.name, exc_info=True)
                frame.span.record_exception(error)
                fault = type(error).__name__
                turn.response = error_for(call, f"{fault}: {error}")

        plan = _spans.for_tool(call, tool.description if tool else None)
        with self._operations.enter(
            Operation("tool_call", call.name, call), Exchange(messages), plan
        ) as frame:
            await through_middleware(turn, self._agent.middleware, work)
            response = as_response(self._response(), call)
            if response.results[0].is_error:
                _spans.fail(frame.span, fault)
            elif tool:
                labels.update(tool.labels)  # Middleware may have answered from a cache of the tool.
        return response.model_copy(update={"labels": (*response.labels, *labels)})

    async def _emit(self, text: str) -> None:
        self._streamed = True
        if self._on_chunk and inspect.isawaitable(pending := self._on_chunk(text)):
            await pending

    def _response(self) -> Message:
        response, operation = self._operations.current.exchange.response, self._turn.step
        if response is None:
            raise RuntimeError(
                f"The {operation.kind} operation {operation.name!r} ended with no response. "
                "Middleware must await call_next(turn), set turn.response, or raise."
            )
        return response

    def _reply(self) -> Message:
        reply = self._response()
        if reply.role is not Role.ASSISTANT:
            raise TypeError(
                f"The response of a {self._turn.step.kind} operation cannot have the role "
                f"{reply.role.value!r}. Use Message.assistant(...)."
            )
        return reply

    def _check_time(self) -> None:
        # The timeout cancels the task only once, and a tool or middleware may have caught that.
        if self._deadline.expired():
            raise TimeoutError

    def _timed_out(self) -> TurnTimeoutError:
        return TurnTimeoutError(
            f"The turn on {self._thread.id!r} took longer than timeout={self._agent.timeout} "
            f"seconds. {_RESUME}, or raise the timeout."
        )
