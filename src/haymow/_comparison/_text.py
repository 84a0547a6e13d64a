"""A message's text, and the names and lines in it that an agent might need again."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from haymow.messages import Message, Part, Reasoning, Resource, Text, ToolResult

_WORD = re.compile(r"\w[\w./-]{4,}\w", re.ASCII)
# What sets an id, a path or an identifier apart from a word that a model could simply know.
_SIGN_OF_A_NAME = re.compile(r"[\d_/.]|[a-z][A-Z]")
# A line number as `cat -n` and Claude Code write it. "12:" is not one, since it may be a time.
_LINE_NUMBER = re.compile(r"\A\s*\d+[\t→]")
_SHORTEST_QUOTE = 30


def text_of(message: Message) -> str:
    """Return the text that a model reads in a message, without any provider's framing."""
    said = "".join(_said(message.content))
    tools = [call.name for call in message.calls]
    return "\n".join([message.role.value, said, *tools, arguments_of(message)])


def arguments_of(message: Message) -> str:
    """The strings in its calls' arguments, unescaped, so that they match where they came from."""
    strings: list[str] = []
    for call in message.calls:
        try:
            strings += list(_strings(json.loads(call.arguments)))
        except (ValueError, RecursionError):
            strings.append(call.arguments)
    return "\n".join(strings)


def names_in(text: str) -> frozenset[str]:
    return frozenset(filter(_SIGN_OF_A_NAME.search, set(_WORD.findall(text))))


def lines_in(text: str) -> frozenset[str]:
    """Return the lines that are long enough to be quotations, without their line numbers."""
    long = (line for line in text.splitlines() if len(line) >= _SHORTEST_QUOTE)
    bare = (_LINE_NUMBER.sub("", line).strip() for line in long)
    return frozenset(line for line in bare if len(line) >= _SHORTEST_QUOTE and " " in line)


def _said(parts: Iterable[Part]) -> Iterator[str]:
    for index, part in enumerate(parts):
        if isinstance(part, Text):
            yield part.text
        elif isinstance(part, Reasoning | Resource) and part.text:
            yield f"{part.text}\n"
        elif isinstance(part, ToolResult):
            yield "\n" * bool(index)
            yield from _said(part.content)
            if part.structured and not part.text:
                yield json.dumps(part.structured, ensure_ascii=False)


def _strings(value: Any) -> Iterator[str]:
    match value:
        case str():
            yield value
        case dict():
            yield from _strings(list(value.values()))
        case list():
            for element in value:
                yield from _strings(element)
