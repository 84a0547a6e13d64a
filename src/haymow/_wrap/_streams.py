"""Passing a stream of server-sent events on, and storing its reply once that is whole."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

from haymow._wrap._exchange import Exchange, Refusal, refusing
from haymow._wrap._protocols import Event

_END_OF_EVENT = re.compile(rb"\r\n\r\n|\n\n|\r\r|\n\r\n")
# While a long tool call is held, a comment this often keeps the client from timing out.
_QUIET_SECONDS = 5.0


class Relay:
    """`feed` it each chunk. Call `finish`, which writes to the store, when due and at the end.

    Text passes at once. From the first tool call on, events are held until the reply is whole, so
    no tool can run before every call has been allowed its values. The last event is held until
    the reply is stored, since a client may stop reading there.
    """

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._stream = exchange.protocol.stream(exchange.call)
        self._buffer = bytearray()
        self._held: list[Event] = []
        self._is_over = self._is_refused = False
        self._last_sent = time.monotonic()

    @property
    def is_due(self) -> bool:
        return self._stream.has_ended and not self._is_over

    def feed(self, chunk: bytes) -> bytes:
        if self._is_over:
            return b"" if self._is_refused else chunk
        searched = max(len(self._buffer) - 3, 0)
        self._buffer += chunk
        ready = []
        while not self.is_due and (end := _END_OF_EVENT.search(self._buffer, searched)):
            raw, searched = bytes(self._buffer[: end.end()]), 0
            del self._buffer[: len(raw)]
            try:
                with _reading_events():
                    ready += self._take(raw)
            except Refusal as refusal:
                return b"".join([*ready, self._refuse(refusal)])
        now = time.monotonic()
        if not ready and self._stream.takes_comments and now - self._last_sent > _QUIET_SECONDS:
            ready = [b":\n\n"]
        if ready:
            self._last_sent = now
        return b"".join(ready)

    def finish(self) -> bytes:
        if self._is_over:
            return b""
        ready = []
        self._is_over = True
        try:
            with refusing(), _reading_events():
                if self._buffer and not self._stream.has_ended:  # It may lack its blank line.
                    ready = self._take(bytes(self._buffer))
                    self._buffer.clear()
                held = self._released()
        except Refusal as refusal:
            return b"".join([*ready, self._refuse(refusal)])
        return b"".join([*ready, *(event.encode() for event in held), self._buffer])

    def _refuse(self, refusal: Refusal) -> bytes:
        self._is_over = self._is_refused = True
        return self._stream.error_event(refusal.error).encode()

    def _take(self, raw: bytes) -> list[bytes]:
        ready = []
        for event in self._stream.take(_parsed(raw)):
            if event.must_wait or (self._held and not event.may_overtake):
                self._held.append(event)
            else:
                ready.append(event.encode())
        return ready

    def _released(self) -> list[Event]:
        stream, held = self._stream, self._held
        if stream.error is not None:
            self._exchange.note_error(stream.error)
        elif (response := stream.response()) is not None:
            self._exchange.finish(response)
            return stream.revealed([*stream.rest_of_text(), *held])
        if not stream.has_calls or self._exchange.keeps_everything:
            return [*stream.rest_of_text(), *held]
        # What there is of the calls may hold placeholders, which no tool is to get.
        if stream.error is None:
            raise Refusal("The provider's stream broke off within a tool call.", 502)
        return [Event(stream.error, name=stream.error_name)]


@contextmanager
def _reading_events() -> Iterator[None]:
    """An event of the wrong shape ends the stream, since it may hold part of a tool call."""
    try:
        yield
    except (AttributeError, TypeError, LookupError) as error:
        raise Refusal("The provider's stream has an event of an unknown shape.", 502) from error


def _parsed(raw: bytes) -> Event:
    name, lines = "", []
    for line in raw.splitlines():
        field, _, value = line.partition(b":")
        if field == b"data":
            lines.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.strip().decode(errors="replace")
    # Gemini reports an error in the middle of a stream as bare JSON.
    text = b"\n".join(lines) if lines else raw
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        data = None
    is_done = text.strip() == b"[DONE]"
    return Event(data if isinstance(data, dict) else {}, name=name, raw=raw, is_done=is_done)
