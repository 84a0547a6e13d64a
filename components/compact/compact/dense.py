"""Writing a tool's JSON in fewer tokens, with every key and value still there."""

import json
import re
from typing import Any

from compact.exchanges import arguments_of, file_in
from haymow_guest import Text, ToolCall, ToolResult

COLUMNS, ROWS, SHARED = "columns", "rows", "in_every_row"
SHORTEST, LONGEST = 400, 1 << 20  # In characters. A longer text would take seconds.
LEAST_ROWS = 3
# A tool that gets one thing may get a file, so only those that return records are reformatted.
_QUERIES = ("list", "search", "query", "find", "lookup", "select", "sql", "details", "info")
_FILE_TOOLS = ("read", "file", "files", "view", "edit", "editor", "cat", "recall")
_SHELLS = ("bash", "shell", "exec", "execute", "command", "terminal", "python", "run")
_ENVELOPES = ("result", "results", "data", "output", "response")
_words_in = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])").findall


def may_reformat(call: ToolCall) -> bool:
    """An edit must quote a file as it is, so a result that could be a file is left alone."""
    words = {word.lower() for word in _words_in(call.name)}
    if words.isdisjoint(_QUERIES) or words.intersection(_FILE_TOOLS + _SHELLS):
        return False
    arguments = arguments_of(call)
    return not file_in(arguments) and arguments.keys().isdisjoint(
        ("command", "cmd", "code", "url", "uri")
    )


def densely(result: ToolResult) -> ToolResult:
    parts = [_rewritten(it) if isinstance(it, Text) else it for it in result.content]
    return result if tuple(parts) == result.content else result.replace(content=parts)


def records_in(table: dict[str, Any]) -> list[dict[str, Any]] | None:
    """The objects that a table was made from, or None if this is no table."""
    columns, rows, shared = table.get(COLUMNS), table.get(ROWS), table.get(SHARED, {})
    if not (isinstance(columns, list) and isinstance(rows, list) and isinstance(shared, dict)):
        return None
    lists = (row for row in rows if isinstance(row, list))
    return [dict(zip(map(str, columns), row, strict=False)) | shared for row in lists]


def _rewritten(part: Text) -> Text:
    if not SHORTEST <= len(part.text) <= LONGEST or part.text.lstrip()[:1] not in '{["':
        return part
    try:
        text = _written(_folded(_unwrapped(_parsed(part.text))))
        is_shorter = len(text.encode()) < len(part.text.encode()) * 0.97
    except (ValueError, RecursionError):
        return part
    return part.replace(text=text) if is_shorter else part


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
    if len(items) < LEAST_ROWS or not all(
        isinstance(it, dict) and it.keys() == items[0].keys() for it in items
    ):
        return items
    # Values are compared as they are written, since Python takes 1, 1.0 and true to be equal.
    shared = {
        key: value
        for key, value in items[0].items()
        if all(it[key] == value and repr(it[key]) == repr(value) for it in items)
    }
    columns = [key for key in items[0] if key not in shared]
    rows = [[it[key] for key in columns] for it in items]
    return ({SHARED: shared} if shared else {}) | {COLUMNS: columns, ROWS: rows}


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
