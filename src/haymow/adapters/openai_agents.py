"""A thread as a session of the OpenAI Agents SDK."""

import copy
import dataclasses
import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any

from haymow._conversion import ItemError
from haymow._extras import needs_extra
from haymow._offload import offload
from haymow._runs import DEFAULT_WAIT, AnyThread, Run, read_view, stored
from haymow.adapters._arguments import check_thread, check_wait
from haymow.adapters._popping import pop_item
from haymow.errors import MessageError
from haymow.formats import openai_responses
from haymow.messages import Message
from haymow.threads import preview, sync_of

with needs_extra("openai-agents"):
    from agents import RunConfig, RunContextWrapper, SessionSettings, TResponseInputItem, UserError
    from agents.run_config import CallModelData, ModelInputData
    from agents.run_internal.items import deduplicate_input_items_preferring_latest
    from agents.tracing import FunctionSpanData, get_current_span

    from haymow.adapters._openai_runner import current_call

__all__ = ["HaymowSession"]

_Items = list[TResponseInputItem]
_Wrapper = RunContextWrapper[Any] | None


@dataclasses.dataclass
class _Run:
    """What tells a run's requests from others that use its config, such as a nested agent's."""

    session: "HaymowSession"
    writer: Run | None
    """None for a sub-agent, which stores nothing."""
    input: _Items | None = None
    """None if the caller's own callback has merged it with the history."""
    input_is_stored: bool = False
    has_config: bool = False
    """Whether the session's `run_config()` is known to be in use."""
    expected: _Items | None = None
    """The SDK's last request, and all that it has stored since."""
    on_input_stored: Callable[[], Awaitable[None]] | None = None


_reader: ContextVar["HaymowSession | None"] = ContextVar("haymow_reader", default=None)
# The task's latest run, which a `RunState` may resume.
_latest: ContextVar[_Run | None] = ContextVar("haymow_latest_run", default=None)


class HaymowSession:
    """A `Session` that keeps its items in a thread.

    Pass its `run_config()` too, or the run is refused. The SDK reads a session once a run, and only
    that config lets the new input and the tools' results pass through the component.

        await Runner.run(agent, "Hello", session=session, run_config=session.run_config())

    A run waits up to `wait` seconds for another on the same thread, and then raises `BusyError`.
    The SDK passes `wrapper` to the methods, which tells its calls from yours.
    """

    def __init__(self, thread: AnyThread, *, wait: float = DEFAULT_WAIT) -> None:
        check_thread(thread, "HaymowSession")
        check_wait(wait)
        self._given, self._wait = thread, wait
        self._thread = sync_of(thread)
        self._settings: SessionSettings | None = None
        self._gave_config = False
        self.session_id = thread.id

    @property
    def session_settings(self) -> SessionSettings | None:
        return self._settings

    @session_settings.setter
    def session_settings(self, settings: SessionSettings | None) -> None:
        _refuse_limit(settings)
        self._settings = settings

    async def get_items(self, limit: int | None = None, *, wrapper: _Wrapper = None) -> _Items:
        """The component's view. With `limit`, the last items as they were added, unfiltered."""
        if limit is not None:
            return await offload(self._last, limit)
        _reader.set(self)
        if wrapper is not None:
            _require_config(self._gave_config)
            await self._begin_run()
        return await offload(openai_responses.encode, await read_view(self._given))

    async def add_items(self, items: _Items, *, wrapper: _Wrapper = None) -> None:
        """Store all of the items, or none."""
        run = self._current_run() or (None if wrapper is None else await self._resume_run())
        if run is None or (wrapper is None and run.input_is_stored and _is_in_a_tool()):
            await offload(lambda: self._thread.extend(_decode(items)))
            return
        if wrapper is not None:
            _require_config(run.has_config)
        if writer := run.writer:
            await _lock(writer)
            await offload(lambda: writer.store(_decode(items)))
            if run.input_is_stored and _ends_in_an_answer(items):
                await writer.aend()  # Here it can be awaited, and at the SDK's own end it cannot.
        run.input_is_stored = True
        if waiting := run.on_input_stored:
            run.on_input_stored = None
            await waiting()
        elif run.expected is not None:
            run.expected += _as_sent(items)

    async def pop_item(self, *, wrapper: _Wrapper = None) -> TResponseInputItem | None:
        """Remove the last item, and return it as it was added."""
        item: TResponseInputItem | None = await offload(pop_item, self._thread)
        return item

    async def clear_session(self, *, wrapper: _Wrapper = None) -> None:
        await offload(self._thread.clear)

    def run_config(self, base: RunConfig | dict[str, Any] | None = None) -> RunConfig:
        """Return `base` with the view applied to every model call. It serves any number of runs.

        A `call_model_input_filter` of `base` runs afterwards, on the view.
        """
        config = base if isinstance(base, RunConfig) else RunConfig(**base or {})
        _refuse_limit(config.session_settings)
        self._gave_config = True

        async def merge(history: _Items, new: _Items) -> _Items:
            # An agent that is a tool inherits the config, and may have a session of its own.
            run = await self._begin_run() if _reader.get() is self else None
            _reader.set(None)
            if run:
                run.has_config = True
            if config.session_input_callback:
                merged = config.session_input_callback(history, new)
                return await merged if inspect.isawaitable(merged) else merged
            if run and run.writer:
                new = await offload(self._not_yet_stored, new)
                run.input, run.input_is_stored = _as_sent(new), not new
            return history + new

        return dataclasses.replace(
            config,
            session_input_callback=merge,
            call_model_input_filter=functools.partial(self._filter_input, config),
        )

    async def _begin_run(self) -> _Run | None:
        call = current_call()
        if call is None or id(self) in call.by_session:
            return self._current_run()
        writer = Run(self._given, self._wait)
        run = _Run(self, None if await writer.ais_nested() else writer)
        call.by_session[id(self)] = run
        if run.writer:
            call.on_end.append(writer.end_from_callback)
            await _lock(writer)
            _latest.set(run)
        return run

    async def _resume_run(self) -> _Run | None:
        """A run from a `RunState` never reads the session. Its first sign is a write."""
        paused = _latest.get()
        if run := await self._begin_run():
            run.input_is_stored, run.has_config = True, self._gave_config
            if paused and paused.session is self and paused.expected is not None:
                run.input, run.expected = paused.input, list(paused.expected)
        return run

    def _current_run(self) -> _Run | None:
        call = current_call()
        return None if call is None else call.by_session.get(id(self))

    async def _filter_input(self, config: RunConfig, data: CallModelData[Any]) -> ModelInputData:
        items, run = data.model_data.input, self._current_run()
        if run and run.writer:
            await _lock(run.writer)
        if run is None or (writer := run.writer) is None or not _is_next_request(run, items):
            return await _request(config, data, await offload(self._preview, items))
        run.expected = _as_sent(items)

        async def view() -> _Items:
            return await offload(openai_responses.encode, await writer.aview())

        if run.input_is_stored:
            return await _request(config, data, await view())
        # A streamed run stores its input only once `on_llm_start` has passed it. Until then the
        # view is a forecast, which is corrected in the object that the SDK holds if it was wrong.
        forecast = await offload(self._preview, items)
        request = await _request(config, data, copy.deepcopy(forecast))

        async def correct() -> None:
            if (actual := await view()) != forecast:
                corrected = await _request(config, data, actual)
                # The SDK has done this to the forecast, and a provider refuses a repeated id.
                request.input = deduplicate_input_items_preferring_latest(corrected.input)
                request.instructions = corrected.instructions

        run.on_input_stored = correct
        return request

    def _not_yet_stored(self, items: _Items) -> _Items:
        if len(items) <= 1:
            return items
        with stored(self._thread) as index:
            return [items[at] for at in index.new_in(_decode(items))]

    def _preview(self, items: _Items) -> _Items:
        return openai_responses.encode(preview(self._thread, _decode(items)))

    def _last(self, limit: int) -> _Items:
        # As in the SDK's own session, a negative limit is none.
        messages = self._thread.history(limit=limit if limit >= 0 else None)
        items = [item for m in messages for item in openai_responses.encode([m], exact=True)]
        return items[-limit:] if limit > 0 else items


def _require_config(is_in_use: bool) -> None:
    if not is_in_use:
        raise UserError(
            "This run has a HaymowSession without its run config, so new input would reach the "
            "model unfiltered. Nothing was sent. Add run_config=session.run_config() to the run."
        )


async def _lock(writer: Run) -> None:
    if not writer.is_under_way:
        await writer.abegin()
        writer.enclose()


def _ends_in_an_answer(items: Sequence[Any]) -> bool:
    """Whether the model has spoken and called nothing, after which a run seldom goes on."""
    kinds = {item.get("type", "message") for item in items}
    return kinds <= {"message", "reasoning"} and any(
        i.get("role") == "assistant" for i in items[-1:]
    )


async def _request(config: RunConfig, data: CallModelData[Any], view: _Items) -> ModelInputData:
    items = _as_sent(view)
    if config.reasoning_item_id_policy == "omit":
        items = list(map(_without_reasoning_id, items))
    viewed = ModelInputData(input=items, instructions=data.model_data.instructions)
    if config.call_model_input_filter is None:
        return viewed
    result = config.call_model_input_filter(dataclasses.replace(data, model_data=viewed))
    return await result if inspect.isawaitable(result) else result


def _is_next_request(run: _Run, items: _Items) -> bool:
    if run.input is None:
        return False
    if run.expected is not None:
        return _as_sent(items) == run.expected
    return not run.input or _as_sent(items[-len(run.input) :]) == run.input


def _is_in_a_tool() -> bool:
    span = get_current_span()
    return span is not None and isinstance(span.span_data, FunctionSpanData)


def _decode(items: Iterable[TResponseInputItem]) -> list[Message]:
    messages = []
    for index, item in enumerate(items):
        try:
            messages += openai_responses.decode([item])
        except ItemError as error:
            raise MessageError(f"items[{index}]: {error.cause}") from None
    return messages


def _as_sent(items: Iterable[Any]) -> list[Any]:
    """Leave out what the SDK stores for itself, as it does when it reads a session."""
    return [
        {k: v for k, v in item.items() if k != "created_by" and not k.startswith("_agents_")}
        if isinstance(item, dict)
        else item
        for item in items
    ]


def _without_reasoning_id(item: Any) -> Any:
    return {k: v for k, v in item.items() if k != "id"} if item.get("type") == "reasoning" else item


def _refuse_limit(settings: SessionSettings | dict[str, Any] | None) -> None:
    if SessionSettings().resolve(settings).limit is not None:
        raise UserError(
            "SessionSettings.limit would send the thread's raw history to the model, around the "
            "component. Remove it, and bound the history with a component such as window."
        )
