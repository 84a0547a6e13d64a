"""The guest's message class.

A message is decoded only if a policy looks inside it, and encoded only if the policy made it.
"""

import json
from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Protocol, Self, TypedDict, Unpack

from _haymow_wire import Fields
from _haymow_wire.values import is_final_by_default, to_base64
from haymow_guest._json import read_fields
from haymow_guest._parts import (
    Part,
    ToolCall,
    ToolResult,
    as_parts,
    from_fields,
    join_text,
    to_fields,
    unchecked_text,
)
from haymow_guest._rewrite import Rewriter, without_logprobs
from haymow_guest._values import EMPTY, Json, as_bool, as_object, as_text


class Role(StrEnum):
    """Who a message is from. Each is equal to its string."""

    USER = "user"
    ASSISTANT = "assistant"
    SYSTEM = "system"
    TOOL = "tool"
    UNKNOWN = "unknown"


class Codec(Protocol):
    """Converts to and from the value that crosses the component's boundary."""

    def bare_text(self, value: Any) -> tuple[str, str, bool] | None: ...
    def lift(self, value: Any, *, envelopes: bool = True) -> Fields: ...
    def lower(self, message: Fields) -> Any: ...


class _Options(TypedDict, total=False):
    final: bool | None
    labels: Iterable[str]
    principal: str | None
    extra: Json


_FIELDS = ("role", "content", "final", "labels", "principal", "extra")
_ROLES = {role.value: role for role in Role}
_assign = object.__setattr__


class Message:
    """One entry of a conversation. It is frozen, and equal by value.

    `final` is true for the assistant's answer, and false for a message on the way to it. `labels`
    is a set, kept sorted. `principal` is who sent it. `extra` is JSON, keyed by the format that it
    came from.
    """

    # A message starts with either its fields or `_value`, and `__getattr__` fills in the other.
    __slots__ = (*_FIELDS, "_value")
    _codec: ClassVar[Codec]  # set when a component is built

    role: Role
    content: tuple[Part, ...]
    final: bool
    labels: tuple[str, ...]
    principal: str | None
    extra: Json
    _value: Any

    def __init__(
        self,
        *,
        role: Role | str,
        content: str | Part | Iterable[str | Part],
        final: bool | None = None,
        labels: Iterable[str] = (),
        principal: str | None = None,
        extra: Json = EMPTY,
    ) -> None:
        if role not in _ROLES:
            raise ValueError(f"{role!r} is not a role. Choose from: {', '.join(_ROLES)}.")
        if isinstance(labels, str):
            raise TypeError(f"labels is a collection: write [{labels!r}]")
        parts = as_parts(content)
        if final is None:
            final = is_final_by_default(role, [part.type for part in parts])
        try:
            final = as_bool(final)
        except TypeError as error:
            raise TypeError(f"Message.final: {error}") from None
        _assign(self, "role", _ROLES[role])
        _assign(self, "content", parts)
        _assign(self, "final", final)
        _assign(self, "labels", tuple(sorted(set(map(as_text, labels)))) if labels else ())
        _assign(self, "principal", None if principal is None else as_text(principal))
        _assign(self, "extra", as_object(extra))

    @classmethod
    def system(cls, *content: str | Part, **options: Unpack[_Options]) -> Self:
        return cls(role=Role.SYSTEM, content=content, **options)

    @classmethod
    def user(cls, *content: str | Part, **options: Unpack[_Options]) -> Self:
        return cls(role=Role.USER, content=content, **options)

    @classmethod
    def assistant(cls, *content: str | Part, **options: Unpack[_Options]) -> Self:
        return cls(role=Role.ASSISTANT, content=content, **options)

    @classmethod
    def tool(cls, *content: str | Part, **options: Unpack[_Options]) -> Self:
        return cls(role=Role.TOOL, content=content, **options)

    @property
    def text(self) -> str:
        """The `Text` parts, joined."""
        return join_text(self.content)

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.content if isinstance(part, ToolCall)]

    @property
    def results(self) -> list[ToolResult]:
        return [part for part in self.content if isinstance(part, ToolResult)]

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed.

        If `final` had its default value, it is worked out again from the new role and content.
        """
        fields = self._fields()
        if self.final == is_final_by_default(self.role, [part.type for part in self.content]):
            del fields["final"]
        return type(self)(**fields | changes)

    def texts(self) -> list[str]:
        """Every text that `rewrite` would pass to its function, in order. None is empty."""
        found: list[str] = []

        def note(text: str) -> str:
            found.append(text)
            return text

        self.rewrite(note)
        return found

    def rewrite(self, change: Callable[[str], str]) -> Self:
        """Pass every text in the message through `change`. Returns `self` if none changed.

        That reaches arguments, results, links, resources, text files and `extra`, and every key and
        number of a tool's JSON. A number that changes becomes a string. Ids, names of tools,
        signatures, encrypted content and binary data stay as they are.
        """
        rewriter = Rewriter(change)
        content, extra = rewriter.parts(self.content), rewriter.extra(self.extra)
        if not rewriter.changed:
            return self
        return self.replace(content=content, extra=without_logprobs(extra))

    def to_json(self) -> str:
        """The whole message as JSON text, which the host's `Message` reads too."""
        return json.dumps(
            self._stated_fields(), ensure_ascii=False, separators=(",", ":"), default=to_base64
        )

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Parse the JSON that `to_json` or the host's `Message` writes."""
        return cls(**read_fields(json.loads(text)))

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FIELDS}

    def _stated_fields(self) -> Fields:
        stated = {name: value for name, value in self._fields().items() if value or name == "final"}
        if self.principal == "":
            stated["principal"] = ""
        return stated | {"content": [to_fields(part) for part in self.content]}

    def _decode(self) -> None:
        if bare := self._codec.bare_text(self._value):
            role, text, final = bare
            fields = (_ROLES[role], (unchecked_text(text),), final, (), None, EMPTY)
            for setter, value in zip(_SETTERS, fields, strict=True):
                setter(self, value)
            return
        try:
            self._lift(envelopes=True)
        except (TypeError, ValueError, LookupError, RecursionError):
            self._lift(envelopes=False)  # Another component damaged the envelope.

    def _lift(self, *, envelopes: bool) -> None:
        values = self._codec.lift(self._value, envelopes=envelopes)
        values["content"] = map(from_fields, values["content"])
        Message.__init__(self, **values)

    # This is hidden from type checkers, so that they still report misspelled attributes.
    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name == "_value":
                _assign(self, name, self._codec.lower(self._stated_fields()))
            elif name in _FIELDS:
                self._decode()
            return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a message is frozen: use message.replace({name}=...)")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError("a message is frozen")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Message):
            return NotImplemented
        return self._fields() == other._fields()

    def __hash__(self) -> int:
        return hash(tuple(self._fields().values()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_json, (self.to_json(),)

    def __repr__(self) -> str:
        shown = self._stated_fields() | {"role": self.role.value, "content": self.content}
        return f"Message({', '.join(f'{name}={value!r}' for name, value in shown.items())})"


_SETTERS = [vars(Message)[name].__set__ for name in _FIELDS]
