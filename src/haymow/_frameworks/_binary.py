"""Bytes inside a framework's JSON-like values, where Bedrock's and Google's packages put them."""

import mimetypes
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from _haymow_wire.values import MAX_DEPTH, to_base64
from haymow._conversion import UNKNOWN, from_base64, identified
from haymow.messages import Blob

_BINARY = bytes | bytearray | memoryview
_TAG, _HOLE = "$base64", "$blob"
# Python's built-in table is used and not the machine's, so every worker stores the same type.
_TYPES = mimetypes.MimeTypes().types_map[True]


def escape(value: Any) -> Any:
    """Spell bytes as `{"$base64": text}`."""
    return _tagged(value, _TAG, lambda data, _: to_base64(data))


def unescape(value: Any) -> Any:
    return _untagged(value, _TAG, from_base64)


def extract(block: Any) -> tuple[Any, list[Blob]]:
    """Return a block with `{"$blob": n}` in the place of its bytes, and those as blobs."""
    blobs: list[Blob] = []

    def take(data: bytes, mime_type: str) -> int:
        blobs.append(cast("Blob", identified(Blob(data=data, mime_type=mime_type))))
        return len(blobs) - 1

    return _tagged(block, _HOLE, take), blobs


def insert(value: Any, data: Sequence[bytes]) -> Any:
    """Undo `extract`. Raises LookupError if some of the bytes are missing."""
    return _untagged(value, _HOLE, lambda at: data[at] if isinstance(at, int) else None)


def _tagged(value: Any, tag: str, spell: Callable[[bytes, str], object]) -> Any:
    """Put `{tag: spelling}` in the place of bytes. An object of that shape gets one more `$`."""

    def walk(value: Any, mime_type: str, depth: int) -> Any:
        if isinstance(value, _BINARY):
            return {tag: spell(bytes(value), mime_type)}
        if depth > MAX_DEPTH:
            return value
        if isinstance(value, Mapping):
            mime_type = _stated_type(value) or mime_type
            prefix = "$" if _is_tagged(value, tag) else ""
            items = ((prefix + key if prefix else key, item) for key, item in value.items())
            return {key: walk(item, mime_type, depth + 1) for key, item in items}
        if isinstance(value, list | tuple):
            return [walk(item, mime_type, depth + 1) for item in value]
        return value

    return walk(value, UNKNOWN, 0)


def _untagged(value: Any, tag: str, read: Callable[[Any], bytes | None]) -> Any:
    if isinstance(value, list):
        return [_untagged(item, tag, read) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) == 1 and (data := read(value.get(tag))) is not None:
        return data
    is_escaped = _is_tagged(value, f"${tag}")
    return {key[1:] if is_escaped else key: _untagged(it, tag, read) for key, it in value.items()}


def _is_tagged(value: Mapping[Any, Any], tag: str) -> bool:
    return len(value) == 1 and bool(re.fullmatch(rf"\$*{re.escape(tag)}", str(next(iter(value)))))


def _stated_type(fields: Mapping[Any, Any]) -> str | None:
    stated = (fields.get(key) for key in ("mime_type", "mimeType", "media_type"))
    found = next((value for value in stated if isinstance(value, str)), None)
    return found or _TYPES.get(f".{fields.get('format')}")
