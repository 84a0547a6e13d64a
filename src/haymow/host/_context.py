"""A component's context, as a Python object."""

import logging
import threading
from collections.abc import Hashable, Iterable
from types import TracebackType
from typing import Self

from haymow.errors import TrapError
from haymow.host._questions import Answerer, Question, answer_message, escaped, shown
from haymow.host._runtime import LiveContext
from haymow.messages import Message, MessageLike, as_message, as_messages

_logger = logging.getLogger("haymow")


class _Answers:
    """How many answers a context has been given, by which racing readers give only one."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.count = 0
        self.lock = threading.RLock()


class _ContextAsker:
    """An `Asker`."""

    def __init__(self, live: LiveContext, answers: _Answers) -> None:
        self._live, self._answers = live, answers
        self._read_at = 0

    def __str__(self) -> str:
        return self._answers.name

    @property
    def key(self) -> Hashable:
        return self._answers

    def read(self) -> list[Message]:
        with self._answers.lock:
            self._read_at = self._answers.count
            return self._live.messages()

    def check_writable(self) -> None:
        pass

    def give(self, question: Question, text: str) -> bool:
        with self._answers.lock:
            if self._answers.count != self._read_at:
                return False
            self._live.extend([answer_message(question.id, text, question.labels)])
            self._answers.count += 1
            return True


class Context:
    """Decides which messages a model sees. Get one from `Component.context()`.

    It is safe to share between threads. If it is collected while open, it is freed without running
    the component's destructor.
    """

    def __init__(self, live: LiveContext, answerer: Answerer | None = None, name: str = "") -> None:
        self._live = live
        self._answerer = answerer
        self._answers = _Answers(name)

    @property
    def closed(self) -> bool:
        """True after `close()`, and after the component has crashed."""
        return self._live.closed

    def push(self, message: MessageLike) -> None:
        """Give the component a message. If it refuses, this raises a `ContextError`."""
        message = as_message(message)
        self._live.extend(escaped([message]) if message.labels else [message])

    def extend(self, messages: Iterable[MessageLike]) -> None:
        """Push in order, up to the first refusal, whose `accepted` says how many went in.

        If any of the messages is invalid, none is pushed.
        """
        self._live.extend(escaped(as_messages(messages)))

    def messages(self) -> list[Message]:
        """The component's view: what the model should see now.

        With a `model`, the component's questions are answered first.
        """
        if self._answerer is None:
            return shown(self._live.messages())
        return self._answerer.view(_ContextAsker(self._live, self._answers))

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
