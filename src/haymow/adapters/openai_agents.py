"""A thread as a session of the OpenAI Agents SDK."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from haymow._extras import needs_extra
from haymow.adapters import Run, offload
from haymow.adapters._popping import pop_item
from haymow.formats import openai_responses
from haymow.messages import Message, Role
from haymow.threads import AsyncThread, Thread

with needs_extra("openai-agents"):
    from agents import RunConfig, RunContextWrapper, SessionSettings, TResponseInputItem, UserError

    from haymow.adapters._openai_items import as_sent, decode
    from haymow.adapters._openai_model import Provider
    from haymow.adapters._openai_runs import Runs

__all__ = ["HaymowSession", "UnfilteredRunError"]

_Items = list[TResponseInputItem]
_Wrapper = RunContextWrapper[Any] | None
_NEEDS_CONFIG = (
    "This run has a HaymowSession without its run config, which alone filters its requests. "
    "Add run_config=session.run_config() to it."
)


class UnfilteredRunError(BaseException):
    """It is no `Exception`, since the SDK would catch that and send the request."""


class HaymowSession:
    """A `Session` that keeps its items in a thread.

    Pass its `run_config()` too, or the run is refused: only that config sees the model's requests.

        await Runner.run(agent, "Hello", session=session, run_config=session.run_config())

    A run waits up to `wait` seconds for another on the same thread, and then raises `BusyError`.
    The SDK passes `wrapper` to the methods, which tells its calls from yours.
    """

    def __init__(self, thread: Thread | AsyncThread, *, wait: float = 30.0) -> None:
        self._thread = Run(thread, wait=wait).thread
        self._runs = Runs(partial(Run, thread, wait=wait))
        self._settings: SessionSettings | None = None
        self.session_id = thread.id

    @property
    def session_settings(self) -> SessionSettings | None:
        return self._settings

    @session_settings.setter
    def session_settings(self, settings: SessionSettings | None) -> None:
        _refuse_limit(settings)
        self._settings = settings

    @property
    def run_compaction(self) -> None:
        """The thread's policy does that.

        The SDK looks for this method before each request. In a run that was paused between turns,
        the session hears of nothing earlier, so this is where such a run is checked.
        """
        if self._runs.lacks_config():
            raise UnfilteredRunError(_NEEDS_CONFIG)
        if state := self._runs.current():
            state.has_session = True

    def run_config(self, base: RunConfig | dict[str, Any] | None = None) -> RunConfig:
        """Return `base`, with every request of its runs passing through the component.

        A `call_model_input_filter` of `base` gets the view.
        """
        config = base if isinstance(base, RunConfig) else RunConfig(**base or {})
        if isinstance(config.model_provider, Provider):
            raise UserError("This config is a HaymowSession's already. Pass the one that it had.")
        _refuse_limit(config.session_settings)
        return Provider(self._runs, config).config()

    async def get_items(self, limit: int | None = None, *, wrapper: _Wrapper = None) -> _Items:
        """The component's view. With `limit`, the last items as they were added, unfiltered."""
        if limit is not None:
            return await offload(self._last, limit)
        if wrapper is not None:
            state = self._runs.start()
            state.wrapper, state.has_session = wrapper, True
            await state.lock()
            state.go_on()
        return await offload(lambda: openai_responses.encode(self._thread.messages()))

    async def add_items(self, items: _Items, *, wrapper: _Wrapper = None) -> None:
        """Store all of the items, or none."""
        if wrapper is None:
            await offload(lambda: self._thread.extend(decode(items)))
            return
        if (state := self._runs.of(wrapper)) is None:
            raise UserError(_NEEDS_CONFIG)
        try:
            if not state.has_config:
                raise UserError(_NEEDS_CONFIG)
            self._runs.note_config()
            await state.lock()
            is_paused = await offload(_store, state.run, items)
        except BaseException:
            await state.end()
            raise
        if state.expected is not None and state.has_replied:
            state.expected += as_sent(items)
        state.go_on()
        if is_paused or (state.has_replied and items and items[-1].get("role") == "assistant"):
            await state.end()

    async def pop_item(self, *, wrapper: _Wrapper = None) -> TResponseInputItem | None:
        """Remove the last item, and return it as it was added."""
        item: TResponseInputItem | None = await offload(pop_item, self._thread)
        return item

    async def clear_session(self, *, wrapper: _Wrapper = None) -> None:
        await offload(self._thread.clear)

    def _last(self, limit: int) -> _Items:
        # As in the SDK's own session, a negative limit is none.
        messages = self._thread.history(limit=limit if limit >= 0 else None)
        items = [item for m in messages for item in openai_responses.encode([m], exact=True)]
        return items[-limit:] if limit > 0 else items


def _store(run: Run, items: Sequence[Any]) -> bool:
    """Store a batch, and say whether a call is left open, as when a run awaits approval."""
    messages = decode(items)
    calls = {call.id for message in messages for call in message.calls}
    answered = {result.call_id for message in messages for result in message.results}
    # A reply that calls tools was stored before they ran, and so is the thread's latest.
    last = run.last_round() if calls or answered else []
    earlier = {call.id for message in last for call in message.calls}
    if calls & earlier:
        stored = [_outline(it) for it in last if it.role is Role.ASSISTANT]
        messages = [message for message in messages if _outline(message) not in stored]
    run.store(messages)
    if answered & earlier:  # A person may have approved only some of that reply's calls.
        calls |= earlier - {result.call_id for message in last for result in message.results}
    return bool(calls - answered)


def _outline(message: Message) -> object:
    kinds = [part.type for part in message.content]
    return message.role, kinds, message.text, [call.id for call in message.calls]


def _refuse_limit(settings: SessionSettings | dict[str, Any] | None) -> None:
    if SessionSettings().resolve(settings).limit is not None:
        raise UserError(
            "SessionSettings.limit would send the thread's raw history to the model, around the "
            "component. Remove it, and bound the history with a component such as window."
        )
