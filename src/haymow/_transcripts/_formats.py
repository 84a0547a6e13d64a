"""The formats that a transcript file can be in."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from haymow._conversion import read_each
from haymow.formats import anthropic, hayride, openai_chat, openai_responses
from haymow.messages import Message, compact


class Format(NamedTuple):
    decode: Callable[[Any], list[Message]]
    encode: Callable[[Sequence[Message]], Any]


def _decode_own(items: list[Any]) -> list[Message]:
    return read_each(items, Message.model_validate)


def _encode_own(messages: Sequence[Message]) -> list[Any]:
    return list(map(compact, messages))


FORMATS: dict[str, Format] = {
    "haymow": Format(_decode_own, _encode_own),
    "jsonl": Format(_decode_own, _encode_own),
    "openai_chat": Format(openai_chat.decode, openai_chat.encode),
    "openai_responses": Format(openai_responses.decode, openai_responses.encode),
    "anthropic": Format(anthropic.decode, anthropic.encode),
    "hayride": Format(hayride.decode, hayride.encode),
}
