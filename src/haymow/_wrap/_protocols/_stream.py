"""What the four APIs' streams have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import ClassVar

from haymow._wrap._protocols._json import Json, dump, text_at
from haymow.host import Call, Revealer


@dataclass
class Event:
    """A server-sent event. Whoever changes `data` sets `raw` to None."""

    data: Json
    name: str = ""
    raw: bytes | None = None
    is_done: bool = False
    must_wait: bool = False
    """It is held until the reply is whole, and so are the events after it."""
    may_overtake: bool = False
    """It need not wait behind those that are held."""

    def encode(self) -> bytes:
        if self.raw is not None:
            return self.raw
        name = f"event: {self.name}\n".encode() if self.name else b""
        return b"%sdata: %s\n\n" % (name, dump(self.data))


class Stream(ABC):
    """Reads one stream's events, and puts together the response that they are."""

    takes_comments: ClassVar[bool] = True
    error_name: ClassVar[str] = ""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.has_ended = self.has_calls = False
        self.error: Json | None = None
        # For each text, what holds back the start of a placeholder, and makes an event for it.
        self._texts: dict[Hashable, tuple[Revealer, Callable[[str], Event]]] = {}

    @abstractmethod
    def take(self, event: Event) -> list[Event]:
        """The events to send for this one, with values put back in their text."""

    @abstractmethod
    def response(self) -> Json | None:
        """The response as the model wrote it, or None if the stream broke off."""

    @abstractmethod
    def revealed(self, held: list[Event]) -> list[Event]:
        """The held events, with values put back in their calls. Raises `WithheldError`."""

    def error_event(self, error: Json) -> Event:
        return Event(error, name=self.error_name)

    def pass_text(
        self, event: Event, holder: Json, key: str, id: Hashable, make: Callable[[str], Event]
    ) -> None:
        """Put values back in the next piece of the text `id`. `make` gives an event for more."""
        if not (text := text_at(holder, key)):
            return
        if id not in self._texts:
            self._texts[id] = self.call.revealer(), make
        if (ready := self._texts[id][0].feed(text)) != text:
            holder[key], event.raw = ready, None

    def held_text(self, id: Hashable) -> str:
        """End a text, and return what was held back of it."""
        return self._texts.pop(id)[0].flush() if id in self._texts else ""

    def rest_of_text(self) -> list[Event]:
        """End every text, with an event for what was held back of it."""
        texts, self._texts = self._texts, {}
        return [make(rest) for revealer, make in texts.values() if (rest := revealer.flush())]
