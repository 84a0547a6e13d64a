"""Instructions that an agent sends again with every turn."""

from haymow_guest._message import Message
from haymow_guest._parts import Text


class Repeats:
    def __init__(self) -> None:
        self._shown_at: dict[object, int] = {}
        self._this_turn: set[object] = set()
        self._last_turn: set[object] = set()  # the last that had any
        self.outdated: list[int] = []  # positions of copies that a later one has replaced

    def begin_turn(self) -> None:
        if self._this_turn:
            self._last_turn, self._this_turn = self._this_turn, set()

    def is_repeat(self, message: Message, position: int) -> bool:
        """One that others took the place of is no repeat: a change of mode and back must show."""
        # Frameworks stamp each copy with its time, in `extra`.
        content = tuple(part.text if isinstance(part, Text) else part for part in message.content)
        key = (message.role, message.labels, message.principal, content)
        is_current = key in self._this_turn or key in self._last_turn
        self._this_turn.add(key)
        if not is_current:
            if key in self._shown_at:
                self.outdated.append(self._shown_at[key])
            self._shown_at[key] = position
        return is_current
