"""A thread as a session of the OpenAI Agents SDK."""

import dataclasses
import inspect
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

from haymow._conversion import ItemError
from haymow._extras import needs_extra
from haymow._offload import offload
from haymow.adapters._arguments import check_thread
from haymow.errors import MessageError
from haymow.formats import openai_responses
from haymow.messages import Message
from haymow.threads import Thread, preview

with needs_extra("openai-agents"):
    from agents import RunConfig, SessionSettings, TResponseInputItem, UserError
    from agents.run_config import CallModelData, ModelInputData

__all__ = ["HaymowSession"]

_Items = list[TResponseInputItem]


@dataclasses.dataclass
class _Run:
    """What tells a run's requests from others that use its config, such as a nested agent's."""

    session: "HaymowSession"
    input: _Items
    input_is_stored: bool = False
    stored_early: bool = False
    """We stored the input, and the SDK has yet to ask for the same."""
    expected: _Items | None = None
    """The SDK's last request, and all that it has stored since."""


# The SDK gives its hooks no handle on the run, but each run has its task's context.
_reader: ContextVar["HaymowSession | None"] = ContextVar("haymow_reader", default=None)
_run: ContextVar[_Run | None] = ContextVar("haymow_run", default=None)


class HaymowSession:
    """A `Session` that keeps its items in a thread.

    Pass its `run_config()` too. The SDK reads a session once a run, so without that the new input
    and the tools' results reach the model without passing through the component.

        await Runner.run(agent, "Hello", session=session, run_config=session.run_config())
    """

    def __init__(self, thread: Thread) -> None:
        check_thread(thread, "HaymowSession")
        self._thread = thread
        self._settings: SessionSettings | None = None
        self.session_id = thread.id

    @property
    def session_settings(self) -> SessionSettings | None:
        return self._settings

    @session_settings.setter
    def session_settings(self, settings: SessionSettings | None) -> None:
        _refuse_limit(settings)
        self._settings = settings

    async def get_items(self, limit: int | None = None) -> _Items:
        """The component's view. With `limit`, the last items as they were added, unfiltered."""
        if limit is not None:
            return await offload(self._last, limit)
        _reader.set(self)
        return await offload(self._view)

    async def add_items(self, items: _Items) -> None:
        """Store all of the items, or none."""
        run = self._current_run()
        if run and run.stored_early and _as_sent(items) == run.input:
            run.stored_early = False
            return
        await offload(self._store, items)
        if run:
            run.input_is_stored = True
            if run.expected is not None:
                run.expected += _as_sent(items)

    async def pop_item(self) -> TResponseInputItem | None:
        """Remove the last item, and return it as it was added."""
        return await offload(self._pop)

    async def clear_session(self) -> None:
        await offload(self._thread.clear)

    def run_config(self, base: RunConfig | dict[str, Any] | None = None) -> RunConfig:
        """Return `base` with the view applied to every model call. It serves any number of runs.

        A `call_model_input_filter` of `base` runs afterwards, on the view.
        """
        config = base if isinstance(base, RunConfig) else RunConfig(**base or {})
        _refuse_limit(config.session_settings)

        async def filter_input(data: CallModelData[Any]) -> ModelInputData:
            items = _as_sent(await self._view_for(data.model_data.input))
            if config.reasoning_item_id_policy == "omit":
                items = list(map(_without_reasoning_id, items))
            viewed = ModelInputData(input=items, instructions=data.model_data.instructions)
            if config.call_model_input_filter is None:
                return viewed
            result = config.call_model_input_filter(dataclasses.replace(data, model_data=viewed))
            return await result if inspect.isawaitable(result) else result

        return dataclasses.replace(
            config,
            session_input_callback=config.session_input_callback or self._begin_run,
            call_model_input_filter=filter_input,
        )

    def _current_run(self) -> _Run | None:
        run = _run.get()
        return run if run and run.session is self else None

    def _begin_run(self, history: _Items, new: _Items) -> _Items:
        # An agent that is a tool inherits the config, and may have a session of its own.
        if _reader.get() is self:
            _reader.set(None)
            _run.set(_Run(self, input=_as_sent(new)))
        return history + new

    async def _view_for(self, items: _Items) -> _Items:
        run = self._current_run()
        if run is None or not _is_next_request(run, items):
            return await offload(self._preview, items)
        run.expected = _as_sent(items)
        if not run.input_is_stored:
            # A streamed run stores its input only after this first call of the filter.
            await offload(self._store, run.input)
            run.input_is_stored = run.stored_early = True
        return await offload(self._view)

    def _store(self, items: _Items) -> None:
        self._thread.extend(_decode(items))

    def _view(self) -> _Items:
        return openai_responses.encode(self._thread.messages())

    def _preview(self, items: _Items) -> _Items:
        return openai_responses.encode(preview(self._thread, _decode(items)))

    def _last(self, limit: int) -> _Items:
        # As in the SDK's own session, a negative limit is none.
        messages = self._thread.history(limit=limit if limit >= 0 else None)
        items = [item for message in messages for item in openai_responses.encode([message])]
        return items[-limit:] if limit > 0 else items

    def _pop(self) -> TResponseInputItem | None:
        while (message := self._thread.pop()) is not None:
            items: _Items = openai_responses.encode([message])
            if items:
                # Another format's message can be several items, and only one was asked for.
                origin = {"labels": message.labels, "principal": message.principal}
                self._thread.extend(rest.model_copy(update=origin) for rest in _decode(items[:-1]))
                return items[-1]
        return None


def _is_next_request(run: _Run, items: _Items) -> bool:
    if run.expected is not None:
        return _as_sent(items) == run.expected
    # A run that failed before its first call leaves its record behind in the caller's context.
    return not run.input or _as_sent(items[-len(run.input) :]) == run.input


def _decode(items: Iterable[TResponseInputItem]) -> list[Message]:
    # One at a time: in a list, a call whose result comes in a later batch is marked as unpaired.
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
