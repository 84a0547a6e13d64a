"""Keeping marked messages and a caller's messages apart, on the way in and on the way out."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter

from _haymow_wire import calls, marks, placeholders
from _haymow_wire.placeholders import Hidden
from haymow.errors import MessageError
from haymow.messages import Message, Role, compact

ERASED = "[erased]"  # What stands for a text that was erased.

_labels_of = attrgetter("labels")
_OURS = "haymow"  # The key of a stored reply's `extra` that has the reply as the model wrote it.


def escaped(messages: list[Message]) -> list[Message]:
    """A caller's messages as a component and a store get them: none of their labels is a mark."""
    if not looks_marked(messages):
        return messages
    return [_relabelled(message, marks.escape) for message in messages]


def shown(messages: list[Message]) -> list[Message]:
    """The reverse of `escaped`, which also leaves out what is no part of the conversation."""
    if not looks_marked(messages):
        return messages
    return [
        unmarked(message) if message.labels else message
        for message in messages
        if not (message.labels and is_hidden(message))
    ]


def is_hidden(message: Message) -> bool:
    """Whether it is for the host or a component alone. A reply is marked, and yet is not."""
    return any(marks.is_mark(it) and not it.startswith(marks.REPLY) for it in message.labels)


def unmarked(message: Message) -> Message:
    """The message as a caller gave it, or was given it."""
    own = [label for label in message.labels if not marks.is_mark(label)]
    if len(own) < len(message.labels):
        extra = {key: value for key, value in message.extra.items() if key != _OURS}
        message = message.model_copy(update={"labels": own, "extra": extra})
    return _relabelled(message, marks.unescape)


def looks_marked(messages: list[Message]) -> bool:
    """Every read pays for this, so each distinct set of labels is looked at once."""
    distinct = set(filter(None, map(_labels_of, messages)))
    return any(marks.escape(label) != label for labels in distinct for label in labels)


def _relabelled(message: Message, change: Callable[[str], str]) -> Message:
    labels = tuple(map(change, message.labels))
    return message if labels == message.labels else message.model_copy(update={"labels": labels})


def bare_mark(label: str) -> Message:
    """A message that is nothing but its mark."""
    return Message(role=Role.UNKNOWN, content=(), labels=[label])


def call_mark(mark: calls.CallMark) -> Message:
    return bare_mark(calls.label_of(mark))


def stored_reply(
    written: Message, revealed: Message, redactors: str, learnt: Sequence[Mapping[str, Hidden]]
) -> Message:
    """A reply as people saw it, which also keeps what the model wrote under these redactors.

    `learnt` has, for each redactor, the values in it that the conversation has in no other message.
    """
    extra = dict(revealed.extra)
    if revealed is not written or any(learnt):
        extra[_OURS] = {"written": compact(written)["content"]}
    if any(learnt):
        extra[_OURS]["values"] = [list(map(list, layer.values())) for layer in learnt]
    labels = [*revealed.labels, f"{marks.REPLY}{marks.VERSION}:{redactors}"]
    return revealed.model_copy(update={"labels": labels, "extra": extra})


def values_learnt(stored: Message) -> list[list[Hidden]]:
    """What `stored_reply` was given as `learnt`, but for any that an erasure has spoilt."""
    with suppress(LookupError, TypeError, ValueError):
        return [
            placeholders.values_in(
                [placeholders.label_of(it for it in layer if ERASED not in it[1])]
            )
            or []
            for layer in stored.extra[_OURS]["values"]
        ]
    return []


def pushed_reply(stored: Message, redactors: str) -> Message:
    """What the model wrote, for the same redactors. Others get an ordinary message to search."""
    is_same = redactors and f"{marks.REPLY}{marks.VERSION}:{redactors}" in stored.labels
    if is_same and _OURS not in stored.extra:
        return stored
    [plain] = escaped([unmarked(stored)])
    match stored.extra.get(_OURS):
        case {"written": content} if is_same:
            with suppress(MessageError):
                return plain.model_copy(update={"content": content, "labels": stored.labels})
    return plain
