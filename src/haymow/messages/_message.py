"""A message: a role, its parts, and what the host knows about it."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, Self, TypedDict, Unpack

from pydantic import AfterValidator, BeforeValidator, Field

from _haymow_wire.values import EMPTY, is_final_by_default
from haymow.errors import MessageError
from haymow.messages._model import Model, assemble
from haymow.messages._parts import Part, Text, ToolCall, ToolResult, as_parts, join_text
from haymow.messages._values import JsonObject, String


class Role(StrEnum):
    """Who a message is from."""

    USER = "user"
    ASSISTANT = "assistant"
    SYSTEM = "system"
    TOOL = "tool"
    UNKNOWN = "unknown"


class _Options(TypedDict, total=False):
    final: bool
    labels: Iterable[str]
    principal: str | None
    extra: Mapping[str, Any]


def _is_answer(fields: dict[str, Any]) -> bool:
    part_types = [part.type for part in fields.get("content", ())]
    return is_final_by_default(fields.get("role", ""), part_types)


def _as_set(labels: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted(set(labels)))


class Message(Model):
    """One entry of a conversation. It is frozen, and equal by value.

    `final` is true for the assistant's answer, and false for a message on the way to it. `labels`
    is a set, kept sorted. `principal` is who sent it. `extra` is JSON, keyed by the format that it
    came from.
    """

    role: Role
    content: Annotated[
        tuple[Annotated[Part, Field(discriminator="type")], ...], BeforeValidator(as_parts)
    ]
    final: bool = Field(default_factory=_is_answer)
    labels: Annotated[tuple[String, ...], AfterValidator(_as_set)] = ()
    principal: String | None = None
    extra: JsonObject = EMPTY

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            role: Role | str,
            content: str | Part | Iterable[str | Part],
            **options: Unpack[_Options],
        ) -> None: ...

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

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a validated copy with some fields changed.

        If `final` had its default value, it is worked out again from a new `role` or `content`.
        Otherwise it is kept.
        """
        fields = dict(self.__dict__)
        changes = update or {}
        if ("role" in changes or "content" in changes) and self.final == _is_answer(fields):
            del fields["final"]
        return self.model_validate({**fields, **changes})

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


MessageLike = Message | Mapping[str, Any]


def as_message(value: MessageLike) -> Message:
    return value if isinstance(value, Message) else Message.model_validate(value)


def as_messages(values: Iterable[MessageLike]) -> list[Message]:
    """Validate a whole batch before any of it is used."""
    if isinstance(values, Message | Mapping | str | bytes) or not isinstance(values, Iterable):
        raise MessageError(
            f"Expected a list of messages, not {type(values).__name__}. Put it in a list."
        )
    messages = []
    for index, value in enumerate(values):
        try:
            messages.append(as_message(value))
        except MessageError as error:
            raise MessageError(f"messages[{index}]: {error}") from None
    return messages


_ROLES = {role.value: role for role in Role}
_MESSAGE_FIELDS, _TEXT_FIELDS = {"role", "content", "final"}, {"type", "text"}


def text_message(role: str, text: str, final: bool) -> Message:
    """Build a message of one text quickly, from values that are known to be valid."""
    part = assemble(Text, _TEXT_FIELDS, {"type": "text", "text": text, "extra": EMPTY})
    values = {
        "role": _ROLES[role],
        "content": (part,),
        "final": final,
        "labels": (),
        "principal": None,
        "extra": EMPTY,
    }
    return assemble(Message, _MESSAGE_FIELDS, values)
