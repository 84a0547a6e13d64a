"""The run config that makes a `Call` of each request of the Agents SDK.

A config cannot wrap an agent's model, but it can name one. So it names a model of its own provider,
and its input filter, which runs just before each request, notes whose turn it is.
"""

import asyncio
import copy
import dataclasses
import inspect
from collections.abc import AsyncIterator, Awaitable
from contextlib import aclosing, asynccontextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from haymow._extras import needs_extra
from haymow.adapters import _openai_items as items, offload
from haymow.adapters._openai_runs import WATCHED_FIELDS, RunnerCall, Runs
from haymow.formats import openai_responses
from haymow.host import Call

with needs_extra("openai-agents"):
    from agents import (
        Model,
        ModelProvider,
        ModelSettings,
        OpenAIChatCompletionsModel,
        RunConfig,
        UserError,
    )
    from agents.run_config import CallModelData, ModelInputData

T = TypeVar("T")

_MODEL_NAME = "haymow/agent"
_HOOKS = ("model", "model_provider", "call_model_input_filter", "session_input_callback")
_NEEDS_SESSION = (
    "This run has a HaymowSession's run config without that session, so nothing would be stored. "
    "Add session=session to it."
)
_request: ContextVar["_Request | None"] = ContextVar("haymow_request", default=None)


class Config(RunConfig):
    """A `RunConfig` that refuses to lose the fields through which requests are filtered."""

    def __setattr__(self, name: str, value: object) -> None:
        is_ours = value == _MODEL_NAME or isinstance(getattr(value, "__self__", value), Provider)
        if name in _HOOKS and not is_ours:
            raise UserError(
                f"Replacing this config's {name} would send requests around the thread's "
                f"component. Pass it in instead: session.run_config(RunConfig({name}=...))."
            )
        super().__setattr__(name, value)

    def __getattribute__(self, name: str) -> Any:
        if name in WATCHED_FIELDS:
            provider: Any = self.model_provider
            provider.runs.on_config_read(name)
        return super().__getattribute__(name)


class Provider(ModelProvider):
    """The hooks of one `session.run_config(base)`."""

    def __init__(self, runs: Runs, base: RunConfig) -> None:
        self.runs, self.base = runs, base

    def config(self) -> Config:
        fields = {it.name: getattr(self.base, it.name) for it in dataclasses.fields(RunConfig)}
        fields.update(zip(_HOOKS, (_MODEL_NAME, self, self.note_request, self.merge), strict=True))
        return Config(**fields)

    def get_model(self, model_name: str | None) -> Any:
        return _Model()

    async def aclose(self) -> None:
        await self.base.model_provider.aclose()

    async def merge(self, history: list[Any], new: list[Any]) -> list[Any]:
        # An agent that is a tool inherits the config, and may have a session of another kind.
        state = self.runs.current()
        if state and not (state.has_session and state.task is asyncio.current_task()):
            state = None
        if state:
            state.has_config = True
        if callback := self.base.session_input_callback:
            return await _resolved(callback(history, new))
        if state and not state.run.is_nested:
            new = await offload(items.unseen, state.run, new)
            state.input = items.as_sent(new)
        return history + new

    async def note_request(self, data: CallModelData[Any]) -> ModelInputData:
        if (state := self.runs.current()) is None:
            raise UserError(_NEEDS_SESSION)
        self.runs.note_config()
        _request.set(_Request(self.base, data, state))
        return data.model_data


class _Request:
    def __init__(self, base: RunConfig, data: CallModelData[Any], state: RunnerCall) -> None:
        self.base, self.data, self.state = base, data, state
        self.is_threads = state.is_next(request := items.as_sent(data.model_data.input))
        if self.is_threads:
            state.expected = request
        self.choice = data.agent.model if base.model is None else base.model
        self.model = (
            self.choice
            if isinstance(self.choice, Model)
            else base.model_provider.get_model(self.choice)
        )

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        await self.state.lock()
        try:
            if not (self.state.has_session or self.state.run.is_nested):
                raise UserError(_NEEDS_SESSION)
            yield
        except BaseException:
            await self.state.end()
            raise

    def defaults(self, given: dict[str, Any]) -> ModelSettings:
        """Return the settings that the SDK gives a model which it knows by name."""
        settings = given["model_settings"]
        if isinstance(self.choice, Model) or given["prompt"] or settings.extra_args:
            return ModelSettings()
        defaults = self.model.get_default_model_settings() or ModelSettings()
        # Chat Completions may refuse to reason with tools.
        is_chat = isinstance(self.model, OpenAIChatCompletionsModel)
        has_tools = given["tools"] or given["handoffs"]
        return ModelSettings(verbosity=defaults.verbosity) if is_chat and has_tools else defaults

    async def call(self, given: dict[str, Any]) -> Call:
        instructions, input = given["system_instructions"], given["input"]
        self._handoffs = [handoff.tool_name for handoff in given["handoffs"]]
        run, definitions = self.state.run, items.decode_tools(_definitions(given))
        messages = None if self.is_threads else await offload(items.decode, input)
        call = await offload(
            run.call, instructions=instructions, tools=definitions, messages=messages
        )
        if own_filter := self.base.call_model_input_filter:
            # The caller's filter gets the view, and what it changes passes the component again.
            view = await offload(self._model_data, call, bool(instructions))
            data = dataclasses.replace(self.data, model_data=copy.deepcopy(view))
            if (made := await _resolved(own_filter(data))) != view:
                is_same = made.instructions == view.instructions
                instructions = instructions if is_same else made.instructions
                messages = await offload(items.decode, made.input)
                call = await offload(
                    run.call, instructions=instructions, tools=definitions, messages=messages
                )
        self._has_instructions = bool(instructions)
        return call

    async def arguments(self, call: Call, given: dict[str, Any]) -> dict[str, Any]:
        data = await offload(self._model_data, call, self._has_instructions)
        count = len(given["tools"])
        *tools, output_schema = items.encode_tools(call.tools, _definitions(given))
        return given | {
            "system_instructions": data.instructions,
            "input": data.input,
            "tools": tools[:count],
            "handoffs": tools[count:],
            "output_schema": output_schema,
            "model_settings": items.settings_for(self.model, given["model_settings"]),
        }

    def _model_data(self, call: Call, has_instructions: bool) -> ModelInputData:
        omit = self.base.reasoning_item_id_policy == "omit"
        input = items.as_input(call.messages[has_instructions:], omit_reasoning_ids=omit)
        return ModelInputData(input, call.messages[0].text if has_instructions else None)

    async def take_reply(self, call: Call, output: list[Any], counted: Any) -> None:
        state, run = self.state, self.state.run
        name = getattr(self.model, "model", None)
        usage = openai_responses.usage({"usage": counted, "model": name, "output": output})
        reply = await offload(lambda: run.reply(call, items.decode(output), usage))
        state.has_replied = True
        # The SDK would store a call only after its tool has run. A handoff's it may never store.
        called = {it.name for message in reply for it in message.calls}
        if called and called.isdisjoint(self._handoffs):
            await offload(run.store, reply)
        state.go_on(in_tools=any("call_id" in dict(item) for item in output))
        if run.is_nested:
            await run.aend()


class _Model(Model):
    """Stands for the agent's own model in one turn, and has its other members."""

    _lacks_defaults = False

    def __getattr__(self, name: str) -> Any:
        return getattr((request := _request.get()) and request.model, name)

    def get_live_input_mode(self) -> Any:
        request = _request.get()  # With none, the run has yet to say whose turn it is.
        return request.model.get_live_input_mode() if request else "queue"

    def get_retry_advice(self, request: Any) -> Any:
        return self._request.model.get_retry_advice(request)

    def get_default_model_settings(self) -> ModelSettings:
        """The SDK asks this for an agent with no settings, and may not yet have said which."""
        self._lacks_defaults = True
        return ModelSettings()

    async def get_response(self, *positional: Any, **named: Any) -> Any:
        request, given = self._begin(positional, named)
        async with request.locked():
            call = await request.call(given)
            while True:
                arguments = await request.arguments(call, given)
                try:
                    response = copy.copy(await request.model.get_response(**arguments))
                    break
                except Exception as error:
                    call = await offload(request.state.run.retry, call, error)
            await request.take_reply(call, response.output, response.usage)
        response.output = [items.revealed_item(call, item) for item in response.output]
        return response

    async def stream_response(self, *positional: Any, **named: Any) -> AsyncIterator[Any]:
        request, given = self._begin(positional, named)
        async with request.locked():
            call, done = await request.call(given), []
            while True:
                events: Any = request.model.stream_response(**await request.arguments(call, given))
                try:
                    async with aclosing(events):
                        async for event, revealed in items.revealed_events(call, events):
                            if event.type == "response.output_item.done":
                                done.append(event.item)
                            elif event.type == "response.completed":
                                output, usage = event.response.output, event.response.usage
                                await request.take_reply(call, output or done, usage)
                            yield revealed
                    return
                except Exception as error:
                    call = await offload(request.state.run.retry, call, error)

    def _begin(self, positional: Any, named: Any) -> tuple[_Request, dict[str, Any]]:
        given = inspect.signature(Model.get_response).bind(None, *positional, **named).arguments
        del given["self"]
        if (request := _request.get()) is None:
            raise UserError("This run's config has lost its filter. Use session.run_config().")
        if self._lacks_defaults:
            given["model_settings"] = request.defaults(given).resolve(given["model_settings"])
        self._request = request
        return request, given


def _definitions(given: dict[str, Any]) -> list[Any]:
    return [*given["tools"], *given["handoffs"], given["output_schema"]]


async def _resolved(result: T | Awaitable[T]) -> T:
    return await result if inspect.isawaitable(result) else result
