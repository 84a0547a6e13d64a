"""Serves a filter's import of the context interface from an inner component."""

import struct
from binascii import unhexlify
from functools import cache
from itertools import count
from typing import Any

from _haymow_wire import WitValue
from haymow._wasm.wit import ERROR_CODE, List, message_type
from haymow.errors import ContextError, MessageError, PushError
from haymow.host._bridge import PROXY_BASE
from haymow.host._buffers import MOST_GROWTH, OverBudgetError, Source, footprint, to_wit, writer
from haymow.host._runtime._protocol import Start, start_inner, translate
from haymow.messages import Message

_MOST_ERRORS = 100  # That a filter may hold at once. Each takes the host's memory.


class InnerContexts:
    """All the contexts that one filter constructs. They share an instance, and so its limits."""

    def __init__(self, start: Start, version: str, budget: int, secret: str | None) -> None:
        """`version` is the one that the filter imports, and `budget` what one push may take.

        A push of `secret` asks for a read to be forwarded: see `_haymow_wire.build`.
        """
        self._version = version
        self._message = message_type(version)
        self._budget = budget
        self._instance = start_inner(start, version)
        self._start_forwarding = to_wit(Message.user(secret), version) if secret else None
        self._end_forwarding = to_wit(Message.system(secret), version) if secret else None
        self.forwards_to: int | None = None  # The context whose view the filter passes on.
        self._forwarded: list[WitValue] | None = None
        self._refused_read: ContextError | None = None  # For the filter to pass on.
        self._refusal: ContextError | None = None
        self._numbers = count(1)
        self._has_constructed = False
        self._contexts: dict[int, Any] = {}
        self._errors: dict[int, tuple[str, str]] = {}

    @property
    def closed(self) -> bool:
        return self._instance.closed

    def close(self) -> None:
        self._instance.close()

    def finish(self) -> None:
        """Run the destructors of the contexts that the filter did not drop."""
        for context in list(self._contexts):
            self.drop(context)
        self._instance.finish()

    def new(self) -> int:
        number, self._has_constructed = next(self._numbers), True
        self._contexts[number] = self._instance.new()
        return number

    def push(self, context: int, digits: str) -> int:
        data = unhexlify(digits)
        at = len(data) - self._message.size
        source = Source(data, PROXY_BASE, self._budget)
        raws = source.records(self._message, at, 1)
        is_large = (self._budget - source.budget) * MOST_GROWTH > self._budget
        if is_large and footprint(raws[0]) > self._budget:
            raise OverBudgetError
        try:
            refused, self._refused_read = self._refused_read, None
            if raws[0] == self._start_forwarding:
                if refused:
                    raise refused
                self._forwarded = self._instance.read(self._contexts[context])
                self.forwards_to = context
            elif raws[0] == self._end_forwarding:
                self.forwards_to = None
            else:
                raws = translate(raws, self._version, self._instance.version)
                self._instance.push(self._contexts[context], raws)
        except MessageError as error:
            return self._hold(PushError.code, str(error))
        except ContextError as error:
            self._refusal = error.with_traceback(None)
            return self._hold(error.code, error.data)
        return 0

    def take_refusal(self) -> ContextError | None:
        """The latest error that the filter was given."""
        error, self._refusal = self._refusal, None
        return error

    def take_forwarded(self) -> list[WitValue] | None:
        """The view that the filter has just passed on unread, if it has."""
        view, self._forwarded = self._forwarded, None
        return view

    def forward_again(self) -> list[WitValue] | None:
        """None if the read is refused. The filter must then be asked, to pass the error on."""
        try:
            if self.forwards_to in self._contexts:
                return self._instance.read(self._contexts[self.forwards_to])
        except ContextError as error:
            self._refused_read = error.with_traceback(None)
        return None

    def messages(self, context: int) -> str:
        buffer = bytearray(12)
        try:
            raws = self._instance.read(self._contexts[context])
        except ContextError as error:
            self._refusal = error.with_traceback(None)
            struct.pack_into("<I", buffer, 0, self._hold(error.code, error.data))
        else:
            writer(_list_of(self._version))(buffer, PROXY_BASE, 4, raws)
        return buffer.hex()

    def drop(self, context: int) -> None:
        self._instance.drop(self._contexts.pop(context))

    def save(self, limit: int) -> bytes:
        """Nothing, if the filter has not constructed a context yet."""
        return self._instance.save(limit) if self._has_constructed else b""

    def restore(self, saved: bytes) -> None:
        if saved or self._has_constructed:
            self._instance.restore(saved)

    def _hold(self, code: str, data: str) -> int:
        if len(self._errors) >= _MOST_ERRORS:
            del self._errors[next(iter(self._errors))]
        number = next(self._numbers)
        self._errors[number] = code, data
        return number

    def code(self, error: int) -> int:
        return ERROR_CODE.cases.index(self._errors.get(error, _FORGOTTEN)[0])

    def data(self, error: int) -> str:
        return self._errors.get(error, _FORGOTTEN)[1]

    def drop_error(self, error: int) -> None:
        self._errors.pop(error, None)


_FORGOTTEN = ("unknown", f"the host keeps only a filter's newest {_MOST_ERRORS} errors")


@cache
def _list_of(version: str) -> List:
    return List(message_type(version))
