"""Reading a view: each question in it goes to the model, and the view is read again."""

import inspect
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Hashable
from contextvars import ContextVar
from dataclasses import replace
from typing import Protocol

from _haymow_wire import marks
from haymow._terminal import printable
from haymow.errors import ContextError, MessageError, TrapError
from haymow.host._marks import shown
from haymow.host._questions._question import Question, questions_in
from haymow.host._runtime import Stage
from haymow.messages import Message

_log = logging.getLogger("haymow")

Model = Callable[[list[Message]], str | Message | Awaitable[str | Message]]

QUESTIONS_PER_READ = 16
BYTES_PER_READ = 1 << 20
# How long a question is left alone if its answer could not be kept, or did not end it.
PAUSE_SECONDS = 300.0
_MOST_PAUSED = 4096

# A model that reads the view which it is helping to make must not be asked again for that.
_answering: ContextVar[frozenset[Hashable]] = ContextVar("haymow_answering", default=frozenset())


def check_model(model: object) -> None:
    if model is not None and not callable(model):
        raise TypeError(
            "model must be a function that takes a list of messages and returns a str or a "
            f"Message, not a {type(model).__name__}."
        )


def told_to_ask(stage: Stage) -> Stage:
    """The same stack, with the variable that lets each stage ask."""
    grants = replace(stage.grants, env=stage.grants.env | {marks.VARIABLE: marks.VERSION})
    return replace(stage, grants=grants, inner=stage.inner and told_to_ask(stage.inner))


class Asker(Protocol):
    """A context or a thread, for the length of one read."""

    @property
    def key(self) -> Hashable:
        """Equal for all readers of one conversation."""

    def read(self) -> list[Message]:
        """The view with its marks."""

    def check_writable(self) -> None:
        """Raise if an answer could not be kept, before the model is paid for one."""

    def give(self, question: Question, text: str) -> bool:
        """Push an answer. False if another answer or a rewrite has come since the last `read`."""


class Answerer:
    """The user's model. It is safe to share, and holds no lock while the model runs."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._lock = threading.Lock()
        self._paused: dict[int, float] = {}  # until when, the oldest first

    def view(self, asker: Asker) -> list[Message]:
        view, room = asker.read(), BYTES_PER_READ
        if asker.key in _answering.get():
            return shown(view)
        for count in range(QUESTIONS_PER_READ + 1):
            open_ones = (it for it in questions_in(view) if not self._is_paused(asker, it))
            if (question := next(open_ones, None)) is None:
                break
            room -= min(question.size, marks.MAX_QUESTION_BYTES)
            if count == QUESTIONS_PER_READ or room < 0:
                _log.warning(
                    "%s has more questions than one read answers (%d, or %d bytes). The rest wait "
                    "for the next read.",
                    *(asker, QUESTIONS_PER_READ, BYTES_PER_READ),
                )
                break
            text, is_overtaken = self._answer(asker, question)
            view = asker.read()
            if not is_overtaken and question in questions_in(view):
                self._pause(asker, question)
            if not text:  # A model that has just failed would fail the next question too.
                break
        return shown(view)

    def _answer(self, asker: Asker, question: Question) -> tuple[str, bool]:
        """Returns the text that was given, and whether someone else got there first."""
        try:
            asker.check_writable()
            text = self._ask(asker, question)
            try:
                return text, not asker.give(question, text)
            except (ContextError, MessageError, TrapError) as error:
                if not text:
                    raise
                _warn(asker, question, f"its answer was refused. {error}")
                return "", not asker.give(question, "")
        except Exception as error:  # A store of the user's own can raise anything.
            # If the context is gone for good, the read that follows says so.
            _warn(asker, question, f"no answer can be kept. {type(error).__name__}: {error}")
            return "", False

    def _ask(self, asker: Asker, question: Question) -> str:
        """The model's text, or "" if it failed."""
        from haymow._event_loop import check_cancelled, wait_for  # asyncio is slow to import.

        if (size := question.size) > marks.MAX_QUESTION_BYTES:
            most = marks.MAX_QUESTION_BYTES
            _warn(asker, question, f"it has {size:,} bytes, and the limit is {most:,}.")
            return ""
        check_cancelled()
        token = _answering.set(_answering.get() | {asker.key})
        try:
            reply = self._model(list(question.messages))
            text = _text_of(wait_for(reply) if inspect.isawaitable(reply) else reply)
        except Exception as error:
            _warn(asker, question, f"the model raised {type(error).__name__}: {error}", error)
            return ""
        finally:
            _answering.reset(token)
        if not text:
            _warn(asker, question, "the model answered with no text.")
        elif (size := len(text.encode())) > question.max_bytes:
            most = question.max_bytes
            _warn(asker, question, f"the model answered with {size:,} bytes, and {most:,} fit.")
            return ""
        return text

    def _is_paused(self, asker: Asker, question: Question) -> bool:
        return self._paused.get(hash((asker.key, question)), 0) > time.monotonic()

    def _pause(self, asker: Asker, question: Question) -> None:
        key = hash((asker.key, question))
        with self._lock:
            self._paused.pop(key, None)
            self._paused[key] = time.monotonic() + PAUSE_SECONDS
            if len(self._paused) > _MOST_PAUSED:
                del self._paused[next(iter(self._paused))]


def _text_of(reply: object) -> str:
    if isinstance(reply, str):
        reply = Message.assistant(reply)  # It mends what UTF-8 cannot hold.
    if not isinstance(reply, Message):
        raise TypeError(f"it must return a str or a Message, not {type(reply).__name__}.")
    return reply.text.strip()


def _warn(asker: Asker, question: Question, cause: str, error: Exception | None = None) -> None:
    _log.warning(
        "%s goes on with no answer to its question %s: %s",
        *(asker, question.id, printable(cause)),
        exc_info=error,
    )
