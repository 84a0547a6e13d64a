"""A call's OpenTelemetry span. It has counts, and never content."""

import sys
import time
from collections.abc import Mapping


class CallSpan:
    """It is recorded when the call ends, so that a call which is abandoned leaves none open."""

    def __init__(self) -> None:
        self._began = time.time_ns()
        self._parent = None
        # A program that has not imported OpenTelemetry has nowhere to send a span.
        if "opentelemetry.trace" in sys.modules:
            from opentelemetry import context

            self._parent = context.get_current()

    def end(self, attributes: Mapping[str, str | int | None]) -> None:
        if self._parent is not None:
            from opentelemetry import trace

            known = {name: value for name, value in attributes.items() if value is not None}
            tracer = trace.get_tracer("haymow")
            tracer.start_span(
                "haymow.call", self._parent, attributes=known, start_time=self._began
            ).end()
