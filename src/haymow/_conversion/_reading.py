"""Taking a provider's JSON apart, with errors that say where it is wrong."""

import io
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel

from haymow._conversion._extra import Json
from haymow.errors import MessageError
from haymow.messages import Message

_T = TypeVar("_T")

_KINDS = {
    str: "a string",
    dict: "an object",
    list: "a list",
    bool: "true or false",
    int: "a number",
    float: "a number",
    type(None): "null",
}
# The SDKs' `parse` methods add these to a response. They repeat its text, and no API takes them.
_CLIENT_SIDE = ("parsed", "parsed_arguments", "parsed_output")
_EVENTS = ("response.", "message_start", "message_delta", "message_stop", "content_block_")
# The SDKs do not send a field whose value is of one of these classes.
_NOT_GIVEN = ("NotGiven", "Omit")


class ItemError(MessageError):
    """One item of a list is wrong. The command line turns its index into a line number."""

    def __init__(self, message: str, *, index: int = 0, cause: str = "") -> None:
        super().__init__(message)
        self.index = index
        self.cause = cause


def kind_of(value: object) -> str:
    return _KINDS.get(type(value), f"a value of type {type(value).__name__}")


def plain(value: Any) -> Any:
    """Return a copy that the caller may take apart, with SDK objects as they would be sent."""
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise MessageError("the keys of a JSON object must be strings.")
        return {k: plain(v) for k, v in value.items() if type(v).__name__ not in _NOT_GIVEN}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Message):
        raise MessageError("it is a haymow Message already. Did you mean encode()?")
    if isinstance(value, BaseModel):
        return value.model_dump(
            mode="json",
            by_alias=True,
            exclude_unset=True,
            exclude=_client_side(value),
            warnings=False,  # The SDKs don't validate, so a newer API's values are no fault.
        )
    if isinstance(value, Iterable) and not isinstance(value, bytes | bytearray | Set | io.IOBase):
        return [plain(item) for item in value]  # The SDKs take a generator for any list.
    return value


def _client_side(value: object) -> dict[Any, Any]:
    children: Iterable[tuple[Any, object]] = ()
    own = {}
    if isinstance(value, BaseModel):
        children = value.__dict__.items()
        own = {name: True for name in _CLIENT_SIDE if name in value.__dict__}
    elif isinstance(value, list):
        children = enumerate(value)
    return {key: found for key, child in children if (found := _client_side(child))} | own


def as_list(data: object) -> list[Any]:
    """Return the items as a list. A single message is taken as a list of one."""
    refuse_other_replies(data)
    if isinstance(data, Mapping) and data.keys().isdisjoint({"role", "type"}):
        for key in "messages", "input":
            if key in data:
                raise MessageError(f'Expected a list of messages, not a request. Pass its "{key}".')
    if isinstance(data, Mapping | BaseModel):
        return [data]
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        hint = " Parse JSON text with json.loads() first." if isinstance(data, str | bytes) else ""
        raise MessageError(f"Expected a list of messages, not {kind_of(data)}.{hint}")
    return list(data)


def refuse_other_replies(data: object) -> None:
    """Refuse an API's error, a stream's event or a page of a list, and say which it is."""
    if member(data, "role") is not None:
        return
    kind = member(data, "type")
    if isinstance(kind, str) and kind.startswith(_EVENTS):
        raise MessageError("This is one event of a stream. Decode the finished response.")
    error = data if kind == "error" and not member(data, "error") else member(data, "error")
    if kind in ("error", None) and error:
        said = str(member(error, "message") or error)[:200]
        raise MessageError(f"This is an error from the API, and holds no message: {said!r}")
    if kind is None and isinstance(member(data, "data"), list):
        # Its order depends on how it was asked for, and is often the newest first.
        raise MessageError("This is one page of a list. Pass all the items, the oldest first.")


def member(data: object, name: str) -> Any:
    """Return a field of a response, be it an SDK's object or its JSON, or None."""
    return data.get(name) if isinstance(data, Mapping) else getattr(data, name, None)


def read_each(
    items: Iterable[Any],
    read: Callable[[Json], _T],
    name: str = "messages",
    prepare: Callable[[Any], Any] = lambda item: item,
) -> list[_T]:
    """Read the messages in the list `name`. `prepare` converts an SDK's own kinds of value."""
    results = []
    for index, item in enumerate(items):
        try:
            results.append(read(expect(plain(prepare(item)), dict, "a message")))
        except (MessageError, RecursionError) as error:
            cause = str(error) if isinstance(error, MessageError) else "it is nested too deeply."
            raise ItemError(f"{name}[{index}]: {cause}", index=index, cause=cause) from None
    return results


@contextmanager
def inside(place: str) -> Iterator[None]:
    try:
        yield
    except MessageError as error:
        raise MessageError(f"{place}: {error}") from None


def read_list(values: list[Any], name: str, read: Callable[[Json], _T]) -> list[_T]:
    results = []
    for index, value in enumerate(values):
        with inside(f"{name}[{index}]"):
            results.append(read(expect(value, dict, "it")))
    return results


def expect(value: object, kind: type[_T], what: str) -> _T:
    if not isinstance(value, kind):
        raise MessageError(f"{what} must be {_KINDS[kind]}, not {kind_of(value)}.")
    return value


def need(fields: Json, key: str, kind: type[_T]) -> _T:
    """Return a required field, and leave it in place."""
    if key not in fields:
        raise MessageError(f'"{key}" is missing.')
    return expect(fields[key], kind, f'"{key}"')


def take(fields: Json, key: str, kind: type[_T]) -> _T:
    """Remove and return a required field."""
    value = need(fields, key, kind)
    del fields[key]
    return value


def take_text(fields: Json, key: str) -> str:
    """Remove and return an optional string. A null or empty one stays, to be written back."""
    return "" if fields.get(key) in (None, "") else take(fields, key, str)


def need_role(fields: Json, roles: Collection[str]) -> str:
    role = need(fields, "role", str)
    if role not in roles:
        raise MessageError(f"the role {role[:40]!r} is not one of {', '.join(roles)}.")
    return role


def prune(fields: Json, key: str) -> None:
    """Remove a nested object once everything has been taken out of it."""
    if fields.get(key) == {}:
        del fields[key]
