"""A thread as the model context of an AutoGen agent."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn

from haymow._extras import needs_extra
from haymow._frameworks.autogen import decode, encode
from haymow._offload import offload
from haymow._runs import DEFAULT_WAIT, AnyThread, Index, Run, name_of, read_view, stored
from haymow.adapters._arguments import check_thread, check_wait
from haymow.adapters._autogen_agent import AgentCall, current_turn, task_has_more
from haymow.errors import StoreError
from haymow.messages import Message, Role
from haymow.threads import preview, sync_of, thread_key

with needs_extra("autogen"):
    from autogen_core.model_context import ChatCompletionContext, ChatCompletionContextState
    from autogen_core.models import LLMMessage

__all__ = ["HaymowContext"]


@dataclass(eq=False)
class _Turn:
    """An agent's use of a context, or else the program's own."""

    run: Run | None
    """None for a sub-agent, which stores nothing and keeps its messages in `held`."""
    call: AgentCall | None = None
    input: list[Message] = field(default_factory=list)
    """Stored since the model was last asked."""
    held: list[Message] = field(default_factory=list)
    """The rest of an input that may hold history."""


# In the whole process, since an earlier turn may have had another context on the same thread.
_turns: dict[_Turn, "HaymowContext"] = {}


class HaymowContext(ChatCompletionContext):
    """A `ChatCompletionContext` that keeps its messages in a thread, and gives the model the view.

    Give each agent a thread of its own:

        AssistantAgent("helper", model_client=client, model_context=HaymowContext(thread))

    A run waits up to `wait` seconds for another on the same thread, and then raises `BusyError`.
    """

    def __init__(self, thread: AnyThread, *, wait: float = DEFAULT_WAIT) -> None:
        check_thread(thread, "HaymowContext")
        check_wait(wait)
        super().__init__()
        self._given, self._wait = thread, wait
        self._thread = sync_of(thread)
        self._forget_input()

    async def add_message(self, message: LLMMessage) -> None:
        has_more = task_has_more()
        turn = await self._turn(current_turn())
        [decoded] = await offload(decode, [message])
        if turn.run is None:
            turn.held.append(decoded)
        elif turn.call is None:
            await offload(self._add_own, decoded)
        else:
            await offload(self._add, turn, turn.run, decoded, has_more=has_more)
            if decoded.final and decoded.role is Role.ASSISTANT:
                await (
                    turn.run.aend()
                )  # Here it can be awaited, and at the turn's own end it cannot.

    async def get_messages(self) -> list[LLMMessage]:
        """The component's view."""
        turn = await self._turn(current_turn())
        if turn.run is None:
            return await offload(lambda: encode(preview(self._thread, turn.held)))
        await offload(self._settle_input, turn)
        view = await (turn.run.aview() if turn.call else read_view(self._given))
        return await offload(encode, view)

    async def clear(self) -> None:
        """Empty the thread. Resetting the agent or its team does this."""
        self._forget_input()
        await offload(self._thread.clear)

    async def save_state(self) -> Mapping[str, Any]:
        """The whole history, unfiltered, in the shape that AutoGen's own contexts load."""
        return await offload(self._save)

    async def load_state(self, state: Mapping[str, Any]) -> None:
        """Replace the thread's history with a saved one."""
        await offload(self._load, state)

    async def _turn(self, generator: Any) -> _Turn:
        """The turn that is calling, with the thread's lock if it is an agent's."""
        if generator is None:
            return self._own
        ours = (turn for turn, context in list(_turns.items()) if context is self)
        turn = next((turn for turn in ours if turn.call and turn.call.is_for(generator)), None)
        turn = turn or await self._begin_turn(generator)
        if turn.run and turn.call and not turn.run.is_under_way:
            await turn.run.abegin()
            turn.run.enclose(turn.call.is_calling)
        return turn

    async def _begin_turn(self, generator: Any) -> _Turn:
        for other, context in list(_turns.items()):
            # This task has left that stream unfinished, and cannot read on while it waits.
            is_left = other.call and other.call.task is asyncio.current_task()
            is_same = thread_key(context._thread) == thread_key(self._thread)  # noqa: SLF001
            if is_left and is_same and other.run and other.call and not other.call.is_running():
                await other.run.aend()
        if self._own.held:
            await offload(self._settle_input, self._own)
        self._forget_input()
        run = Run(self._given, self._wait)
        turn = _Turn(None if await run.ais_nested() else run)
        turn.call = AgentCall(generator, partial(_end, turn))
        _turns[turn] = self
        return turn

    def _forget_input(self) -> None:
        self._own = _Turn(Run(self._given))

    def _add_own(self, message: Message) -> None:
        """Outside an agent there is no lock. A run begins with its input, and ends in an answer."""
        if _is_input(message) and not (self._own.input or self._own.held):
            self._forget_input()
        turn = self._own
        assert turn.run is not None
        try:
            turn.run.identify()
            self._add(turn, turn.run, message, has_more=False)
        except BaseException:
            self._forget_input()
            raise
        if message.final and not _is_input(message):
            self._forget_input()

    def _add(self, turn: _Turn, run: Run, message: Message, *, has_more: bool) -> None:
        if not _is_input(message):
            self._settle_input(turn)
            run.store([message])
        elif (
            has_more
            or turn.held
            or self._as_answer(message, in_task=bool(turn.input)) is not message
        ):
            turn.held.append(message)
            if turn.call and not has_more:
                self._settle_input(turn)
        else:
            run.store([message])
            turn.input.append(message)

    def _as_answer(self, message: Message, *, in_task: bool) -> Message:
        """Return a user's message as the agent's answer that it repeats, if it does.

        An agent passes on a task one message at a time, and each as a user's, whatever its source.
        """
        source = message.extra.get("autogen", {}).get("source")
        if source in (None, "user"):
            return message
        answer = message.model_copy(update={"role": Role.ASSISTANT})
        # Front ends call any agent "assistant". So may a team, whose members' words are news.
        may_be_alias = in_task and source == "assistant"
        with stored(self._thread) as index:
            is_own = index.has(name_of(answer)) or (may_be_alias and index.has_said(answer))
        return answer if is_own else message

    def _settle_input(self, turn: _Turn) -> None:
        """Store what is new in an input that may repeat the agent's own answers."""
        early, given = turn.input, turn.held
        turn.input, turn.held = [], []
        if not (given and turn.run):
            return
        # Its first messages were stored before anything showed what they were.
        with suppress(StoreError):  # They stay if another writer came since, or nothing can pop.
            while early:
                revision = self._thread.revision
                if self._thread.history(limit=1) != early[-1:]:
                    break
                self._thread.pop(if_revision=revision)
                given.insert(0, early.pop())
        readings = [*early, *(self._as_answer(message, in_task=True) for message in given)]
        with stored(self._thread) as index:
            first = len(early) + _known_examples(given, index)
            new = index.new_in(readings)
        turn.run.store([given[at - len(early)] for at in new if at >= first])

    def _save(self) -> dict[str, Any]:
        if self._own.held:
            self._settle_input(self._own)
        return ChatCompletionContextState(messages=encode(self._thread.history())).model_dump()

    def _load(self, state: Mapping[str, Any]) -> None:
        if "messages" not in state:  # AutoGen would read it as an empty history.
            raise ValueError(
                'This state has no "messages", so it is not what a context\'s save_state() '
                "returned. Load an agent's state with the agent's own load_state()."
            )
        loaded = ChatCompletionContextState.model_validate(state)
        # The thread may hold more than AutoGen can say, such as who sent each message.
        if loaded.model_dump() != self._save():
            self._forget_input()
            self._thread.replace(decode(loaded.messages))

    def _to_config(self) -> NoReturn:
        raise NotImplementedError(
            "A HaymowContext holds an open thread, which a component config cannot describe. "
            "Build the agent in code, and use save_state() to move its messages."
        )


def _end(turn: _Turn) -> None:
    if _turns.pop(turn, None) is not None and turn.call:
        turn.call.stop_watching()
    if turn.run:
        turn.run.end_from_callback()


def _is_input(message: Message) -> bool:
    return message.role in (Role.USER, Role.SYSTEM)


def _known_examples(task: list[Message], index: Index) -> int:
    """How many of a task's first messages are examples that an earlier task began with.

    The agent never gave their answers, so the thread has those as a user's messages.
    """
    sources = [message.extra.get("autogen", {}).get("source") for message in task]
    # What a team passes on ends with a member's words, and may well be the same as last time.
    count = index.longest_repeat(task[:-1]) if sources[-1] == "user" else 0
    answers = (n for n in range(count, 1, -1) if sources[n - 2] == "user" != sources[n - 1])
    return next(answers, 0)
