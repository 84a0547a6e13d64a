"""The steps of one turn: which are open, their spans, and what they have measured."""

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
class Step:
    """What is being done. `name` is the agent's, the model's, the tool's, or the one you gave."""

    kind: Literal["turn", "generate", "tool_call", "step"]
    name: str
    call: ToolCall | None = None


@dataclass(slots=True)
class Exchange:
    """What a step is given, and what it gives back."""

    messages: list[Message]
    response: Message | None = None


@dataclass(slots=True)
class Frame:
    step: Step
    exchange: Exchange
    span: Span
    share: dict[str, float] = field(default_factory=dict)


# Not an attribute of `Steps`: steps that run side by side must each find their own.
_open_steps: ContextVar[tuple[tuple["Steps", Frame], ...]] = ContextVar("haymow_steps", default=())


class Steps:
    _root: Frame

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._totals: dict[str, float] = {}
        self._lock = threading.Lock()  # Sync tools measure from threads of their own.

    @property
    def current(self) -> Frame:
        frames = (frame for steps, frame in reversed(_open_steps.get()) if steps is self)
        return next(frames, self._root)

    @property
    def depth(self) -> int:
        return sum(steps is self for steps, _ in _open_steps.get())

    def totals(self) -> dict[str, float]:
        with self._lock:
            return dict(self._totals)

    def add(self, amounts: Mapping[str, float]) -> None:
        """Add to the totals, as the current step's share."""
        share = self.current.share
        with self._lock:
            for key, amount in amounts.items():
                self._totals[key] = self._totals.get(key, 0) + amount
                share[key] = share.get(key, 0) + amount

    @contextmanager
    def enter(self, step: Step, exchange: Exchange, plan: _spans.Plan) -> Iterator[Frame]:
        with _spans.opened(self._tracer, plan) as span:
            frame = Frame(step, exchange, span)
            if step.kind == "turn":
                self._root = frame
            token = _open_steps.set((*_open_steps.get(), (self, frame)))
            try:
                yield frame
            finally:
                _open_steps.reset(token)
                with self._lock:
                    _spans.report_share(span, frame.share, is_model_call=step.kind == "generate")
                    if step.kind == "turn":
                        _spans.report_totals(span, self._totals)
