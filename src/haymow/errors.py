"""Every exception that haymow raises on purpose."""

from enum import StrEnum
from typing import Literal

__all__ = [
    "BusyError",
    "ClosedError",
    "ConflictError",
    "ContextError",
    "ErrorCode",
    "HaymowError",
    "LimitError",
    "LoadError",
    "MessageError",
    "MessageNotFoundError",
    "PushError",
    "StoreError",
    "ThreadNotFoundError",
    "TrapError",
    "UnexpectedMessageTypeError",
    "WithheldError",
]

# Pickle rebuilds an exception from its positional arguments, so each class takes only its text
# that way, and gives its other arguments defaults.


class ErrorCode(StrEnum):
    """The interface's `error-code`."""

    UNEXPECTED_MESSAGE_TYPE = "unexpected-message-type"
    PUSH_ERROR = "push-error"
    MESSAGE_NOT_FOUND = "message-not-found"
    UNKNOWN = "unknown"


class HaymowError(Exception):
    """The base of all haymow's errors."""


class LoadError(HaymowError):
    """A component cannot be found, built, or run here."""


class MessageError(HaymowError, ValueError):
    """A message is invalid or too large. The context is untouched."""


class ContextError(HaymowError):
    """The component answered with its own `error` resource.

    `accepted` is how many messages of the batch went in before the one that it refused.
    `component` names the stage of a stack that the error began in.
    """

    code = ErrorCode.UNKNOWN

    def __init__(
        self, message: str, *, data: str = "", accepted: int = 0, component: str = ""
    ) -> None:
        super().__init__(message)
        self.component = component
        self.data = data
        self.accepted = accepted


class UnexpectedMessageTypeError(ContextError):
    """The component does not take this kind of message."""

    code = ErrorCode.UNEXPECTED_MESSAGE_TYPE


class PushError(ContextError):
    """The component refused the message."""

    code = ErrorCode.PUSH_ERROR


class MessageNotFoundError(ContextError):
    """The component could not find a message."""

    code = ErrorCode.MESSAGE_NOT_FOUND


class WithheldError(HaymowError):
    """A reply's call of `tool` holds a placeholder that it may not have, or that is dead."""

    def __init__(self, message: str, *, tool: str = "", kind: str = "") -> None:
        super().__init__(message)
        self.tool = tool
        self.kind = kind


class TrapError(HaymowError):
    """The component crashed, and its context is closed. `stderr` is the end of what it printed."""

    def __init__(self, message: str, *, stderr: str = "") -> None:
        super().__init__(message)
        self.stderr = stderr


class LimitError(TrapError):
    """The component ran out of time or memory, and its context is closed."""

    def __init__(
        self, message: str, *, limit: Literal["timeout", "memory"] = "timeout", stderr: str = ""
    ) -> None:
        super().__init__(message, stderr=stderr)
        self.limit = limit


class ClosedError(HaymowError):
    """The object was closed before this call."""


class StoreError(HaymowError):
    """A store could not be read or written."""


class ThreadNotFoundError(StoreError):
    """No thread has this id in this scope."""


class ConflictError(StoreError):
    """Someone else wrote first. Read again, then retry."""


class BusyError(StoreError):
    """Another run has the thread's lock: it was not free in time, or this holder has lost it."""
