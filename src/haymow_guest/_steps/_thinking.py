"""Dropping the thinking that a filter has made invalid, by changing the view in front of it."""

from _haymow_wire import marks
from haymow_guest._message import Message
from haymow_guest._providers import has_thinking, without_thinking


class BoundThinking:
    """Claude's thinking is bound to the view that it was made from.

    Only `push` changes this, so a replay drops the same thinking, whenever the view was read.
    """

    def __init__(self) -> None:
        self._seen: list[Message] = []  # The filter's view when the latest thinking was made.
        self._stale: set[str] = set()

    def take(self, view: list[Message]) -> None:
        """Note the view from which new thinking has just been made."""
        self._stale = self._stale_in(view)
        self._seen = [it for it in view if not any(map(_is_question, it.labels))]

    def valid(self, view: list[Message]) -> list[Message]:
        if not (stale := self._stale_in(view)):
            return view
        shown = []
        for message in view:
            if not has_thinking(message) or _key(message) not in stale:
                shown.append(message)
            elif (rest := without_thinking(message)).content:
                shown.append(rest)
        return shown

    def _stale_in(self, view: list[Message]) -> set[str]:
        pairs = enumerate(zip(self._seen, view, strict=False))
        changed = next((index for index, (then, now) in pairs if then != now), len(view))
        stale = {_key(it) for it in view[changed:] if has_thinking(it)}
        if self._stale:
            stale |= self._stale & {_key(it) for it in view[:changed] if has_thinking(it)}
        return stale


def _is_question(label: str) -> bool:
    return label.startswith(marks.QUESTION)


def _key(message: Message) -> str:
    """Its thinking and signatures, which stay the same whatever a filter does to the rest."""
    rest = without_thinking(message).content
    return repr([message.extra, *(part for part in message.content if part not in rest)])
