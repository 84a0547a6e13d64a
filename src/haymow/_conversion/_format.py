"""How a format describes itself to the code that reads and writes transcript files."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from haymow._conversion._extra import Json
from haymow.messages import Message


class Encoder(Protocol):
    def __call__(self, messages: Sequence[Message], *, exact: bool = False) -> Any: ...


@dataclass(frozen=True, kw_only=True)
class Signs:
    """What a format's JSON may have that not every format's may.

    A transcript that shows a sign is in one of the formats that list it.
    """

    roles: Collection[str] = ()
    message_keys: Collection[str] = ()
    message_types: Collection[str] = ()
    block_keys: Collection[str] = ()
    block_types: Collection[str] = ()
    only_keys: Collection[str] = ()
    """Keys that make up a whole block, which has no `type`."""
    content_key: str | None = None
    """The key that a message has in place of `content`."""
    null_content: bool = False
    string_blocks: bool = False
    telling_key: Callable[[Json], str | None] = lambda _body: None
    """Returns a key of a request or a response that only this format would have."""
    is_item: Callable[[Json], bool] = lambda _item: False
    """Whether an object with no role can only be one of this format's items."""
    may_be_item: Callable[[Json], bool] = lambda _item: False
    """Whether an object with no role is accepted, once the format is known."""
    is_likely: Callable[[Json, list[Json]], bool] = lambda _body, _messages: False
    """Decides for this format, given a body and its messages that fit several."""


@dataclass(frozen=True, kw_only=True)
class Format:
    """Each module of `haymow.formats` has one of these, under the name `FORMAT`."""

    title: str
    decode: Callable[[Any], list[Message]]
    encode: Encoder
    signs: Signs = field(default_factory=Signs)
    messages_key: str = "messages"
    """The key of a request that holds its messages."""
    system_key: str | None = None
    """The key of a request that holds its instructions, if they are not among the messages."""
    is_request: bool = False
    """`decode` takes, and `encode` returns, an object with those two keys instead of a list."""
    find_messages: Callable[[Json], list[Any] | None] = lambda _body: None
    """Returns the messages of a body of this format that has some outside `"messages"`."""
    too_long: Collection[str] = ()
    """Patterns for the message or code with which its servers refuse a prompt for its size."""
