"""WIT values as text, with their field names, in the style of WIT's own value notation.

All of it is ASCII, so that two strings which look alike but differ are printed differently.
"""

from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from os.path import commonprefix
from typing import Any, TypeVar

from _haymow_wire import WitValue
from haymow._wasm.wit import Bool, Bytes, List, Record, String, Type, Variant
from haymow.messages import Message, Part, Reasoning, Text, ToolCall, ToolResult, Tools

_T = TypeVar("_T")
_FIRST_LINES, _LAST_LINES = 6, 10
_LONGEST = 64
_MOST_ITEMS = 6
_ALIGNED = 100  # How many messages a diff aligns, from the first that differs.
_MOST_CHANGES = 4
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def abridged(items: Sequence[_T], line: Callable[[_T], str], noun: str) -> list[str]:
    """A line for each item, without the middle of a long list."""
    if (left_out := len(items) - _FIRST_LINES - _LAST_LINES) <= 1:
        return list(map(line, items))
    first, last = map(line, items[:_FIRST_LINES]), map(line, items[-_LAST_LINES:])
    return [*first, f"... {counted(left_out, noun)}", *last]


def show(type_: Type, value: Any) -> str:
    match type_:
        case Bool():
            return "true" if value else "false"
        case String() | Bytes():
            return _excerpt(value, 0)
        case List():
            items = [show(type_.item, item) for item in value[:_MOST_ITEMS]]
            if len(value) > _MOST_ITEMS:
                items.append(f"... {len(value) - _MOST_ITEMS:,} more")
            return f"[{', '.join(items)}]"
        case Record(name=""):
            return f"({', '.join(map(show, type_.members, value))})"
        case Record():
            fields = zip(type_.fields, map(show, type_.members, value), strict=True)
            return "{" + ", ".join(f"{name}: {text}" for name, text in fields) + "}"
        case Variant():
            payload = type_.cases[value[0]]
            return f"{value[0]}({show(payload, value[1])})" if payload else str(value[0])
    return str(value)


def show_message(message: Message) -> str:
    """Format a message as the host sees it, with its envelope decoded."""
    fields = list(map(_show_part, message.content[:_MOST_ITEMS]))
    fields += ["..."] * (len(message.content) > _MOST_ITEMS)
    if message.labels:
        fields.append(f"labels: [{', '.join(_excerpt(label, 0) for label in message.labels)}]")
    if message.principal is not None:
        fields.append(f"principal: {_excerpt(message.principal, 0)}")
    if message.extra:
        fields.append(f"extra: {_excerpt(str(message.extra), 0)}")
    return f"{message.role}({', '.join(fields)})"


def _show_part(part: Part) -> str:
    match part:
        case Text() if not part.extra:
            return _excerpt(part.text, 0)
        case Reasoning():
            fields = [_excerpt(part.text, 0)]
        case Tools():
            fields = [_excerpt(tool.name, 0) for tool in part.tools[:_MOST_ITEMS]]
        case ToolCall():
            fields = [_excerpt(text, 0) for text in (part.id, part.name, part.arguments)]
        case ToolResult():
            fields = [_excerpt(part.call_id, 0), *map(_show_part, part.content[:_MOST_ITEMS])]
            fields += [f"structured: {_excerpt(str(part.structured), 0)}"] * bool(part.structured)
            fields += ["is_error: true"] * part.is_error
        case _:
            fields = [
                f"{name}: {_excerpt(value if isinstance(value, bytes) else str(value), 0)}"
                for name, value in part
                if value and name != "type"
            ]
    return f"{part.type}({', '.join(fields)})"


def _excerpt(value: str | bytes, start: int) -> str:
    piece = value[start : start + _LONGEST]
    if isinstance(piece, bytes):
        text, unit = f"<{piece[: _LONGEST // 4].hex(' ')}>", "byte"
        is_cut = len(value) > start + _LONGEST // 4
    else:
        text, unit = f'"{"".join(map(_escaped, piece))}"', "character"
        is_cut = len(value) > start + _LONGEST
    if not start and not is_cut:
        return text
    return f"{'...' * bool(start)}{text}{'...' * is_cut} ({counted(len(value), unit)})"


def _escaped(character: str) -> str:
    plain = character if " " <= character <= "~" else f"\\u{{{ord(character):x}}}"
    return _ESCAPES.get(character, plain)


def diff(message: Record, expected: Sequence[WitValue], actual: Sequence[WitValue]) -> list[str]:
    """The first changes between two views: "-" is expected, "+" is actual, and "?" says where."""
    pairs = enumerate(zip(expected, actual, strict=False))
    first = next((i for i, (a, b) in pairs if a != b), min(len(expected), len(actual)))
    ours, theirs = expected[first : first + _ALIGNED], actual[first : first + _ALIGNED]

    def lines(sign: str, view: Sequence[WitValue], start: int, end: int) -> list[str]:
        most = 2 if sign == " " else _MOST_CHANGES
        shown = range(first + start, first + min(end, start + most))
        more = [f"{sign} ..."] if end - start > most else []
        return [f"{sign} [{index}] {show(message, view[index])}" for index in shown] + more

    found = []
    opcodes = SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
    for tag, i, i_end, j, j_end in opcodes[:_MOST_CHANGES]:
        if tag == "equal":
            found += lines(" ", actual, j, j_end)
            continue
        found += lines("-", expected, i, i_end) + lines("+", actual, j, j_end)
        if tag == "replace":
            found.append(f"? {_locate(message, ours[i], theirs[j], f'[{first + j}]')}")
    return found


def _locate(type_: Type, expected: Any, actual: Any, path: str) -> str:
    """Where two unequal values first differ, which their abridged forms may not show."""
    members: Sequence[tuple[str, Type]] = ()
    match type_:
        case String() | Bytes():
            at = len(commonprefix([expected, actual]))  # noqa: RUF071 (they are not paths)
            start = at - 4 if at > _LONGEST // 8 else 0
            ours, theirs = _excerpt(expected, start), _excerpt(actual, start)
            return f"{path}, from offset {at:,}: expected {ours}, got {theirs}"
        case List() if len(expected) != len(actual):
            return f"{path}: expected {counted(len(expected), 'item')}, got {len(actual):,}"
        case List():
            members = [(f"[{index}]", type_.item) for index in range(len(expected))]
        case Record():
            members = [(f".{name}", field) for name, field in type_.fields.items()]
        case Variant() if expected[0] == actual[0] and (payload := type_.cases[actual[0]]):
            return _locate(payload, expected[1], actual[1], f"{path}.{actual[0]}")
    for index, (step, member) in enumerate(members):
        if expected[index] != actual[index]:
            return _locate(member, expected[index], actual[index], path + step)
    return f"{path}: expected {show(type_, expected)}, got {show(type_, actual)}"
