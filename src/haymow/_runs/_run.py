"""One run of an agent on a thread. While it is under way, its writes go through this."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Self

from haymow.errors import ThreadNotFoundError
from haymow.messages import Message
from haymow.threads import Thread, created_at, describe_thread


@dataclass(frozen=True)
class Run:
    """Holds a run to the thread that it began on, and not to a later one under the same id."""

    thread: Thread
    created: str | None

    @classmethod
    def begin(cls, thread: Thread) -> Self:
        return cls(thread, created_at(thread))

    def store(self, messages: Sequence[Message]) -> None:
        self._check()
        if messages:
            self.thread.extend(messages)

    def view(self) -> list[Message]:
        self._check()
        return self.thread.messages()

    def _check(self) -> None:
        if created_at(self.thread) != self.created:
            raise deleted(self.thread.scope, self.thread.id)


def deleted(scope: str, id: str) -> ThreadNotFoundError:
    return ThreadNotFoundError(
        f"The {describe_thread(scope, id)} was deleted during this run, so nothing more was "
        "stored. Start a new run."
    )


# A set for each call, emptied as it ends: a task that a tool started may outlive the tool.
_callers: ContextVar[tuple[set[Hashable], ...]] = ContextVar("haymow_callers", default=())


@contextmanager
def calling_out(thread: Hashable) -> Iterator[None]:
    """Wrap a run's call of a tool, so that an agent which the tool runs is known as a sub-agent."""
    call = {thread}
    token = _callers.set((*_callers.get(), call))
    try:
        yield
    finally:
        call.clear()
        _callers.reset(token)


def is_called_from(thread: Hashable) -> bool:
    return any(thread in call for call in _callers.get())
