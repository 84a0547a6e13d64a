"""Counting a message's tokens, by the SDK's estimate or with a real tokenizer."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from haymow._extras import needs_extra
from haymow._metering import estimate
from haymow.messages import Blob, Link, Message, Opaque, Part, ToolResult, Tools

# The tokens that a chat template puts around each message.
_FRAMING = 3


class Tokenizer(NamedTuple):
    name: str
    tokens: Callable[[Message, str], int]
    """Counts a message's tokens, given the message and its text."""


def choose_tokenizer(choice: str | Callable[[str], int] | None) -> Tokenizer:
    """`choice` is tiktoken's name for an encoding or a model, or counts the tokens of a text."""
    if choice is None or choice == "estimate":
        return Tokenizer("estimate", lambda message, _text: estimate(message))
    if isinstance(choice, str):
        name, count_text = _from_tiktoken(choice)
    else:
        name, count_text = getattr(choice, "__name__", type(choice).__name__), choice

    def count(message: Message, text: str) -> int:
        others = list(parts_without_text(message.content))
        estimated = estimate(Message.user(*others)) if others else 0
        return _FRAMING + count_text(text) + estimated

    return Tokenizer(name, count)


def parts_without_text(parts: Iterable[Part]) -> Iterator[Part]:
    """Media, tools' definitions and providers' own items, which no tokenizer can count."""
    for part in parts:
        if isinstance(part, ToolResult):
            yield from parts_without_text(part.content)
        elif isinstance(part, Blob | Link | Opaque | Tools) or getattr(part, "data", None):
            yield part


def _from_tiktoken(name: str) -> tuple[str, Callable[[str], int]]:
    with needs_extra("compare"):
        import tiktoken

    encodings = tiktoken.list_encoding_names()
    name = name.strip().lower()
    try:
        name = name if name in encodings else tiktoken.encoding_name_for_model(name)
        encoding = tiktoken.get_encoding(name)
    except KeyError:
        raise ValueError(
            f"tiktoken has no tokenizer for {name!r}. Name a model of OpenAI's, or one of "
            f"{', '.join(encodings)}."
        ) from None
    except OSError as error:
        raise OSError(
            f"tiktoken could not download the vocabulary of {name} ({type(error).__name__}). "
            "Point TIKTOKEN_CACHE_DIR at a copy, or name no tokenizer to use the estimate"
        ) from error
    return name, lambda text: len(encoding.encode_ordinary(text))
