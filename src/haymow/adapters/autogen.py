"""A thread as the model context of an AutoGen agent."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NoReturn

from haymow._extras import needs_extra
from haymow._frameworks.autogen import decode, encode
from haymow._offload import offload
from haymow._runs import Run, name_of, stored
from haymow.adapters._arguments import check_thread
from haymow.errors import StoreError
from haymow.messages import Message, Role
from haymow.threads import Thread

with needs_extra("autogen"):
    from autogen_core.model_context import ChatCompletionContext, ChatCompletionContextState
    from autogen_core.models import LLMMessage

__all__ = ["HaymowContext"]


class HaymowContext(ChatCompletionContext):
    """A `ChatCompletionContext` that keeps its messages in a thread, and gives the model the view.

    Give each agent a thread of its own:

        AssistantAgent("helper", model_client=client, model_context=HaymowContext(thread))
    """

    _run: Run | None

    def __init__(self, thread: Thread) -> None:
        check_thread(thread, "HaymowContext")
        super().__init__()
        self._thread = thread
        self._end_run()

    async def add_message(self, message: LLMMessage) -> None:
        await offload(lambda: self._add(*decode([message])))

    async def get_messages(self) -> list[LLMMessage]:
        """The component's view."""
        return await offload(self._view)

    async def clear(self) -> None:
        """Empty the thread. Resetting the agent or its team does this."""
        self._end_run()
        await offload(self._thread.clear)

    async def save_state(self) -> Mapping[str, Any]:
        """The whole history, unfiltered, in the shape that AutoGen's own contexts load."""
        return await offload(self._save)

    async def load_state(self, state: Mapping[str, Any]) -> None:
        """Replace the thread's history with a saved one."""
        await offload(self._load, state)

    # AutoGen tells a context nothing of runs. One begins with its input, and ends with an answer.
    def _begin_run(self) -> Run:
        self._run = Run.begin(self._thread)
        return self._run

    def _end_run(self) -> None:
        self._run = None
        self._input: list[Message] = []  # Stored since the model was last asked.
        self._held: list[Message] = []  # The rest of an input that has proved to be history.

    def _add(self, message: Message) -> None:
        is_input = message.role in (Role.USER, Role.SYSTEM)
        run = self._run
        if run is None or (is_input and not (self._input or self._held)):
            run = self._begin_run()
        in_task = bool(self._input)
        if is_input and (self._held or self._as_answer(message, in_task=in_task) is not message):
            self._held.append(message)
            return
        self._settle_input()
        try:
            run.store([message])
        except BaseException:
            self._end_run()
            raise
        if is_input:
            self._input.append(message)
        elif message.final:
            self._end_run()
        else:
            self._input = []

    def _view(self) -> list[LLMMessage]:
        self._settle_input()
        self._input = []
        return encode(self._thread.messages())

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

    def _settle_input(self) -> None:
        """Store what is new in an input that repeats the agent's own answers."""
        if not (self._held and self._run):
            return
        early, given = self._input, self._held
        self._input, self._held = [], []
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
            new = index.new_in(readings)
        self._run.store([given[at - len(early)] for at in new if at >= len(early)])

    def _save(self) -> dict[str, Any]:
        self._settle_input()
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
            self._end_run()
            self._thread.replace(decode(loaded.messages))

    def _to_config(self) -> NoReturn:
        raise NotImplementedError(
            "A HaymowContext holds an open thread, which a component config cannot describe. "
            "Build the agent in code, and use save_state() to move its messages."
        )
