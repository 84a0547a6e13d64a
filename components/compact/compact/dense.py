"""Writing a tool's JSON in fewer tokens, with all of its data still there."""

import json
import re
from collections.abc import Iterator
from typing import Any

from compact.exchanges import arguments_of, file_in
from haymow_guest import Text, ToolCall, ToolResult

COLUMNS, ROWS, SHARED, OTHERS = "columns", "rows", "in_every_row", "..."
SHORTEST, LONGEST = 400, 1 << 20  # In characters. A longer text would take seconds.
LEAST_ROWS = 3
MOST_COLUMNS = 32  # In a longer row, a model may lose count of which value is which.
# A tool that gets one thing may get a file, so only those that return records are reformatted.
_RECORDS = {"list", "search", "query", "find", "lookup", "select", "sql", "details", "info"}
_RECORDS |= {"children", "create", "update", "patch"}
_FILE_TOOLS = {"read", "file", "files", "view", "edit", "editor", "cat", "recall"}
_SHELLS = {"bash", "shell", "exec", "command", "terminal", "python"}
_ENVELOPES = ("result", "results", "data", "output", "response")
_words_in = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])").findall


def densely(result: ToolResult, call: ToolCall) -> ToolResult:
    """An edit must quote a file as it is, so a result that could be a file is left alone."""
    words, arguments = {word.lower() for word in _words_in(call.name)}, arguments_of(call)
    if words & (_FILE_TOOLS | _SHELLS) or arguments.keys() & {
        "command",
        "cmd",
        "code",
        "url",
        "uri",
    }:
        return result
    if file_in(arguments):
        return result
    parts = []
    for part in result.content:
        if isinstance(part, Text):
            text = mcp_text(part.text)
            text = _rewritten(text) if words & _RECORDS else text
            parts.append(part if text is part.text else part.replace(text=text))
        else:
            parts.append(part)
    return result if tuple(parts) == result.content else result.replace(content=parts)


def mcp_text(text: str) -> str:
    """The text that a server returned, if a client sent MCP's whole block or result as JSON."""
    if len(text) > LONGEST or not text.startswith("{") or '"text"' not in text:
        return text
    try:
        value = _parsed(text)
    except (ValueError, RecursionError):
        return text
    match _stated(value):
        case {"content": [dict(block)], **others} if not others:
            value = block
    match _stated(value):
        case {"type": "text", "text": str(inner), **others} if inner and not others:
            return mcp_text(inner) if inner.encode(errors="ignore").decode() == inner else text
    return text


def _stated(value: dict[str, Any]) -> dict[str, Any]:
    """Without the optional fields of MCP that say nothing."""
    optional = ("annotations", "meta", "_meta", "structuredContent", "isError")
    return {key: it for key, it in value.items() if it or key not in optional}


def records_in(table: dict[str, Any]) -> list[dict[str, Any]] | None:
    """The objects that a table was made from, or None if this is no table."""
    columns, rows, shared = table.get(COLUMNS), table.get(ROWS), table.get(SHARED, {})
    if not (isinstance(columns, list) and isinstance(rows, list) and isinstance(shared, dict)):
        return None
    lists = (row for row in rows if isinstance(row, list))
    return [_nested(dict(zip(map(str, columns), row, strict=False)) | shared) for row in lists]


def _nested(fields: dict[str, Any]) -> dict[str, Any]:
    if isinstance(fields.get(OTHERS), dict):
        fields |= fields.pop(OTHERS)
    record: dict[str, Any] = {}
    for path, value in fields.items():
        *parents, key = path.split(".")
        holder: Any = record
        for parent in parents:
            holder = holder.setdefault(parent, {}) if isinstance(holder, dict) else {}
        if isinstance(holder, dict):
            holder[key] = value
    return record


def _rewritten(text: str) -> str:
    if not SHORTEST <= len(text) <= LONGEST or text.lstrip()[:1] not in '{["':
        return text
    try:
        dense = _written(_folded(_unwrapped(_parsed(text))))
        return dense if len(dense.encode()) < len(text.encode()) * 0.97 else text
    except (ValueError, RecursionError):
        return text


def _unwrapped(value: Any) -> Any:
    """Parse a string that is the whole result. Any other string may be a file's text."""
    if isinstance(value, dict) and len(value) == 1 and next(iter(value)) in _ENVELOPES:
        return {key: _unwrapped(item) for key, item in value.items()}
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            return _unwrapped(_parsed(value))
        except ValueError:
            pass
    return value


def _folded(value: Any) -> Any:
    """An object that names a file may hold its content too, so it keeps its shape."""
    if isinstance(value, dict) and not file_in(value):
        return {key: _folded(item) for key, item in value.items()}
    if isinstance(value, list):
        return _as_table(list(map(_folded, value)))
    return value


def _as_table(items: list[Any]) -> Any:
    """What all objects have is a column, or is given once. A row ends with any other fields."""
    if len(items) < LEAST_ROWS or not all(map(_has_plain_keys, items)):
        return items
    records = [it if file_in(it) else dict(_flattened(it, "")) for it in items]
    common = [key for key in records[0] if all(key in it for it in records)]
    # Values are compared as they are written, since Python takes 1, 1.0 and true to be equal.
    shared = {key: records[0][key] for key in common if len({repr(it[key]) for it in records}) == 1}
    columns = [key for key in common if key not in shared]
    if not common or len(columns) > MOST_COLUMNS:
        return items
    rows = [[it[key] for key in columns] for it in records]
    if any(len(it) > len(common) for it in records):
        columns, taken = [*columns, OTHERS], set(common)
        for row, it in zip(rows, records, strict=True):
            row.append({key: value for key, value in it.items() if key not in taken})
    return ({SHARED: shared} if shared else {}) | {COLUMNS: columns, ROWS: rows}


def _flattened(record: dict[str, Any], path: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if value and _has_plain_keys(value) and ROWS not in value and not file_in(value):
            yield from _flattened(value, f"{path}{key}.")
        else:
            yield path + key, value


def _has_plain_keys(value: Any) -> bool:
    """A key with a dot in it would read as a path."""
    return isinstance(value, dict) and all(key and "." not in key for key in value)


def _exact_float(text: str) -> float:
    if repr(number := float(text)) != text:
        raise ValueError("The number would be written another way.")
    return number


def _exact_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("A repeated key would be lost.")
    return members


def _parsed(text: str) -> Any:
    # A decoder that the module kept would count as hidden state, and rule out checkpoints.
    return json.loads(text, parse_float=_exact_float, object_pairs_hook=_exact_object)


_written = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
