"""What a policy subclasses, and how it says no."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextvars import ContextVar
from enum import StrEnum
from functools import cached_property
from typing import ClassVar, NoReturn

from haymow_guest._message import Message


class ErrorCode(StrEnum):
    """The interface's `error-code`."""

    UNEXPECTED_MESSAGE_TYPE = "unexpected-message-type"
    PUSH_ERROR = "push-error"
    MESSAGE_NOT_FOUND = "message-not-found"
    UNKNOWN = "unknown"


class Rejected(Exception):
    """Raised by `reject`, and by a filter's `inner`. The host gets it as a `ContextError`."""

    def __init__(self, reason: str, code: ErrorCode | str = ErrorCode.PUSH_ERROR) -> None:
        super().__init__(reason)
        self.reason = str(reason)
        self.code = ErrorCode(code)


def reject(reason: str, *, code: ErrorCode | str = ErrorCode.PUSH_ERROR) -> NoReturn:
    """End the call with an error. The context lives on, so reject before changing any state."""
    raise Rejected(reason, code)


_OFFERS_CHECKPOINTS = "_haymow_checkpoints"


class Context(ABC):
    """A memory policy. One instance serves one conversation, and `__init__` takes no arguments.

    `class Policy(Context, checkpoints=True)` lets a thread reopen from a pickle of the object. It
    promises that the object holds all the state, and that only `push` changes it. A subclass has
    to make the promise again.

    With `calls=True` it is also pushed the marks of each model call, for a `Budget` to take.
    """

    _haymow_marks: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(
        cls, *, checkpoints: bool = False, calls: bool = False, **options: object
    ) -> None:
        super().__init_subclass__(**options)
        if checkpoints:
            setattr(cls, _OFFERS_CHECKPOINTS, True)
        if calls:
            cls._haymow_marks = tuple(sorted({*cls._haymow_marks, "calls"}))

    @abstractmethod
    def push(self, message: Message) -> None:
        """Take the next message of the conversation, or `reject` it."""

    @abstractmethod
    def messages(self) -> list[Message]:
        """Return what the model should see now."""


def offers_checkpoints(policy: type[Context]) -> bool:
    return _OFFERS_CHECKPOINTS in vars(policy)


def marks_of(policy: type[Context]) -> tuple[str, ...]:
    """The kinds of marks that it exchanges with the host, as its description lists them."""
    return policy._haymow_marks


class _Everything(Context):
    def __init__(self) -> None:
        self._kept: list[Message] = []

    def push(self, message: Message) -> None:
        self._kept.append(message)

    def messages(self) -> list[Message]:
        return list(self._kept)


# Set for a filter that runs in the host's process.
inner_opener: ContextVar[Callable[[], Context]] = ContextVar("inner_opener")


class Filter(Context):
    """A policy that stands in front of another, `inner`. What it does not override passes on."""

    _open_inner: ClassVar[Callable[[], Context]] = _Everything  # replaced in a built component

    @cached_property
    def inner(self) -> Context:
        """The host's choice. With no build it keeps everything, and a test may assign another."""
        return inner_opener.get(Filter._open_inner)()

    def push(self, message: Message) -> None:
        self.inner.push(message)

    def messages(self) -> list[Message]:
        return self.inner.messages()
