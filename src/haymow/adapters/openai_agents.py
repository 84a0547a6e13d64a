"""A thread as a session of the OpenAI Agents SDK."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any
from weakref import WeakSet

from haymow._extras import needs_extra
from haymow.adapters import Run, offload
from haymow.adapters._popping import pop_item
from haymow.formats import openai_responses
from haymow.messages import Message, Role
from haymow.threads import AsyncThread, Thread

with needs_extra("openai-agents"):
    from agents import RunConfig, RunContextWrapper, SessionSettings, TResponseInputItem, UserError

    from haymow.adapters._openai_items import as_sent, decode
    from haymow.adapters._openai_model import (
        IDLE,
        Provider,
        RunnerCall,
        current,
        has_config_of,
        resolved,
    )

__all__ = ["HaymowSession"]

_Items = list[TResponseInputItem]
_Wrapper = RunContextWrapper[Any] | None


class HaymowSession:
    """A `Session` that keeps its items in a thread.

    Pass its `run_config()` too, or the run is refused: only that config sees the model's requests.

        await Runner.run(agent, "Hello", session=session, run_config=session.run_config())

    A run waits up to `wait` seconds for another on the same thread, and then raises `BusyError`.
    The SDK passes `wrapper` to the methods, which tells its calls from yours.
    """

    def __init__(self, thread: Thread | AsyncThread, *, wait: float = 30.0) -> None:
        self._new_run = partial(Run, thread, wait=wait)
        self._thread = self._new_run().thread
        self._settings: SessionSettings | None = None
        self._configs: WeakSet[Provider] = WeakSet()
        self.session_id = thread.id

    @property
    def session_settings(self) -> SessionSettings | None:
        return self._settings

    @session_settings.setter
    def session_settings(self, settings: SessionSettings | None) -> None:
        _refuse_limit(settings)
        self._settings = settings

    def run_config(self, base: RunConfig | dict[str, Any] | None = None) -> RunConfig:
        """Return `base`, with every request of its runs passing through the component.

        A `call_model_input_filter` of `base` gets the view.
        """
        config = base if isinstance(base, RunConfig) else RunConfig(**base or {})
        if isinstance(config.model_provider, Provider):
            raise UserError("This config is a HaymowSession's already. Pass the one that it had.")
        _refuse_limit(config.session_settings)
        provider = Provider(self, config, partial(self._new_run, nested=True), self._merge)
        self._configs.add(provider)
        return provider.config()

    async def get_items(self, limit: int | None = None, *, wrapper: _Wrapper = None) -> _Items:
        """The component's view. With `limit`, the last items as they were added, unfiltered."""
        if limit is not None:
            return await offload(self._last, limit)
        if wrapper is not None and not ((state := current.get()) and state.wrapper is wrapper):
            await self._begin(wrapper)
        return await offload(lambda: openai_responses.encode(self._thread.messages()))

    async def add_items(self, items: _Items, *, wrapper: _Wrapper = None) -> None:
        """Store all of the items, or none."""
        if wrapper is None:
            await offload(lambda: self._thread.extend(decode(items)))
            return
        state = current.get()
        if not (state and state.session is self and state.wrapper is wrapper):
            state = await self._resume(wrapper)
        try:
            if not state.has_config:
                state.wrapper = None  # Its `RunState` may come again, with the config.
                raise UserError(
                    "This run has a HaymowSession without its run config, which alone filters "
                    "its requests. Add run_config=session.run_config() to it."
                )
            await self._lock(state)
            is_paused = await offload(_store, state.run, items)
        except BaseException:
            await state.end()
            raise
        if state.expected is not None and state.has_replied:
            state.expected += as_sent(items)
        state.is_in_tools = False
        if is_paused or (state.has_replied and items and items[-1].get("role") == "assistant"):
            await state.end()
        else:
            state.run.end(after=IDLE)

    async def pop_item(self, *, wrapper: _Wrapper = None) -> TResponseInputItem | None:
        """Remove the last item, and return it as it was added."""
        item: TResponseInputItem | None = await offload(pop_item, self._thread)
        return item

    async def clear_session(self, *, wrapper: _Wrapper = None) -> None:
        await offload(self._thread.clear)

    async def _begin(self, wrapper: _Wrapper) -> RunnerCall:
        if (outer := current.get()) and not outer.encloses():
            outer.outer = None
            await outer.end()  # It has ended or failed, and this task has moved on.
            outer = None
        state = RunnerCall(self, self._new_run(), wrapper, outer=outer)
        current.set(state)
        await self._lock(state)
        state.run.end(after=IDLE)
        return state

    async def _lock(self, state: RunnerCall) -> None:
        await state.run.abegin()
        state.run.enclose(state.encloses)
        if state.task:
            state.task.remove_done_callback(state.abandon)
            state.task.add_done_callback(state.abandon)

    async def _resume(self, wrapper: _Wrapper) -> RunnerCall:
        """A run from a `RunState` shows its config only at a request, which would be too late.

        So it must have read one. If it retries a write before its agent has started, nothing
        tells, and it needs a config that no run has used yet, as one is that was made for it.
        """
        if (paused := current.get()) and paused.session is self and not paused.is_in_tools:
            current.set(None)
        state = await self._begin(wrapper)
        if (has_config := has_config_of(self)) is not None:
            state.has_config = has_config
        elif provider := next((it for it in self._configs if it.is_unused), None):
            provider.is_unused, state.has_config = False, True
        return state

    async def _merge(self, provider: Provider, history: _Items, new: _Items) -> _Items:
        # An agent that is a tool inherits the config, and may have a session of another kind.
        state = current.get()
        if not (state and state.session is self and state.task is asyncio.current_task()):
            state = None
        if state:
            state.has_config = True
        if callback := provider.base.session_input_callback:
            return await resolved(callback(history, new))
        if state and not state.run.is_nested:
            new = await offload(_unseen, state.run, new)
            state.input = as_sent(new)
        return history + new

    def _last(self, limit: int) -> _Items:
        # As in the SDK's own session, a negative limit is none.
        messages = self._thread.history(limit=limit if limit >= 0 else None)
        items = [item for m in messages for item in openai_responses.encode([m], exact=True)]
        return items[-limit:] if limit > 0 else items


def _unseen(run: Run, items: _Items) -> _Items:
    messages = decode(items)
    unseen = set(map(id, run.unseen(messages)))
    return [item for item, message in zip(items, messages, strict=True) if id(message) in unseen]


def _store(run: Run, items: Sequence[Any]) -> bool:
    """Store a batch, and say whether it leaves a call open, as a run does to await approval."""
    messages = decode(items)
    calls = {call.id for message in messages for call in message.calls}
    is_paused = calls - {result.call_id for message in messages for result in message.results}
    # A reply that calls tools was stored before they ran, and so is the thread's latest.
    last = run.last_round() if calls else []
    if any(call.id in calls for message in last for call in message.calls):
        stored = [_outline(it) for it in last if it.role is Role.ASSISTANT]
        messages = [message for message in messages if _outline(message) not in stored]
    run.store(messages)
    return bool(is_paused)


def _outline(message: Message) -> object:
    kinds = [part.type for part in message.content]
    return message.role, kinds, message.text, [call.id for call in message.calls]


def _refuse_limit(settings: SessionSettings | dict[str, Any] | None) -> None:
    if SessionSettings().resolve(settings).limit is not None:
        raise UserError(
            "SessionSettings.limit would send the thread's raw history to the model, around the "
            "component. Remove it, and bound the history with a component such as window."
        )
