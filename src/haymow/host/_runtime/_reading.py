"""What one read of a context gives: the view, and what a model call needs beside it."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from _haymow_wire import calls
from _haymow_wire.placeholders import Hidden
from haymow.messages import Message


class LastCall(NamedTuple):
    """What a context has been told of calls so far, so that only what is new need be stored."""

    instructions: str | None = None  # A digest, or None before the first call.
    tools: str | None = None
    time: int = 0
    stack: str = ""
    model: str = ""
    estimate: int = 0  # Of the latest request whose tokens the provider reported.
    input_tokens: int = 0

    def after(self, mark: calls.CallMark) -> Self:
        match mark:
            case calls.Instructions(0, digest):
                return self._replace(instructions=digest)
            case calls.Definitions(digest):
                return self._replace(tools=digest)
            case calls.Begin(time):
                return self._replace(time=time)
            case calls.Erased():  # What is stored of them may no longer be what their digests say.
                return self._replace(instructions=None, tools=None)
            case calls.End():
                last = self._replace(time=mark.time)
                if mark.stack:
                    last = last._replace(stack=mark.stack, model=mark.model)
                if mark.input_tokens:
                    last = last._replace(estimate=mark.estimate, input_tokens=mark.input_tokens)
                return last
        return self


class Reading(NamedTuple):
    view: list[Message]  # With its marks.
    last_call: LastCall
    size: calls.Size | None  # None if the policy knows nothing of calls.
    problem: str  # Why the policy can fit no request, if it cannot.
    hidden: tuple[Mapping[str, Hidden], ...]  # For each redactor, outermost first.
