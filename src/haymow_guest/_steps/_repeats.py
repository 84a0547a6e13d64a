"""Instructions that an agent sends again with every turn, the same or with small changes."""

import re
from collections import Counter

from haymow_guest._message import Message
from haymow_guest._parts import Opaque, Text
from haymow_guest._providers import directive_fields

# Two texts are versions of one if they have this share of their words in common. Any number is
# the same word as any other, since dates and times are what usually changes.
_ALIKE = 0.8
_WORD = re.compile(r"[\u2e80-\ud7ff]|[^\W\d\u2e80-\ud7ff]+|\d+")


class Repeats:
    def __init__(self) -> None:
        self._shown_at: dict[object, int] = {}
        self._this_turn: set[object] = set()
        self._last_turn: set[object] = set()  # The instructions of the last turn that had any.
        self.outdated: list[int] = []  # The positions of copies that a later one has replaced.
        self._expiring: list[int] = []  # Reminders that hold until the next request.

    def begin_turn(self) -> None:
        self.outdated += self._expiring
        self._expiring = []
        if self._this_turn:
            self._last_turn, self._this_turn = self._this_turn, set()

    def is_repeat(self, message: Message, position: int) -> bool:
        """One that others took the place of is no repeat: a change of mode and back must show."""
        key, fields = _key(message), directive_fields(message)
        if "clear_at" in fields:
            self._expiring.append(position)
            return False
        # A directive, such as to add a tool or to change the effort, acts where it stands.
        if fields or any(isinstance(part, Opaque) for part in message.content):
            key, is_current = (key, repr(fields)), False
        else:
            is_current = key in self._this_turn or key in self._last_turn
            self._this_turn.add(key)
        if not is_current:
            if key in self._shown_at:
                self.outdated.append(self._shown_at[key])
            self._shown_at[key] = position
        return is_current

    def move(self, old: Message, new: Message, position: int) -> None:
        """Note that `new` is shown at `position`, in the place of `old`."""
        self._shown_at.pop(_key(old), None)
        self._this_turn.discard(_key(old))
        self._last_turn.discard(_key(old))
        self._this_turn.add(_key(new))
        self._shown_at[_key(new)] = position
        self.outdated[:] = [it for it in self.outdated if it != position]


def most_alike(message: Message, others: dict[int, Message]) -> int | None:
    """The position of the message that this one is a new version of, if any."""
    words, best, found = _words(message), _ALIKE, None
    for position, other in others.items() if words else ():
        # The very same text, after another, is a change of mode and back. It shows where it came.
        is_theirs = (other.labels, other.principal) == (message.labels, message.principal)
        if is_theirs and other.text != message.text:
            theirs = _words(other)
            share = 2 * (words & theirs).total() / (words.total() + theirs.total())
            if share >= best:
                best, found = share, position
    return found


def _words(message: Message) -> Counter[str]:
    if not all(isinstance(part, Text) for part in message.content):
        return Counter()
    return Counter(["0" if word.isdigit() else word for word in _WORD.findall(message.text)])


def _key(message: Message) -> object:
    # `extra` is left out, since frameworks stamp each copy with its time there.
    content = tuple(part.text if isinstance(part, Text) else part for part in message.content)
    return message.role, message.labels, message.principal, content
