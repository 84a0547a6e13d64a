"""What the four APIs' requests and responses have in common."""

import json
import threading
from abc import ABC, abstractmethod
from collections import OrderedDict
from functools import reduce
from itertools import takewhile
from typing import Any, ClassVar, NamedTuple

from pydantic_core import to_json

from _haymow_wire.values import thaw
from haymow._wrap._protocols._breakpoints import (
    Breakpoint,
    may_have_breakpoints,
    take_breakpoints,
    with_breakpoint,
)
from haymow._wrap._protocols._json import Json, dump, object_at, with_value, without
from haymow._wrap._protocols._stream import Stream
from haymow.errors import MessageError
from haymow.host import Call
from haymow.messages import Message, Role, Tool
from haymow.threads import Piece

_MOST_BYTES = 16 << 20
_BYTES_PER_ITEM = 400


class _Item(NamedTuple):
    """One entry of a request's list of messages."""

    pieces: tuple[Piece, ...]
    breakpoints: tuple[Breakpoint, ...]


class _Decoded:
    """Items by their JSON. Nearly all of a request's were in the request before it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._items: OrderedDict[tuple[type, bytes], _Item] = OrderedDict()
        self._bytes = 0
        self.get = self._items.get

    def add(self, key: tuple[type, bytes], item: _Item) -> None:
        with self._lock:
            if self._items.setdefault(key, item) is item:
                self._bytes += len(key[1]) + _BYTES_PER_ITEM
            while self._bytes > _MOST_BYTES:
                self._bytes -= len(self._items.popitem(last=False)[0][1]) + _BYTES_PER_ITEM


_decoded = _Decoded()


class Protocol(ABC):
    """One request in one provider's API. `body` is the client's, and is never changed."""

    format: Any
    messages_key: ClassVar[str] = "messages"
    text_type: ClassVar[str] = "text"
    # The fields that refer to history at the provider.
    remote_fields: ClassVar[tuple[str, ...]] = ()
    # The fields whose text the model reads, and which are neither messages nor tools.
    unfiltered_fields: ClassVar[tuple[str, ...]] = ()
    # Where a structured output's schema may be. The policy gets it as one more tool.
    schema_paths: ClassVar[tuple[tuple[str, ...], ...]] = ()

    def __init__(self, path: str, body: Json) -> None:
        self.path, self.body = path, body
        self.wants_stream = body.get("stream") is True
        self.hides_usage = False
        self._items: list[_Item] = []
        self._schemas = {
            f"haymow_output_{number}": (path, schema)
            for number, path in enumerate(self.schema_paths)
            if (schema := reduce(object_at, path, body))
        }

    def check(self, *, keeps_everything: bool) -> None:
        """Raise `MessageError` if part of the conversation is out of the policy's reach."""
        for field in self.remote_fields:
            if self.body.get(field):
                raise MessageError(
                    f"With {field}, the history is at the provider, where the policy cannot reach "
                    "it. Send the whole conversation with each request."
                )
        for field in () if keeps_everything else self.unfiltered_fields:
            if self.body.get(field):
                raise MessageError(
                    f"The text of {field} would reach the model without passing the policy. Put it "
                    "in a message, or leave it out."
                )

    def read(self) -> tuple[list[Message], list[Piece], list[Tool]]:
        """The instructions, the conversation and the tools."""
        items = self.items()
        if not isinstance(items, list):
            raise MessageError(f'The request\'s "{self.messages_key}" must be a list.')
        self._items = [self._read_item(item, index) for index, item in enumerate(items)]
        pieces = [piece for item in self._items for piece in item.pieces]
        leading = list(takewhile(self.is_instruction, (piece.message for piece in pieces)))
        schemas = (Tool(name=name, input_schema=it) for name, (_, it) in self._schemas.items())
        return [*self.instructions(), *leading], pieces[len(leading) :], [*self.tools(), *schemas]

    def write(self, messages: list[Message], tools: list[Tool]) -> Json:
        """The request with these in place of its own, and the client's cache breakpoints."""
        body = without(self.with_messages(messages), "tools")
        body = self.with_tools(body, [it for it in tools if it.name not in self._schemas])
        for name, (path, _) in self._schemas.items():
            if (tool := next((it for it in tools if it.name == name), None)) is None:
                raise MessageError(f"A filter removed {name}, which holds the output's schema.")
            body = with_value(body, path, thaw(tool.input_schema))
        items = body[self.messages_key]
        for index, item in enumerate(self._items):
            for breakpoint in item.breakpoints:
                if (at := self._place_of(index, items)) >= 0:
                    items[at] = with_breakpoint(items[at], breakpoint, self.text_type)
        return body

    def items(self) -> object:
        return self.body.get(self.messages_key)

    def instructions(self) -> list[Message]:
        """Those that are not among the items."""
        return []

    def is_instruction(self, message: Message) -> bool:
        return message.role is Role.SYSTEM

    def tools(self) -> list[Tool]:
        tools: list[Tool] = self.format.decode_tools(self.body.get("tools"))
        return tools

    def with_tools(self, body: Json, tools: list[Tool]) -> Json:
        return body | {"tools": self.format.encode_tools(tools)} if tools else body

    def with_usage(self, body: Json, is_wanted: bool) -> Json:
        """A request whose response will say what was counted, if that is wanted."""
        return body

    def with_caching(self, body: Json) -> Json:
        """A request that the provider will cache."""
        return body

    @abstractmethod
    def with_messages(self, messages: list[Message]) -> Json:
        """A new body, with a new list of items."""

    @abstractmethod
    def reply_in(self, response: Json) -> list[Message] | None:
        """None if the response has no reply, as when it reports a failure."""

    @abstractmethod
    def reveal(self, response: Json, call: Call) -> bool:
        """Put hidden values back in a response. Return whether it changed."""

    @abstractmethod
    def stream(self, call: Call) -> Stream: ...

    def _read_item(self, value: object, index: int) -> _Item:
        try:
            text = to_json(value)
        except ValueError:  # It has a lone surrogate.
            text = dump(value)
        if known := _decoded.get((type(self), text)):
            return known
        breakpoints: tuple[Breakpoint, ...] = ()
        if isinstance(value, dict) and may_have_breakpoints(text):
            breakpoints = tuple(take_breakpoints(value := json.loads(text)))
        try:
            messages = self.format.decode([value])
        except MessageError as error:
            raise MessageError(str(error).replace("[0]", f"[{index}]", 1)) from None
        item = _Item(tuple(map(Piece.of, messages)), breakpoints)
        _decoded.add((type(self), text), item)
        return item

    def _place_of(self, index: int, items: list[Json]) -> int:
        """Where an item of the request is in the view, which keeps its opening and its end."""
        own = [piece.message for piece in self._items[index].pieces]
        is_leading = all(
            it.pieces[0].message.role is Role.SYSTEM for it in self._items[: index + 1]
        )
        from_end = len(items) - (len(self._items) - index)
        if index < len(items) and (is_leading or self.format.decode([items[index]]) == own):
            return index
        return from_end
