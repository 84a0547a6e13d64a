"""A thread as the model context of an AutoGen agent."""

from collections.abc import Mapping
from typing import Any, NoReturn

from haymow._extras import needs_extra
from haymow._frameworks.autogen import decode, encode
from haymow._offload import offload
from haymow.adapters._arguments import check_thread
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

    def __init__(self, thread: Thread) -> None:
        check_thread(thread, "HaymowContext")
        super().__init__()
        self._thread = thread

    async def add_message(self, message: LLMMessage) -> None:
        await offload(lambda: self._thread.extend(decode([message])))

    async def get_messages(self) -> list[LLMMessage]:
        """The component's view."""
        return await offload(lambda: encode(self._thread.messages()))

    async def clear(self) -> None:
        """Empty the thread. Resetting the agent or its team does this."""
        await offload(self._thread.clear)

    async def save_state(self) -> Mapping[str, Any]:
        """The whole history, unfiltered, in the shape that AutoGen's own contexts load."""
        return await offload(self._save)

    async def load_state(self, state: Mapping[str, Any]) -> None:
        """Replace the thread's history with a saved one."""
        await offload(self._load, state)

    def _save(self) -> dict[str, Any]:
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
            self._thread.replace(decode(loaded.messages))

    def _to_config(self) -> NoReturn:
        raise NotImplementedError(
            "A HaymowContext holds an open thread, which a component config cannot describe. "
            "Build the agent in code, and use save_state() to move its messages."
        )
