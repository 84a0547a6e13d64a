"""Plays a script of the interface's calls, and makes one that fails smaller."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from haymow._wasm.wit import Bool, Bytes, Enum, List, Record, String, Type, Variant
from haymow.conformance._contract import (
    BreachError,
    BrokenErrorResourceError,
    CrashError,
    RecordedCall,
    UnprovokedError,
    ViewError,
)
from haymow.conformance._search import Search
from haymow.conformance._trial import CheckRun, TrialContext

# The failures that replaying the calls can reproduce. A hang is left out: each try takes a timeout.
_REPLAYABLE = (ViewError, CrashError, BrokenErrorResourceError)
_LONGEST = 600


def play(run: CheckRun, script: Sequence[RecordedCall], *, verifies: bool = True) -> int:
    """Return how many messages were accepted. A call on a context that is not alive is skipped."""
    living: dict[str, TrialContext] = {}
    accepted = 0
    with run.trial() as trial:
        for name, method, messages, _ in script:
            if method == "new":
                living[name] = trial.new()
            elif name not in living:
                continue
            elif method == "push":
                accepted += sum([not trial.offer(living[name], raw) for raw in messages])
            elif method == "messages":
                (trial.verify if verifies else trial.read)(living[name])
            else:
                trial.drop(living.pop(name))
    return accepted


def reduced(run: CheckRun, breach: BreachError, *, values: bool = False) -> BreachError:
    """Return the same breach in fewer calls if possible, and with `values` in simpler messages."""
    script = [single for call in breach.script for single in call.singly()]
    if not (run.wants_example and 0 < len(script) <= _LONGEST and isinstance(breach, _REPLAYABLE)):
        return breach
    replay = partial(play, run, verifies=isinstance(breach, ViewError))
    search = Search(script, breach, replay, lambda _: 1)
    with suppress(UnprovokedError):
        if search.adopt(script):
            while search.drop([[it] for it in search.items]) or (values and _simplify(run, search)):
                pass
    search.breach.script = ()  # It is as small as it will get.
    return search.breach


def _simplify(run: CheckRun, search: Search[RecordedCall]) -> bool:
    before, index = search.items, 0
    while index < len(before):
        head, call, tail = search.items[:index], search.items[index], search.items[index + 1 :]
        options = (it for raw in call.messages for it in _simpler(run.samples.type, raw))
        if not any(search.adopt([*head, call._replace(messages=(it,)), *tail]) for it in options):
            index += 1
    return search.items != before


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
