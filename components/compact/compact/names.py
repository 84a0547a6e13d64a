"""Finding the ids, paths and names in a text, each with enough around it to say what it is."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from haymow_guest import Link, Message, Opaque, Part, Resource, Text, ToolCall, ToolResult

_WORD = re.compile(r"\w[\w./-]{3,}\w", re.ASCII)
# Half a link or an address is of no use, so a snippet is cut around the whole of one.
_URL = r"https?://[^\s\"'<>`)\]]{1,300}+"
_WHOLE_WORD = re.compile(rf"{_URL}|\w[\w.+-]{{0,63}}+@[\w.-]{{2,80}}\w|{_WORD.pattern}", re.ASCII)
_IS_KEYED_BY = re.compile(r"[\d/.]").search  # an id or a path, where a field's name is usual
_IS_NAME = re.compile(r"[\d_/.]|[a-z][A-Z]|^[A-Z]+$")
_LONGEST_NAME = 160
_CUT_WORD = re.compile(r"^[\w./-]+", re.ASCII)
_LINE_NUMBER = re.compile(r"^[ \t]*+\d++[\t→|]", re.MULTILINE)
_SHORTEST_QUOTE = 24
_AROUND = 20  # characters on each side of a name
_SHORT_VALUE = 60
_MOST_DEPTH = 12


class Fact(NamedTuple):
    """A few words from a text, or a JSON value with its key."""

    key: str
    text: str
    names: frozenset[str]


def names_in(text: str) -> list[str]:
    return list(filter(_is_name, dict.fromkeys(_WORD.findall(text))))


def count_names(text: str) -> dict[str, int]:
    return {word: count for word, count in Counter(_WORD.findall(text)).items() if _is_name(word)}


def _is_name(word: str) -> bool:
    return len(word) <= _LONGEST_NAME and bool(_IS_NAME.search(word))


def lines_in(text: str) -> set[str]:
    """The lines that an edit could quote, without the numbers that a viewer puts before them."""
    lines = map(str.strip, _LINE_NUMBER.sub("", text).splitlines())
    return {line for line in lines if len(line) >= _SHORTEST_QUOTE}


def values_of(call: ToolCall) -> list[tuple[str, str]]:
    try:
        return list(_leaves(call.args))
    except ValueError:
        return [("", call.arguments)]


def text_of(part: Part) -> str:
    """What a model reads of a part."""
    match part:
        case Text():
            return part.text
        case ToolCall():
            return "\n".join([value for _, value in values_of(part)])
        case ToolResult():
            texts = [text_of(inner) for inner in part.content]
            if part.structured and not part.text:
                texts.insert(0, json.dumps(part.structured, ensure_ascii=False))
            return "\n".join(texts)
        case Link() if not part.uri.startswith("data:"):
            return f"{part.name} {part.uri}".strip()
        case Resource():
            return f"{part.uri}\n{part.text or ''}".strip()
        case Opaque():
            return "\n".join(Message.assistant(part).texts())
    return ""


def facts_in(text: str) -> list[Fact]:
    if text.lstrip().startswith(("{", "[")):
        try:
            return facts_among(list(_leaves(json.loads(text))))
        except (ValueError, RecursionError):
            pass
    return _snippets("", text, set())


def facts_among(values: list[tuple[str, str]]) -> list[Fact]:
    facts: dict[Fact, None] = {}
    seen: set[str] = set()
    for key, value in values:
        if len(value) <= _SHORT_VALUE or (len(value) <= _LONGEST_NAME and " " not in value):
            names = frozenset(names_in(f"{key} {value}"))
            facts[Fact(one_line(key), one_line(value), names)] = None
        else:
            facts |= dict.fromkeys(_snippets(one_line(key), value, seen))
    return [fact for fact in facts if fact.text]


def one_line(text: str) -> str:
    """With no line break, a quoted text cannot pass for another line of the note."""
    return " ".join(text.split())


def _leaves(value: Any, key: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    if depth > _MOST_DEPTH:
        return
    if isinstance(value, dict):
        for name, item in value.items():
            if _IS_KEYED_BY(name) and (item is None or isinstance(item, dict | list)):
                yield key, name
            yield from _leaves(item, name[:_LONGEST_NAME], depth + 1)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, key, depth + 1)
    elif value is not None:
        yield key, value if isinstance(value, str) else json.dumps(value)


def _snippets(key: str, text: str, seen: set[str]) -> list[Fact]:
    """Each name where it first appears, which in code is often where it is defined."""
    facts = []
    text = _LINE_NUMBER.sub("", text)
    for found in _WHOLE_WORD.finditer(text):
        name = found[0]
        if name in seen:
            continue
        seen.add(name)
        if _is_name(name) or "://" in name:
            snippet = _around(text, found.start(), found.end())
            names = frozenset(names_in(snippet))
            seen |= names
            facts.append(Fact(key, snippet, names))
    return facts


def _around(text: str, start: int, end: int) -> str:
    before, after = text[max(start - _AROUND, 0) : start], text[end : end + _AROUND]
    if "\n" in before:
        before = before.rpartition("\n")[2]
    elif start > _AROUND:
        before = _CUT_WORD.sub("", before, count=1)
    if "\n" in after:
        after = after.partition("\n")[0]
    elif end + _AROUND < len(text):
        after = _CUT_WORD.sub("", after[::-1], count=1)[::-1]
    return one_line(before + text[start:end] + after)
