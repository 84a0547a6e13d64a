"""The state that passes through middleware while an agent answers."""

import inspect
import math
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

from opentelemetry.util.types import AttributeValue

from haymow._offload import offload
from haymow._runs import AnyThread
from haymow.errors import StoreError
from haymow.messages import Message, MessageLike, ToolCall, as_message, as_messages
from haymow.threads import Thread
from haymow.turns import _calling, _spans
from haymow.turns._operations import Operation, Operations
from haymow.turns._provenance import Provenance
from haymow.turns._tools import FunctionTool, Injected
from haymow.workspaces import POSITIONAL

CallNext: TypeAlias = Callable[["Turn"], Awaitable[None]]
Middleware: TypeAlias = Callable[["Turn", CallNext], Awaitable[None]]

_MAX_DEPTH = 32


class Turn(Injected):
    """The state of one turn. `Agent.run` makes it, passes it to middleware, and returns it.

    `step`, `messages` and `response` belong to the current operation, and the rest to the whole
    turn. `private` is a dict for your own use, which is never stored or shown to the model.
    """

    def __init__(
        self,
        thread: AnyThread,
        tools: Mapping[str, FunctionTool],
        middleware: Sequence[Middleware],
        principal: str | None,
        operations: Operations,
        provenance: Provenance,
    ) -> None:
        self.private: dict[Any, Any] = {}
        self._thread = thread
        self._tools = tools
        self._middleware = middleware
        self._principal = principal
        self._operations = operations
        self._provenance = provenance

    def __repr__(self) -> str:
        return f"<Turn on {self._thread.id!r} at {self.step.kind} {self.step.name!r}>"

    @property
    def thread(self) -> Thread | Any:
        """The thread as it was given, which may be an `AsyncThread`."""
        return self._thread

    @property
    def step(self) -> Operation:
        """The operation that is running now."""
        return self._operations.current.operation

    @property
    def messages(self) -> list[Message]:
        """What the model is shown. Changing it never changes the history."""
        return self._operations.current.exchange.messages

    @messages.setter
    def messages(self, messages: Iterable[MessageLike]) -> None:
        self._operations.current.exchange.messages = as_messages(messages)

    @property
    def response(self) -> Message | Any:
        """The operation's answer, which in a tool call is the result. None until there is one."""
        # The return type includes `Any` so that callers of `run` need not check for None.
        return self._operations.current.exchange.response

    @response.setter
    def response(self, response: MessageLike | None) -> None:
        if not (response is None or isinstance(response, Message | Mapping)):
            raise TypeError(
                f"turn.response must be a Message, not {type(response).__name__}. "
                "Use Message.assistant(...), or Message.tool(...) in a tool call."
            )
        self._operations.current.exchange.response = (
            None if response is None else as_message(response)
        )

    @property
    def measurements(self) -> Mapping[str, float]:
        """A snapshot of the turn's totals so far."""
        return self._operations.totals()

    def attribute(self, key: str, value: AttributeValue) -> None:
        """Set an attribute on the current operation's span."""
        self._operations.current.span.set_attribute(key, value)

    def measure(self, key: str, amount: float | Decimal) -> None:
        """Add to one of the turn's totals, as the current operation's share."""
        self.measure_all({key: amount})

    def measure_all(self, amounts: Mapping[str, float | Decimal]) -> None:
        """Add to several totals at once, or to none if an amount is no finite number."""
        self._operations.add({key: _as_number(key, amount) for key, amount in amounts.items()})

    def labels(self) -> list[str]:
        """The sorted labels of all that the thread has held since it was last cleared."""
        return self._provenance.labels()

    def acting_for(self) -> str | None:
        """The principal of the latest message sent to the agent, else its own, else None."""
        sender = self._provenance.sender()
        return self._principal if sender is None else sender

    def tool(self, call: ToolCall | None) -> FunctionTool | None:
        """The tool, action or output that a call names, or None."""
        return None if call is None else self._tools.get(call.name)

    async def run(self, name: str, function: Callable[..., Any]) -> Any:
        """Run a function through the middleware, as an operation, and return its result.

        It may be sync or async, and take the turn or nothing. The operation shares `messages` and
        `response` with the one around it. If middleware answers instead, that is the result.
        """
        if self._operations.depth >= _MAX_DEPTH:
            raise RecursionError(
                f"The operation {name!r} is inside {_MAX_DEPTH} others. Middleware also wraps "
                "those that it starts, so check turn.step.kind before calling turn.run()."
            )
        arguments = [self] if _needs_argument(function) else []
        results = []

        async def work() -> None:
            results.append(await _calling.call(function, *arguments))

        with self._operations.enter(
            Operation("step", name), self._operations.current.exchange, _spans.Plan(name)
        ):
            await through_middleware(self, self._middleware, work)
        await offload(self._provenance.read)
        return results[-1] if results else self.response


async def through_middleware(
    turn: Turn, middleware: Sequence[Middleware], work: Callable[[], Awaitable[None]]
) -> None:
    """Run the current operation's `work` inside the middleware, of which the first is outermost."""
    read_provenance = turn._provenance.read  # noqa: SLF001
    # Any user code may write to the thread. So its labels and sender are read again before each
    # middleware starts, and before `call_next` returns to it.
    await offload(read_provenance)
    if not middleware:
        await work()
        return

    async def call_next(passed: Turn) -> None:
        if passed is not turn:
            raise TypeError("Pass call_next the turn that the middleware was given.")
        try:
            await through_middleware(turn, middleware[1:], work)
        except Exception:
            with suppress(StoreError):  # The original error is the more useful one.
                await offload(read_provenance)
            raise
        await offload(read_provenance)

    pending = middleware[0](turn, call_next)
    if not inspect.isawaitable(pending):
        raise TypeError(f"The middleware {middleware[0]!r} must be an async function.")
    await pending


def _as_number(key: str, amount: object) -> float:
    if not isinstance(key, str) or not isinstance(amount, Real | Decimal):
        raise TypeError(f"A measurement is a name and a number, not {key!r} and {amount!r}.")
    if not math.isfinite(amount):
        # One NaN would make every comparison with a cap false from then on.
        raise ValueError(f"The measurement {key!r} must be finite, not {amount}.")
    return amount if isinstance(amount, int) else float(amount)


def _needs_argument(function: Callable[..., Any]) -> bool:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Some built-ins have no signature.
        return False
    return any(p.kind in POSITIONAL and p.default is p.empty for p in parameters)
