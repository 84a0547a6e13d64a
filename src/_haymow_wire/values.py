"""The rules for what a message may hold. The host's model and the SDK's both follow these."""

import base64
import json
import math
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Any, NoReturn

# This depth is well within the limits of pydantic's JSON parser and of Python's stack.
MAX_DEPTH = 100
# Python refuses to print or parse an integer of more than 4,300 digits.
MAX_INT_BITS = 14_000

_TOO_DEEP = f"JSON is nested more than {MAX_DEPTH} levels deep"


def _refuse(*_args: object, **_kwargs: object) -> NoReturn:
    raise TypeError("a message is frozen: change a copy.deepcopy() of this, and make a new message")


class FrozenDict(dict[str, Any]):
    """A read-only dict. It equals a plain one, `json` accepts it, and its copies are plain."""

    __slots__ = ()
    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: object, handler: Any) -> Any:
        return handler(dict)  # This lets pydantic put one in a JSON Schema as a default.

    def __copy__(self) -> dict[str, Any]:
        return dict(self)

    def __deepcopy__(self, _memo: object) -> Any:
        return thaw(self)


class FrozenList(list[Any]):
    """A read-only list. It equals a plain one, `json` accepts it, and its copies are plain."""

    __slots__ = ()
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenList, (list(self),)

    def __copy__(self) -> list[Any]:
        return list(self)

    def __deepcopy__(self, _memo: object) -> Any:
        return thaw(self)


EMPTY = FrozenDict()


class UnparsedObject(Mapping[str, Any]):
    """A large JSON object, which is parsed only if someone looks inside."""

    @abstractmethod
    def parse(self) -> FrozenDict: ...

    @abstractmethod
    def text(self) -> str:
        """Return the object as compact JSON, without parsing it."""

    @cached_property
    def parsed(self) -> FrozenDict:
        return self.parse()

    def __getitem__(self, key: str) -> Any:
        return self.parsed[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.parsed)

    def __len__(self) -> int:
        return len(self.parsed)


def clean_text(value: Any) -> Any:
    """Replace each lone surrogate, which UTF-8 cannot hold, with U+FFFD."""
    if isinstance(value, str) and not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            return value.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return value


def freeze(value: Any, depth: int = 0) -> Any:
    """Return a read-only copy of a JSON value, or raise ValueError if it is none."""
    kind = type(value)
    if kind is dict or kind is FrozenDict:
        return _freeze_object(value, depth)
    if isinstance(value, str):
        return clean_text(str.__str__(value))
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        if value.bit_length() > MAX_INT_BITS:
            raise ValueError("an integer is too long for JSON")
        return int(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError(f"{value} is not a JSON number")
        return float(value)
    if isinstance(value, (list, tuple)):
        if depth >= MAX_DEPTH:
            raise ValueError(_TOO_DEEP)
        return FrozenList([freeze(item, depth + 1) for item in value])
    if isinstance(value, Mapping):
        return _freeze_object(value, depth)
    raise ValueError(f"a value of type {type(value).__name__} is not JSON")


def _freeze_object(value: Mapping[Any, Any], depth: int) -> FrozenDict:
    """Freeze a mapping. Common keys and values are checked inline, since calls double the time."""
    if depth >= MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    frozen = {}
    for key, item in value.items():
        if type(key) is not str or not key.isascii():
            if not isinstance(key, str):
                raise ValueError("the keys of a JSON object must be strings")
            key = freeze(key)
        kind = type(item)
        is_plain = item.isascii() if kind is str else kind is int and item.bit_length() < 64
        frozen[key] = item if is_plain else freeze(item, depth + 1)
    return FrozenDict(frozen)


def freeze_parsed(value: Any, depth: int) -> Any:
    """Freeze a value that `json` has just parsed. To save a copy, this modifies the value."""
    kind = type(value)
    if kind is not dict and kind is not list:
        return freeze(value)
    if depth >= MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    for key, item in value.items() if kind is dict else enumerate(value):
        inner = type(item)
        if inner is dict or inner is list:
            value[key] = freeze_parsed(item, depth + 1)
        elif inner is float or (inner is int and item.bit_length() > MAX_INT_BITS):
            freeze(item)
    return FrozenDict(value) if kind is dict else FrozenList(value)


def thaw(value: Any) -> Any:
    """Return a JSON value as plain dicts and lists that the caller may change."""
    if isinstance(value, dict):
        return {key: thaw(item) for key, item in value.items()}
    if isinstance(value, list):
        return [thaw(item) for item in value]
    return value


def json_object(value: Any) -> FrozenDict:
    if type(value) is FrozenDict:
        return value
    if isinstance(value, UnparsedObject):
        return value.parsed
    if not isinstance(value, Mapping):
        raise ValueError(f"expected a JSON object, not {type(value).__name__}")
    frozen: FrozenDict = freeze(value)
    return frozen


def argument_text(arguments: Mapping[str, Any]) -> str:
    """Return the JSON text for a call's arguments that were given as a mapping."""
    return json.dumps(freeze(arguments), ensure_ascii=False, separators=(",", ":"))


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode("ascii")


def binary(value: Any) -> bytes:
    """Return bytes, given either bytes or the base64 text that stands for them in JSON."""
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if not isinstance(value, str):
        raise ValueError(f"expected bytes or base64 text, not {type(value).__name__}")
    try:
        return base64.b64decode(value, validate=True)
    except ValueError:
        raise ValueError("expected bytes, and this text is not base64") from None


# The spellings that pydantic takes for a bool.
_BOOLS: dict[object, bool] = {
    **dict.fromkeys((1, "1", "on", "t", "true", "y", "yes"), True),
    **dict.fromkeys((0, "0", "off", "f", "false", "n", "no"), False),
}


def boolean(value: Any) -> bool:
    """Parse a bool, 0 or 1, or a word such as "false". Raise ValueError for anything else."""
    key = value.lower() if isinstance(value, str) else value
    if not isinstance(key, str | int | float) or key not in _BOOLS:
        raise ValueError(f"expected true or false, not {value!r:.40}")
    return _BOOLS[key]


def is_final_by_default(role: str, part_types: Collection[str]) -> bool:
    """Return whether a message is an answer: the assistant's, with text and no tool call."""
    return role == "assistant" and "text" in part_types and "tool_call" not in part_types
