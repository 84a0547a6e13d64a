"""One task of a workspace."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from haymow.messages import Message
from haymow.threads import AsyncThread, AsyncThreads, Thread
from haymow.workspaces._definition import Definition
from haymow.workspaces._memory import Memory, StoredMemory
from haymow.workspaces._validation import WorkspaceError
from haymow.workspaces._xml import to_xml

Args = TypeVar("Args", bound=BaseModel)


class Instance(Generic[Args, Memory]):
    """A thread and a typed memory. `Workspace.open` makes them.

    It caches nothing and needs no closing, and is safe to share.
    """

    def __init__(
        self,
        definition: Definition,
        args: Args,
        thread: Thread,
        memory: StoredMemory[Memory],
        async_threads: AsyncThreads | None = None,
    ) -> None:
        self._definition = definition
        self._args = args
        self._thread = thread
        self._memory = memory
        self._async_threads = async_threads

    def __repr__(self) -> str:
        scope = f" scope={self._thread.scope!r}" if self._thread.scope else ""
        return f"<Instance {self.id!r}{scope}>"

    @property
    def id(self) -> str:
        """`type:key`, which is also the id of its thread."""
        return self._thread.id

    @property
    def args(self) -> Args:
        """The validated arguments that it was opened with."""
        return self._args.model_copy(deep=True)

    @property
    def thread(self) -> Thread:
        return self._thread

    @property
    def memory(self) -> Memory:
        """A snapshot, fresh from the store. Changing it stores nothing: use `update`."""
        return self._memory.read()

    def update(self, change: Callable[[Memory], object]) -> Memory:
        """Let `change` mutate a copy of the memory, store that atomically, and return it.

        If another writer gets there first, `change` runs again on the newer memory, so it should
        have no other effect. Nothing is stored if it raises or leaves the memory invalid.
        """
        return self._memory.update(change)

    def render(self) -> str:
        """The memory as the model is shown it."""
        workspace = self._definition
        if workspace.render is None:
            return to_xml(workspace.type, self.memory)
        text = workspace.render(self.memory)
        if not isinstance(text, str):
            raise TypeError(
                f"The render function of {workspace.type!r} must return a string, "
                f"not {type(text).__name__}."
            )
        return text

    def send(
        self, input: str | Callable[..., Any], payload: object, *, principal: str | None = None
    ) -> Message:
        """Validate a payload, store the message that the input makes of it, and return that.

        `input` is the function or its name. No model is called: `agent.run(instance)` answers.
        """
        inputs = self._definition.inputs
        for name, found in inputs.items():
            if input in (name, found.handler.function):
                message = found.message(self, payload, principal)
                self._thread.push(message)
                return message
        raise WorkspaceError(
            f"The workspace {self._definition.type!r} has no input "
            f"{getattr(input, '__name__', input)!r}. "
            + (f"Use one of: {', '.join(inputs)}." if inputs else "Declare one with @input.")
        )


def definition_of(instance: Instance[Any, Any]) -> Definition:
    """Return an instance's definition, for `turns`. As a method it would be public API."""
    return instance._definition


async def thread_as_opened(instance: Instance[Any, Any]) -> Thread | AsyncThread:
    """Return the instance's thread, as an `AsyncThread` if it was opened in `AsyncThreads`.

    `turns` needs that kind, because the model that answers the policy's questions may be async.
    """
    threads, thread = instance._async_threads, instance.thread
    return thread if threads is None else await threads.open(thread.id, scope=thread.scope)
