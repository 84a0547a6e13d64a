"""Runs a policy in the host's own process, on the same WIT values as a built one gets."""

import contextvars
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol, TypeVar

import _haymow_wire as wire
from _haymow_wire import Fields, WitValue
from haymow_guest._context import Context, inner_opener
from haymow_guest._message import Message
from haymow_guest._runtime import construct, passed_on, push_to, values_of, view_of, wrap
from haymow_guest._settings import environment

_T = TypeVar("_T")


class InnerContext(Protocol):
    """The host's context behind a filter. It refuses by raising `Rejected`."""

    def push(self, raw: WitValue) -> None: ...
    def read(self) -> list[WitValue]: ...


class _Versioned:
    """The `Codec`. Policies of several versions share this process, so a value names its own."""

    def bare_text(self, value: tuple[str, WitValue]) -> tuple[str, str, bool] | None:
        match value[1]:
            case (role, (("text", text),), final):
                return role, text, final
        return None

    def lift(self, value: tuple[str, WitValue], *, envelopes: bool = True) -> Fields:
        return wire.lift(value[1], value[0], envelopes=envelopes)

    def lower(self, message: Fields) -> tuple[str, WitValue]:
        return wire.VERSIONS[-1], wire.lower(message, wire.VERSIONS[-1])


def _raws(messages: list[Message], version: str) -> list[WitValue]:
    return [
        raw if stated == version else wire.lower(message._stated_fields(), version)
        for message, (stated, raw) in zip(messages, values_of(messages), strict=True)
    ]


class _Inner(Context):
    """A filter's `inner`."""

    def __init__(self, open_inner: Callable[[], InnerContext], version: str) -> None:
        self.context, self._version = open_inner(), version

    def push(self, message: Message) -> None:
        self.context.push(*_raws([message], self._version))

    def messages(self) -> list[Message]:
        return [wrap((self._version, raw)) for raw in self.context.read()]


class InProcess:
    """Calls a policy's contexts, with their settings and their way to the context behind them."""

    def __init__(
        self, version: str, env: Mapping[str, str], open_inner: Callable[[], InnerContext] | None
    ) -> None:
        Message._codec = _Versioned()
        self._version = version
        self._variables = contextvars.Context()
        self._variables.run(environment.set, env)
        if open_inner:
            self._variables.run(inner_opener.set, partial(_Inner, open_inner, version))

    def importing(self, run_modules: Callable[[], _T]) -> _T:
        """Run module-level code as a build does: before any setting exists."""
        token = self._variables.run(environment.set, None)
        try:
            return self._variables.run(run_modules)
        finally:
            self._variables.run(environment.reset, token)

    def run(self, work: Callable[..., _T], *arguments: Any) -> _T:
        """Call the SDK with these settings, on behalf of a component in another language."""
        return self._variables.run(work, *arguments)

    def message_of(self, raw: WitValue) -> Message:
        return wrap((self._version, raw))

    def raws_of(self, messages: list[Message]) -> list[WitValue]:
        return _raws(messages, self._version)

    def new(self, policy: type[Context]) -> Context:
        return self._variables.run(construct, policy)

    def push(self, context: Context, raw: WitValue) -> None:
        self._variables.run(push_to, context, wrap((self._version, raw)))

    def read(self, context: Context) -> list[WitValue]:
        return self._variables.run(self._read, context)

    def _read(self, context: Context) -> list[Any]:
        if inner := passed_on(context, _Inner):
            return inner.context.read()
        return _raws(view_of(context), self._version)
