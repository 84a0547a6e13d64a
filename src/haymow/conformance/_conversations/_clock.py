"""Moves the time that a component sees, with or without the sandbox."""

import datetime
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Self
from unittest.mock import patch

from haymow.host import MovedClock, Stage, guest_date_ns, guest_monotonic_ns
from haymow_guest import Context


@contextmanager
def moved(stage: Stage, clock: MovedClock) -> Iterator[None]:
    """With no sandbox, Python's own clocks are replaced. Other threads still get the true time."""
    with clock.shown_to_guests(), ExitStack() as stack:
        for name in _modules_with_clocks(stage):
            found = vars(sys.modules[name]) if name in sys.modules else {}
            stand_ins = {
                key: _STAND_INS[id(it)] for key, it in found.items() if id(it) in _STAND_INS
            }
            for key, stand_in in stand_ins.items():
                stack.enter_context(patch.object(sys.modules[name], key, stand_in))
        yield


def _modules_with_clocks(stage: Stage) -> set[str]:
    """A project is imported anew for each instance. A class's modules have their names already."""
    if all(it.is_sandboxed for it in stage.stack):
        return set()
    return {"time", "datetime", *_modules_extending(Context)}


def _modules_extending(base: type[object]) -> Iterator[str]:
    for policy in base.__subclasses__():
        yield policy.__module__
        yield from _modules_extending(policy)


def _by_default_now(convert: Any, seconds: float | None = None) -> Any:
    return convert(guest_date_ns() / 1e9 if seconds is None else seconds)


class _StandsIn(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, cls.__mro__[1])


class _Datetime(datetime.datetime, metaclass=_StandsIn):
    @classmethod
    def now(cls, tz: datetime.tzinfo | None = None) -> Self:
        return cls.fromtimestamp(guest_date_ns() / 1e9, tz)

    @classmethod
    def utcnow(cls) -> Self:
        return cls.now(datetime.UTC).replace(tzinfo=None)


_strftime = time.strftime
# `date.today` needs none: it calls `time.time`.
_STAND_INS: dict[int, object] = {
    id(time.time): lambda: guest_date_ns() / 1e9,
    id(time.time_ns): guest_date_ns,
    id(time.monotonic): lambda: guest_monotonic_ns() / 1e9,
    id(time.monotonic_ns): guest_monotonic_ns,
    id(time.strftime): lambda form, *when: _strftime(
        form, *(when or [_by_default_now(time.localtime)])
    ),
    id(datetime.datetime): _Datetime,
    **{id(it): partial(_by_default_now, it) for it in (time.localtime, time.gmtime, time.ctime)},
}
