"""Making a message, a result or a call fit a number of tokens, and saying that it was done."""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from haymow_guest._files import File
from haymow_guest._message import Message
from haymow_guest._parts import (
    Blob,
    Link,
    Opaque,
    Part,
    Reasoning,
    Resource,
    Text,
    ToolCall,
    ToolResult,
    Tools,
    structured_json,
)
from haymow_guest._providers import compaction, has_fixed_shape, is_protocol, items, kind
from haymow_guest._rewrite import Rewriter
from haymow_guest._tokens import estimate_tokens

_T = TypeVar("_T", str, Message, ToolResult, ToolCall)
_V = TypeVar("_V")

_MOST_CHARACTERS_PER_TOKEN = 16
_LEAST_SHARE = 64  # Texts that would each get fewer tokens are shortened as one.
_EMPTY = estimate_tokens(Message.user())


def shorten(value: _T, max_tokens: int, *, note: str = "[shortened]") -> _T:
    """Return a text, message, result or call within `max_tokens`, or itself if it already is.

    A text keeps its start and its end, with `note` between them. Links and media stay or go whole,
    and arguments stay JSON. Ids, reasoning, tools' definitions and the note are never cut, so a
    very small limit may be missed.
    """
    if max_tokens < 0:
        raise ValueError(f"max_tokens must be at least 0, not {max_tokens}")
    if isinstance(value, str):
        return _cut(value, max_tokens, note)
    if isinstance(value, Message):
        if estimate_tokens(value) <= max_tokens or compaction(value):
            return value
        fixed = estimate_tokens(value.replace(content=()))
        parts = _fit(value.content, max_tokens - fixed, note)
        return value if tuple(parts) == value.content else value.replace(content=parts)
    if _tokens(value) <= max_tokens:
        return value
    if isinstance(value, ToolResult):
        return _result(value, max_tokens, note)
    return _call(value, max_tokens, note)


def _tokens(part: Part) -> int:
    return estimate_tokens(Message.user(part)) - _EMPTY


def _fit(parts: Sequence[Part], room: int, note: str) -> list[Part]:
    """Give each part an equal share, and what the small ones leave to the large."""
    texts = [index for index, part in enumerate(parts) if isinstance(part, Text)]
    if len(texts) > 1 and len(texts) * _LEAST_SHARE > room:
        joined = Text(text="\n".join([part.text for part in parts if isinstance(part, Text)]))
        parts = [*parts[: texts[0]], joined, *(p for p in parts[texts[0] :] if type(p) is not Text)]
    sizes = list(map(_tokens, parts))
    fitted: dict[int, Part] = {}
    order = sorted(range(len(parts)), key=lambda i: (not _is_fixed(parts[i]), sizes[i]))
    for done, index in enumerate(order):
        part, size = parts[index], sizes[index]
        share = max(room, 0) // (len(parts) - done)
        if _is_whole_or_nothing(part):  # It may take up to half, and the last may take all.
            share = max(share, room // 2)
        if size > share and not _is_fixed(part):
            part = _part(part, share, note)
            size = _tokens(part)
        fitted[index] = part
        room -= size
    return _with_one_note([fitted[index] for index in range(len(parts))], note)


def _with_one_note(parts: list[Part], note: str) -> list[Part]:
    """A thousand links that have gone need no thousand notes."""
    bare = Text(text=note)
    first = parts.index(bare) if bare in parts else -1
    return [part for index, part in enumerate(parts) if index == first or part != bare]


def _is_fixed(part: Part) -> bool:
    return isinstance(part, Reasoning | Tools) or is_protocol(part)


def _is_whole_or_nothing(part: Part) -> bool:
    return isinstance(part, Blob | Link) and _text_of(part) is None


def _text_of(part: Part) -> str | None:
    """What a model would read of a file, if it is text."""
    if isinstance(part, Resource) and part.data is None:
        return f"{part.uri}\n{part.text or ''}".strip()
    if isinstance(part, Blob | Resource) and part.data:
        content = File(part.data, part.mime_type).read()
        return content[0] if content else None
    return None


def _part(part: Part, room: int, note: str) -> Part:
    match part:
        case Text():
            text = _cut(part.text, room, note)
            return part if text is part.text else part.replace(text=text)
        case ToolResult():
            return _result(part, room, note)
        case ToolCall():
            return _call(part, room, note)
        case Opaque() if any(
            item.keys() & {"id", "tool_use_id", "call_id", "tool_call_id"} for item in items(part)
        ):
            # A hosted tool's call or result, which something else may be paired with.
            return _largest(lambda n: _clip_item(part, n, note), _tokens, room)
    if content := _text_of(part):
        return Text(text=_cut(content, room, note))
    return Text(text=note)


def _result(result: ToolResult, room: int, note: str) -> ToolResult:
    if has_fixed_shape(result):
        return result
    parts: list[Part] = list(result.content)
    if structured := structured_json(result):
        if any(kind(item) == "shell_call_output" for item in items(result)):
            # The Responses API takes nothing but this structure.
            return _largest(
                lambda n: result.replace(structured=_clip(result.structured, n, note, marks=False)),
                _tokens,
                room,
            )
        if estimate_tokens(result.text) * 2 < room:  # More text than that is its copy, as in MCP.
            parts = [part for part in parts if part != Text(text="")] + [Text(text=structured)]
    fitted = _fit(parts, room, note)
    if structured and not any(isinstance(part, Text) and note in part.text for part in fitted):
        fitted = [*_fit(parts, room - estimate_tokens(note), note), Text(text=note)]
    shortened = result.replace(content=fitted, structured=None)
    return shortened if _tokens(shortened) < _tokens(result) else result


def _call(call: ToolCall, room: int, note: str) -> ToolCall:
    try:
        arguments = call.args
    except ValueError:
        return call.replace(arguments=_cut(call.arguments, room - estimate_tokens(call.name), note))

    def clipped(length: int) -> ToolCall:
        text = json.dumps(_clip(arguments, length, note), ensure_ascii=False, separators=(",", ":"))
        return call.replace(arguments=text)

    shortened = _largest(clipped, _tokens, room)
    return shortened if _tokens(shortened) < _tokens(call) else call


def _largest(make: Callable[[int], _V], tokens: Callable[[Any], int], room: int) -> _V:
    """Try shorter and shorter lengths, in characters, until what is made of one fits."""
    length = max(room, 0) * 4
    while (size := tokens(made := make(length))) > room and length:
        length = min(length * max(room, 0) // size, length * 15 // 16)
    return made


def _clip(value: Any, length: int, note: str, *, marks: bool = True, depth: int = 0) -> Any:
    """JSON of the same shape, with no string, list or object far above `length` characters."""
    if isinstance(value, str):
        # A short value, such as a path, says what the call was about.
        return (
            value if len(value) <= max(length, 2 * len(note), 100) else _ends(value, length, note)
        )
    if not isinstance(value, list | dict):
        return value
    if depth > 16:
        return note
    if isinstance(value, list):
        most = max(length // 16, 1)
        kept = [_clip(it, length, note, marks=marks, depth=depth + 1) for it in value[:most]]
        return [*kept, note] if marks and len(value) > most else kept
    most = max(length // 16, 8)
    members = list(value.items())[:most]
    clipped = {k: _clip(it, length, note, marks=marks, depth=depth + 1) for k, it in members}
    return clipped | {"...": note} if marks and len(value) > most else clipped


def _clip_item(part: Opaque, length: int, note: str) -> Part:
    return Rewriter(lambda text: _clip(text, length, note)).parts([part])[0]


def _cut(text: str, room: int, note: str) -> str:
    if len(text) <= (room + 1) * _MOST_CHARACTERS_PER_TOKEN * 4 and estimate_tokens(text) <= room:
        return text
    length = min(len(text) - 1, max(room, 0) * _MOST_CHARACTERS_PER_TOKEN)
    spare = max(room - estimate_tokens(note), 0)
    while (size := estimate_tokens(cut := _ends(text, length, note))) > room and length:
        length = min(length * spare // max(size - room + spare, 1), length * 49 // 50)
    return cut if len(cut) < len(text) else text


def _ends(text: str, length: int, note: str) -> str:
    """Two thirds from the start, and a third from the end, where errors and totals are."""
    head, tail = text[: length * 2 // 3], text[len(text) - length // 3 :]
    head, tail = _to_boundary(head), _to_boundary(tail[::-1])[::-1]
    return ("\n" if "\n" in text else " ").join(filter(None, (head, note, tail)))


def _to_boundary(text: str) -> str:
    """Drop a last line that is cut off, or else a word: half an id or an address misleads."""
    for marks, reach in (("\n", min(len(text) // 4, 400)), (' \n\t",\uff0c\u3002', 400)):
        at = max(text.rfind(mark, max(len(text) - reach, 0)) for mark in marks)
        if at >= 0:
            return text[:at]
    return text if len(text) > 400 or not text.isascii() else ""
