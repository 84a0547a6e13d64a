"""Makes a failure's example smaller, by replaying its calls with some left out."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from haymow._wasm.wit import Bool, Bytes, Enum, List, Record, String, Type, Variant
from haymow.conformance._contract import (
    BreachError,
    BrokenErrorResourceError,
    CrashError,
    ProfileError,
    RecordedCall,
    UnprovokedError,
)
from haymow.conformance._trial import CheckRun, TrialContext

# The failures that replaying the calls can reproduce. A hang is left out: each try takes a timeout.
_REPLAYABLE = (ProfileError, CrashError, BrokenErrorResourceError)
_LONGEST = 600
# Counted in calls, not seconds, so that a busy machine prints the same example.
_BUDGET, _INSTANCE_COST = 12_000, 15


def reduced(run: CheckRun, breach: BreachError, *, values: bool = False) -> BreachError:
    """Return the same breach in fewer calls if possible, and with `values` in simpler messages."""
    if not (run.wants_example and breach.script and isinstance(breach, _REPLAYABLE)):
        return breach
    script = []
    for call in breach.script:
        script += [RecordedCall(call.context, "push", (raw,)) for raw in call.messages] or [call]
    if len(script) > _LONGEST:
        return breach
    reduction = _Reduction(run, breach)
    with suppress(UnprovokedError):  # Out of time, or of budget.
        if reduction.adopt(script):
            while reduction.drop_calls() | (values and reduction.simplify_messages()):
                pass
    return reduction.breach


def kind_of(breach: BreachError) -> object:
    """Classify a breach, so that shrinking can reject an example that shows a different fault."""
    return type(breach), re.sub(r"[\d,]+|:.*", "", breach.problem)


class _Reduction:
    def __init__(self, run: CheckRun, breach: BreachError) -> None:
        self.breach = breach
        self._run = run
        self._script: list[RecordedCall] = []
        self._budget = _BUDGET

    def adopt(self, script: list[RecordedCall]) -> bool:
        """Replay a script, and keep it as the example if it shows the same fault."""
        self._budget -= len(script) + _INSTANCE_COST
        if self._budget < 0:
            raise UnprovokedError
        try:
            self._replay(script)
        except BreachError as breach:
            if kind_of(breach) == kind_of(self.breach):
                self.breach, self._script = breach, script[: len(breach.script)]
                return True
        return False

    def _replay(self, script: list[RecordedCall]) -> None:
        contexts: dict[str, TrialContext] = {}
        with self._run.trial() as trial:
            read = trial.verify if isinstance(self.breach, ProfileError) else trial.read
            for name, method, messages, _ in script:
                if method == "new":
                    contexts[name] = trial.new()
                elif method == "push":
                    trial.offer(contexts[name], *messages)
                elif method == "messages":
                    read(contexts[name])
                else:
                    trial.drop(contexts[name])

    def drop_calls(self) -> bool:
        before = len(self._script)
        size = max(before // 2, 1)
        while size:
            at = 0
            while at < len(self._script) - 1:  # The last call is the one that fails.
                end = min(at + size, len(self._script) - 1)
                gone = {call.context for call in self._script[at:end] if call.method == "new"}
                rest = self._script[:at] + self._script[end:]
                if self._script[-1].context in gone or not self.adopt(
                    [call for call in rest if call.context not in gone]
                ):
                    at += size
            size //= 2
        return len(self._script) < before

    def simplify_messages(self) -> bool:
        before, index = self._script, 0
        while index < len(self._script):
            head, call, tail = self._script[:index], self._script[index], self._script[index + 1 :]
            options = (o for raw in call.messages for o in _simpler(self._run.samples.type, raw))
            if not any(self.adopt([*head, call._replace(messages=(o,)), *tail]) for o in options):
                index += 1
        return self._script != before


def _simpler(type_: Type, value: Any) -> Iterator[Any]:
    """Yield values that are slightly simpler than this one."""
    match type_:
        case Bool() if value:
            yield False
        case Enum() if value != type_.cases[0]:
            yield type_.cases[0]
        case String() | Bytes() | List():
            yield from [value[:0]] * (len(value) > 1)
            yield from (value[:index] + value[index + 1 :] for index in range(len(value)))
        case Variant():
            yield from [("none", None)] * (value[0] != "none")
            if payload := type_.cases[value[0]]:
                yield from ((value[0], option) for option in _simpler(payload, value[1]))
    if isinstance(type_, List | Record):
        for index, item in enumerate(value):
            member = type_.item if isinstance(type_, List) else type_.members[index]
            for option in _simpler(member, item):
                yield *value[:index], option, *value[index + 1 :]
