"""Building a fresh instance from a journal, and naming the message that prevents it."""

import copy
from typing import TypeVar

from haymow.errors import ContextError, HaymowError, MessageError, TrapError
from haymow.host import Component, LiveContext, live_context_of
from haymow.messages import Message

E = TypeVar("E", bound=HaymowError)


def reworded(error: E, text: str) -> E:
    """The same kind of error, with the same details, under another text."""
    other = copy.copy(error)
    other.args = (text,)
    return other


def open_with(component: Component, messages: list[Message]) -> LiveContext:
    """A new context that has accepted `messages`."""
    context = live_context_of(component.context())
    _load_history(context, messages)
    return context


def _load_history(context: LiveContext, messages: list[Message]) -> None:
    try:
        context.extend(messages, is_history=True)
    except BaseException:
        context.discard()
        raise


def replay(component: Component, messages: list[Message], thread: object) -> LiveContext:
    """Like `open_with`, but a failure names the stored message of `thread` that caused it."""
    context = live_context_of(component.context())
    try:
        _load_history(context, messages)
        return context
    except ContextError as error:
        raise _blame(error, component, messages, error.accepted, thread) from None
    except (TrapError, MessageError):
        good = context.accepted

    # A batch does not say which message was at fault, so go on from there one at a time. This may
    # even succeed, if it was only the batch as a whole that ran out of time or memory.
    context = open_with(component, messages[:good])
    try:
        for position in range(good, len(messages)):
            try:
                context.extend([messages[position]])
            except (ContextError, TrapError, MessageError) as error:
                raise _blame(error, component, messages, position, thread) from None
    except BaseException:
        context.discard()
        raise
    return context


def _blame(
    error: E, component: Component, messages: list[Message], position: int, thread: object
) -> E:
    blamed = reworded(
        error,
        f"{component.name} cannot take stored message {position} (role {messages[position].role}) "
        f"of {thread}. The journal is untouched: open it with another component, or repair it with "
        f"history(), pop() and replace(). {error}",
    )
    if isinstance(blamed, ContextError):
        blamed.accepted = 0  # It counts the caller's new messages, not stored ones.
    return blamed
