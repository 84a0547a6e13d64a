"""A component's context, as a Python object."""

import logging
from collections.abc import Iterable
from types import TracebackType
from typing import Self

from haymow.errors import TrapError
from haymow.host._runtime import LiveContext
from haymow.messages import Message, MessageLike, as_message, as_messages

_logger = logging.getLogger("haymow")


class Context:
    """Decides which messages a model sees. Get one from `Component.context()`.

    It is safe to share between threads. If it is collected while open, it is freed without running
    the component's destructor.
    """

    def __init__(self, live: LiveContext) -> None:
        self._live = live

    @property
    def closed(self) -> bool:
        """True after `close()`, and after the component has crashed."""
        return self._live.closed

    def push(self, message: MessageLike) -> None:
        """Give the component a message. If it refuses, this raises a `ContextError`."""
        self._live.extend([as_message(message)])

    def extend(self, messages: Iterable[MessageLike]) -> None:
        """Push in order, up to the first refusal, whose `accepted` says how many went in.

        If any of the messages is invalid, none is pushed.
        """
        self._live.extend(as_messages(messages))

    def messages(self) -> list[Message]:
        """The component's view: what the model should see now."""
        return self._live.messages()

    def close(self) -> None:
        """Run the component's destructor, and free the context even if that raises `TrapError`."""
        self._live.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            self.close()
        except TrapError as trap:
            if error is None:
                raise
            _logger.warning("%s", trap)  # It must not hide the error that is on its way.


def live_context_of(context: Context) -> LiveContext:
    """For haymow's own packages. It is a function so that it stays out of the public API."""
    return context._live
