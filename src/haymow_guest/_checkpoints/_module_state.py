"""Detects state outside the policy's object, which a checkpoint of that object would lose."""

import _thread
import collections
import functools
import gc
import itertools
import operator
import re
import sys
import types
from collections.abc import Iterable
from typing import Any

from haymow_guest._message import Message
from haymow_guest._parts import PART_TYPES, Tool

_VALUES = (type(None), bool, int, float, complex, str, bytes)
# Instances of these classes never change, or change only in ways that no view depends on.
_CONSTANT_CLASSES = (
    *(Message, Tool, *PART_TYPES.values(), range, types.GenericAlias, types.UnionType),
    *(_thread.LockType, _thread.RLock),
)
_CONSTANT_MODULES = frozenset(
    "__future__ _struct annotationlib datetime decimal fractions ipaddress logging"  # noqa: SIM905
    " operator pathlib re typing uuid".split()
)
# The classes written in C whose whole state is the objects that they refer to.
_TRANSPARENT = {
    *(object, *_VALUES, tuple, list, set, frozenset, dict, slice),
    *(property, staticmethod, classmethod, functools.partial),
    *(collections.deque, collections.defaultdict, collections.OrderedDict),
    *(types.BuiltinFunctionType, types.MethodType, types.CellType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.MethodWrapperType),
    *(types.MemberDescriptorType, types.GetSetDescriptorType),
    *(types.MappingProxyType, types.SimpleNamespace),
    type(re.compile("").match),  # This type is distinct from `BuiltinFunctionType`.
    type(collections.namedtuple("Sample", "field").field),  # type: ignore[attr-defined]
}
_CACHED_FUNCTION = type(functools.cache(len))
_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE


class OutsideStateError(Exception):
    pass


class ModuleState:
    """A snapshot of everything that some modules' variables, classes and closures refer to.

    `objects` lists what was found, apart from plain values such as numbers and strings.
    """

    def __init__(self, modules: Iterable[types.ModuleType]) -> None:
        self._modules = {module.__name__: module for module in modules}
        self._watched: list[tuple[str, object, list[Any]]] = []
        self._unreadable: str | None = None
        self._random: object = None
        found: dict[int, object] = {}
        waiting: collections.deque[tuple[str, object]] = collections.deque(self._modules.items())
        while waiting:
            name, item = waiting.popleft()
            if type(item) in _VALUES or id(item) in found or self._is_foreign(item):
                continue
            found[id(item)] = item
            if _is_constant(item):
                continue
            if isinstance(item, types.ModuleType | type):
                waiting += [(f"{name}.{key}", value) for key, value in _variables(item).items()]
            elif _is_readable(item):
                waiting += [(name, value) for value in _contents(item)]
            else:
                self._unreadable = f"{name} holds a {type(item).__name__}"
                continue
            self._watched.append((name, item, _contents(item)))
        self.objects = list(found.values())
        holders = [holder for _, item, _ in self._watched for holder in _holders(item)]
        # The separators show an item that has moved from the end of one to the start of the next.
        separator = (object(),)
        self._holders = [it for holder in holders for it in (holder, separator)]
        self._dicts = [
            it for holder in holders if isinstance(holder, dict) for it in (holder, separator)
        ]
        self._last_outline = self._outline()

    def _outline(self) -> list[Any]:
        """A list that changes whenever a watched object does, and is quick to make."""
        return [*gc.get_referents(*self._holders), *itertools.chain.from_iterable(self._dicts)]

    def note_random(self) -> None:
        """Record the state of `random`. Each instance seeds it anew, so a build cannot do this."""
        self._random = _random_state()

    def check(self) -> None:
        """Raise `OutsideStateError` if anything has changed, or could have changed unseen."""
        problem = self._unreadable
        if self._random != _random_state():
            problem = "the generator of the random module has been used"
        # Python's own caches change the outline too, so a change is only a reason to look closely.
        if not _are_same(outline := self._outline(), self._last_outline):
            for name, item, before in self._watched:
                if not _are_same(_contents(item), before):
                    problem = f"{name}{_changed_variable(item, before)} has changed"
                    break
            else:
                self._last_outline = outline
        if problem:
            raise OutsideStateError(f"{problem}. Keep all state in the policy's object")

    def _is_foreign(self, item: object) -> bool:
        if isinstance(item, types.ModuleType):
            return item.__name__ not in self._modules
        return isinstance(item, type) and item.__module__ not in self._modules


def _is_constant(item: object) -> bool:
    kind = type(item)
    return issubclass(kind, _CONSTANT_CLASSES) or (
        kind.__module__.partition(".")[0] in _CONSTANT_MODULES
    )


def _is_readable(item: object) -> bool:
    """Return whether a change to the object would show in what it refers to.

    That is not so for one with state in C, such as an iterator, a connection or a `bytearray`.
    """
    return isinstance(item, types.FunctionType | _CACHED_FUNCTION) or not any(
        kind.__flags__ & _IMMUTABLE_TYPE
        or isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)
        for kind in type(item).__mro__
        if kind not in _TRANSPARENT
    )


def _variables(holder: object) -> dict[str, Any]:
    """Return a module's or class's variables, except Python's caches such as `__slotnames__`."""
    return {
        name: value
        for name, value in vars(holder).items()
        # From Python 3.14, the function that makes the annotations refers to those caches.
        if (isinstance(value, types.FunctionType) and not name.startswith("__annotate"))
        or not (name == "_abc_impl" or (name.startswith("_") and name.endswith("_")))
    }


def _contents(item: Any) -> list[Any]:
    if isinstance(item, types.ModuleType | type):
        return [part for pair in _variables(item).items() for part in pair]
    if isinstance(item, types.FunctionType):
        parts = (item.__defaults__, item.__kwdefaults__, item.__closure__)
        return [*parts, *vars(item).values()]
    if isinstance(item, _CACHED_FUNCTION):
        return [item.__wrapped__]
    # Read `__dict__` first: doing so can create it, which changes what `get_referents` returns.
    contents = [getattr(item, "__dict__", None), *gc.get_referents(item)]
    return [*contents, *item] if isinstance(item, dict) else contents


def _holders(item: Any) -> list[object]:
    """The objects whose referents and keys cover the item's `_contents`."""
    if isinstance(item, type):
        return gc.get_referents(vars(item))  # The dict behind the read-only proxy.
    if isinstance(item, types.ModuleType | _CACHED_FUNCTION):
        return [vars(item)]
    return [item, vars(item)] if isinstance(item, types.FunctionType) else [item]


def _are_same(now: list[Any], before: list[Any]) -> bool:
    return len(now) == len(before) and all(map(operator.is_, now, before))


def _changed_variable(holder: object, before: list[Any]) -> str:
    if not isinstance(holder, types.ModuleType | type):
        return ""
    was = dict(zip(before[::2], before[1::2], strict=True))
    changed = (key for key, value in _variables(holder).items() if was.get(key, was) is not value)
    return next((f".{key}" for key in changed), "")


def _random_state() -> object:
    return sys.modules["random"].getstate() if "random" in sys.modules else None
