"""The operations of one turn: which are open, their spans, and what they have measured."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal

from opentelemetry.trace import Span, Tracer

from haymow.messages import Message, ToolCall
from haymow.turns import _spans


@dataclass(frozen=True, slots=True)
class Operation:
    """What middleware wraps: the turn, a model call, a tool call or a `Turn.run`.

    `name` is the agent's, the model's, the tool's, or the one given to `Turn.run`.
    """

    kind: Literal["turn", "generate", "tool_call", "step"]
    name: str
    call: ToolCall | None = None


@dataclass(slots=True)
class Exchange:
    """What an operation is given, and what it gives back."""

    messages: list[Message]
    response: Message | None = None


@dataclass(slots=True)
class Frame:
    operation: Operation
    exchange: Exchange
    span: Span
    share: dict[str, float] = field(default_factory=dict)


# This is a context variable so that concurrent operations each see their own current frame.
_open_operations: ContextVar[tuple[tuple["Operations", Frame], ...]] = ContextVar(
    "haymow_operations", default=()
)


class Operations:
    _root: Frame

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._totals: dict[str, float] = {}
        self._lock = threading.Lock()  # Sync tools call `measure` from other threads.

    @property
    def current(self) -> Frame:
        frames = (
            frame for operations, frame in reversed(_open_operations.get()) if operations is self
        )
        return next(frames, self._root)

    @property
    def depth(self) -> int:
        return sum(operations is self for operations, _ in _open_operations.get())

    def totals(self) -> dict[str, float]:
        with self._lock:
            return dict(self._totals)

    def add(self, amounts: Mapping[str, float]) -> None:
        """Add to the totals, as the current operation's share."""
        share = self.current.share
        with self._lock:
            for key, amount in amounts.items():
                self._totals[key] = self._totals.get(key, 0) + amount
                share[key] = share.get(key, 0) + amount

    @contextmanager
    def enter(self, operation: Operation, exchange: Exchange, plan: _spans.Plan) -> Iterator[Frame]:
        with _spans.opened(self._tracer, plan) as span:
            frame = Frame(operation, exchange, span)
            if operation.kind == "turn":
                self._root = frame
            token = _open_operations.set((*_open_operations.get(), (self, frame)))
            try:
                yield frame
            finally:
                _open_operations.reset(token)
                with self._lock:
                    _spans.report_share(
                        span, frame.share, is_model_call=operation.kind == "generate"
                    )
                    if operation.kind == "turn":
                        _spans.report_totals(span, self._totals)
