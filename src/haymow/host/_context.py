"""A component's context, as a Python object."""

import logging
import threading
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from types import TracebackType
from typing import Self

from _haymow_wire import calls
from haymow.errors import TrapError
from haymow.host._marks import call_mark, escaped, shown
from haymow.host._model_calls import (
    Call,
    CallRecord,
    Instructions,
    Request,
    RevealRules,
    begin_call,
    read_for,
    record_of,
)
from haymow.host._questions import Answerer, Question, answer_message
from haymow.host._runtime import LiveContext, Reading, Stage, new_secret
from haymow.messages import Message, MessageLike, Tool, as_message, as_messages

_logger = logging.getLogger("haymow")


@dataclass(eq=False)
class _Shared:
    """What all users of one context share. `lock` guards the rest."""

    live: LiveContext
    secret: str
    answerer: Answerer | None
    lock: threading.RLock = field(default_factory=threading.RLock)
    answers: int = 0  # By this count, racing readers give only one answer.
    accepted: int = 0
    keys: set[str] = field(default_factory=set)
    records: list[CallRecord] = field(default_factory=list)
    last_end: calls.End = field(default_factory=calls.End)

    def write(self, messages: list[Message], key: str | None, *after: Message) -> None:
        """Push the conversation's messages and then marks, unless `key` has been used."""
        if key is not None:
            check_key(key)
        with self.lock:
            if key in self.keys:
                return
            try:
                self.live.extend([*messages, *after] if after else messages)
            finally:
                self.accepted += min(self.live.accepted, len(messages))
            if key is not None and messages:
                self.keys.add(key)


def check_key(key: object) -> None:
    if not isinstance(key, str) or not key:
        raise ValueError(f"key must be a string that is not empty, not {key!r}.")


class _Asker:
    """An `Asker`, for one read."""

    def __init__(self, shared: _Shared, name: str, request: Request | None) -> None:
        self._shared, self._name, self._request = shared, name, request

    def __str__(self) -> str:
        return self._name

    @property
    def key(self) -> Hashable:
        return self._shared

    def read(self) -> list[Message]:
        shared = self._shared
        with shared.lock:
            self._answers, self.accepted = shared.answers, shared.accepted
            self.reading = read_for(self._request, shared.live.read, shared.live.extend)
        return self.reading.view

    def check_writable(self) -> None:
        pass

    def give(self, question: Question, text: str) -> bool:
        with self._shared.lock:
            if self._shared.answers != self._answers:
                return False
            self._shared.live.extend([answer_message(question.id, text, question.labels)])
            self._shared.answers += 1
            return True


class _Conversation:
    """A `Conversation`."""

    def __init__(self, shared: _Shared, stage: Stage, rules: RevealRules) -> None:
        self._shared, self.stage, self.rules = shared, stage, rules
        self.id: str | None = None
        self._at = 0

    def secret(self) -> str:
        return self._shared.secret

    def read(self, request: Request | None) -> Reading:
        asker = _Asker(self._shared, self.stage.stack[-1].name, request)
        if self._shared.answerer:
            self._shared.answerer.view(asker)
        else:
            asker.read()
        self._at = asker.accepted
        return asker.reading

    def is_lost(self, stand_in: str) -> bool:
        return False

    def refuse(self, mark: calls.Refused) -> None:
        self._shared.write([], None, call_mark(mark))

    def finish(self, replies: list[Message], end: calls.End) -> None:
        shared = self._shared
        with shared.lock:
            shared.write(replies, None, call_mark(end))
            shared.records.append(record_of(end, shared.last_end, self._at))
            shared.last_end = end


class Context:
    """Decides which messages a model sees. Get one from `Component.context()`.

    It is safe to share between threads. If it is collected while open, it is freed without running
    the component's destructor.
    """

    def __init__(
        self,
        stage: Stage,
        answerer: Answerer | None,
        rules: RevealRules,
        clock: Callable[[], float] | None = None,
    ) -> None:
        """A `clock` is for replaying a recording, whose placeholders must not vary by run."""
        secret = "replay" if clock else new_secret()
        self._clock = clock
        self._live = stage.open(secret)
        self._shared = _Shared(self._live, secret, answerer)
        self._stage, self._rules = stage, rules

    @property
    def closed(self) -> bool:
        """True after `close()`, and after the component has crashed."""
        return self._live.closed

    def push(self, message: MessageLike, *, key: str | None = None) -> None:
        """Give the component a message. If it refuses, this raises a `ContextError`."""
        message = as_message(message)
        self._shared.write(escaped([message]) if message.labels else [message], key)

    def extend(self, messages: Iterable[MessageLike], *, key: str | None = None) -> None:
        """Push in order, up to the first refusal, whose `accepted` says how many went in.

        If any of the messages is invalid, none is pushed. Nor is any if `key` has been used.
        """
        self._shared.write(escaped(as_messages(messages)), key)

    def messages(self) -> list[Message]:
        """The component's view: what the model should see now.

        With a `model`, the component's questions are answered first.
        """
        if self._shared.answerer is None:
            return shown(self._live.messages())
        return self._shared.answerer.view(_Asker(self._shared, self._stage.stack[-1].name, None))

    def call(
        self,
        *,
        instructions: Instructions = None,
        tools: Iterable[Tool] = (),
        messages: Iterable[MessageLike] | None = None,
    ) -> Call:
        """Begin a call of a model, as `Thread.call` does."""
        conversation = _Conversation(self._shared, self._stage, self._rules)
        return begin_call(conversation, Request(instructions, tools, self._clock), messages)

    def calls(self) -> list[CallRecord]:
        """The calls that were finished, oldest first."""
        return list(self._shared.records)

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
