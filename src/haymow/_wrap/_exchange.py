"""One request and its response, through the policy. Nothing here touches the network."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from haymow._wrap._protocols import Json, dump
from haymow._wrap._routes import Route
from haymow._wrap._spelling import as_client_spells
from haymow.errors import (
    ClosedError,
    ContextError,
    HaymowError,
    MessageError,
    StoreError,
    WithheldError,
)
from haymow.formats import is_too_long
from haymow.host import Call
from haymow.threads import Finder, ThreadRequest, without_erased

_log = logging.getLogger("haymow.wrap")

_TOO_LONG_STATUSES = (400, 413, 422, 500)


class Refusal(Exception):
    """An error of haymow's own, in a shape that all three providers' SDKs show."""

    def __init__(self, message: str, status: int = 400, code: str = "haymow_refused") -> None:
        super().__init__(message)
        self.status = status
        kind = "invalid_request_error" if status < 500 else "api_error"
        error = {"type": kind, "code": code, "message": f"haymow: {message}"}
        self.error: Json = {"type": "error", "error": error}
        self.body = dump(self.error)
        self.headers = {
            "content-type": "application/json",
            "content-length": str(len(self.body)),
            "x-should-retry": "true" if status in (502, 503, 504) else "false",
        }


@contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except (StoreError, ClosedError) as error:
        # The text names the store, which is the operator's business and not a caller's.
        _log.error("A request was not sent. %s", error)
        message = f"The request was not sent, because of a {type(error).__name__}. See the log."
        raise Refusal(message, 503, "haymow_unavailable") from error
    except WithheldError as error:
        raise Refusal(str(error), code="haymow_withheld") from error
    except HaymowError as error:
        raise Refusal(str(error)) from error
    except RecursionError as error:
        raise Refusal("The request's JSON is nested too deeply.") from error


class Exchange:
    """Send `outgoing`, and give the response to `receive`, or its stream to a `Relay`."""

    def __init__(self, route: Route, content: bytes, finder: Finder) -> None:
        self.protocol = protocol = route.protocol
        self._content, self.keeps_everything = content, finder.keeps_everything
        self._request: ThreadRequest | None = None
        self._may_ask_for_usage = True
        protocol.check(keeps_everything=finder.keeps_everything)
        instructions, self._pieces, tools = protocol.read()
        if not route.only_counts:
            self._request = ThreadRequest(finder, self._pieces, instructions, tools)
            self.outgoing = self._write(self._request)
            return
        pieces = without_erased(finder, self._pieces)
        if pieces is self._pieces and finder.keeps_everything:
            self.outgoing = content
        else:
            with finder.component.context() as context:
                context.extend(piece.message for piece in pieces)
                call = context.call(instructions=instructions, tools=tools)
                self.outgoing = dump(protocol.write(call.messages, call.tools))

    @property
    def call(self) -> Call:
        assert self._request
        return self._request.call

    @property
    def thread_id(self) -> str | None:
        return self._request.thread.id if self._request else None

    def is_stream(self, status: int, headers: Mapping[str, str]) -> bool:
        kind = headers.get("content-type", "")
        is_events = "event-stream" in kind or (self.protocol.wants_stream and "json" not in kind)
        return self._request is not None and 200 <= status < 300 and is_events

    def receive(self, status: int, content: bytes) -> bytes | None:
        """Return the body for the client, or None if the new `outgoing` is to be sent instead."""
        if self._request is None:
            return content
        with refusing():
            if not 200 <= status < 300:
                return None if self._has_next_try(self._request, status, content) else content
            try:
                response = json.loads(content)
            except ValueError:
                return content
            if not isinstance(response, dict):
                return content
            self.finish(response)
            return dump(response) if self.protocol.reveal(response, self.call) else content

    def finish(self, response: Json) -> None:
        """Store the reply. Raises `WithheldError`."""
        assert self._request
        try:
            if (reply := self.protocol.reply_in(response)) is not None:
                self._request.finish(reply, self.protocol.format.usage(response))
        except WithheldError:
            raise
        except HaymowError as error:
            # The reply is paid for, and the client's next request brings it to the store anyway.
            _log.warning("A reply was passed on, and not stored. %s", error)

    def note_error(self, error: object) -> None:
        """A stream has begun, so it is not sent again. The client's next try is the smaller one."""
        if self._request and is_too_long(error):
            with suppress(HaymowError):
                self._request.too_long()

    def _has_next_try(self, request: ThreadRequest, status: int, content: bytes) -> bool:
        if self.protocol.hides_usage and status in (400, 422) and b"stream_options" in content:
            self._may_ask_for_usage = False
        elif status in _TOO_LONG_STATUSES and (status == 413 or is_too_long(content)):
            try:
                request.too_long()
            except (ContextError, MessageError):
                return False  # The client knows the provider's own error, and may act on it.
        else:
            return False
        self.outgoing = self._write(request)
        return True

    def _write(self, request: ThreadRequest) -> bytes:
        protocol, call = self.protocol, request.call
        body = protocol.body
        if not self.keeps_everything or request.is_erased:
            view = as_client_spells(call.messages, self._pieces, request.is_left_out)
            body = protocol.write(view, call.tools)
        body = protocol.with_usage(body, call.tokens is not None and self._may_ask_for_usage)
        if request.is_continued:
            body = protocol.with_caching(body)
        return self._content if body is protocol.body else dump(body)
