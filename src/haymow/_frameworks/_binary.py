"""Bytes inside a framework's JSON-like values, where Bedrock's and Google's packages put them."""

import mimetypes
import re
from collections.abc import Mapping, Sequence
from typing import Any, cast

from _haymow_wire.values import MAX_DEPTH, to_base64
from haymow._conversion import UNKNOWN, from_base64, identified
from haymow.messages import Blob

_BINARY = bytes | bytearray | memoryview
_TAG, _HOLE = "$base64", "$blob"
# Python's built-in table is used and not the machine's, so every worker stores the same type.
_TYPES = mimetypes.MimeTypes().types_map[True]


def escape(value: Any) -> Any:
    """Spell bytes as `{"$base64": text}`. A user's object of that shape gets one more `$`."""

    def walk(value: Any, depth: int) -> Any:
        if isinstance(value, _BINARY):
            return {_TAG: to_base64(bytes(value))}
        if depth > MAX_DEPTH:
            return value
        if isinstance(value, Mapping):
            prefix = "$" if _is_tagged(value, _TAG) else ""
            return {prefix + k if prefix else k: walk(v, depth + 1) for k, v in value.items()}
        return [walk(v, depth + 1) for v in value] if isinstance(value, list | tuple) else value

    return walk(value, 0)


def unescape(value: Any) -> Any:
    if isinstance(value, list):
        return [unescape(item) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) == 1 and (data := from_base64(value.get(_TAG))) is not None:
        return data
    is_escaped = _is_tagged(value, f"${_TAG}")
    return {key[1:] if is_escaped else key: unescape(item) for key, item in value.items()}


def extract(block: Any) -> tuple[Any, list[Blob]]:
    """Return a block with `{"$blob": n}` in the place of its bytes, and those as blobs."""
    blobs: list[Blob] = []

    def walk(value: Any, mime_type: str, depth: int) -> Any:
        if isinstance(value, _BINARY):
            blobs.append(cast("Blob", identified(Blob(data=bytes(value), mime_type=mime_type))))
            return {_HOLE: len(blobs) - 1}
        if depth > MAX_DEPTH:
            return value
        if isinstance(value, Mapping):
            mime_type = _stated_type(value) or mime_type
            prefix = "$" if _is_tagged(value, _HOLE) else ""
            items = ((prefix + key if prefix else key, item) for key, item in value.items())
            return {key: walk(item, mime_type, depth + 1) for key, item in items}
        if isinstance(value, list | tuple):
            return [walk(item, mime_type, depth + 1) for item in value]
        return value

    return walk(block, UNKNOWN, 0), blobs


def insert(value: Any, data: Sequence[bytes]) -> Any:
    """Undo `extract`. Raises LookupError if some of the bytes are missing."""
    if isinstance(value, list):
        return [insert(item, data) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) == 1 and isinstance(value.get(_HOLE), int):
        return data[value[_HOLE]]
    is_escaped = _is_tagged(value, f"${_HOLE}")
    return {key[1:] if is_escaped else key: insert(item, data) for key, item in value.items()}


def _is_tagged(value: Mapping[Any, Any], tag: str) -> bool:
    return len(value) == 1 and bool(re.fullmatch(rf"\$*{re.escape(tag)}", str(next(iter(value)))))


def _stated_type(fields: Mapping[Any, Any]) -> str | None:
    stated = (fields.get(key) for key in ("mime_type", "mimeType", "media_type"))
    found = next((value for value in stated if isinstance(value, str)), None)
    return found or _TYPES.get(f".{fields.get('format')}")
