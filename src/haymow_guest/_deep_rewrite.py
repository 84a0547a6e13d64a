"""Rewriting what a model can read besides texts: numbers, names in JSON, and text files."""

import json
import re
from typing import Any

from _haymow_wire.values import to_base64
from haymow_guest._files import File, from_base64, from_data_uri
from haymow_guest._parts import Blob, Part, Resource
from haymow_guest._rewrite import Rewriter, is_base64, is_binary, is_punctuation
from haymow_guest._values import Json

# With spaces and dashes, since a model may forget the quotes around a number that has them.
_NUMBER = re.compile(r"-?[0-9](?:[0-9.eE+ -]*[0-9])?")
# A provider's smaller numbers are counts, indexes and checksums, which must stay numbers.
_LARGE_NUMBER = 10**11
_ID = re.compile(r"[\w+/=.:-]*+")
_LONGEST_KEY = 1024  # Base64 that is no longer than this may be an access key, not a file.
_PAYLOADS = ("data", "file_data", "blob")
_MIME_TYPES = ("media_type", "mime_type", "mimeType")
_SCHEMA_SYNTAX = frozenset({"type", "format", "$schema"})


class DeepRewriter(Rewriter):
    def _new_fields(self, part: Part) -> dict[str, Any]:
        new = super()._new_fields(part)
        if isinstance(part, Blob | Resource) and part.data:
            changed = self._file(File(part.data, part.mime_type))
            new["data"] = part.data if changed is None else changed
        return new

    def _file(self, file: File | None) -> bytes | None:
        """The new bytes, if it is a text file and has changed."""
        if file is None or (content := file.read()) is None:
            return None
        text, encoding = content
        result = self._text(text)
        return None if result == text else result.encode(encoding, "replace")

    def _encoded(self, text: str, mime_type: str = "") -> str:
        """A data URI, or bare base64."""
        header, comma, _ = text.rpartition(",")
        changed = self._file(from_data_uri(text) if comma else from_base64(text, mime_type))
        return text if changed is None else header + comma + to_base64(changed)

    def _key(self, key: str) -> str:
        return self._renamed(key)

    def _between_strings(self, text: str) -> str:
        if not is_punctuation(text):
            return self._escaped(text)
        return _NUMBER.sub(self._spelled_number, text)

    def _spelled_number(self, found: re.Match[str]) -> str:
        result = self._apply(found[0])
        return result if result == found[0] else json.dumps(result, ensure_ascii=False)

    def _data(self, value: Any) -> Any:
        kind = type(value)
        if kind is int or kind is float:
            result = self._apply(text := repr(value))
            return value if result == text else result
        if kind is not str:
            return super()._data(value)
        if value.startswith("data:") and is_base64(value.partition(";base64,")[2] or ","):
            return self._encoded(value)
        return self._text(value)

    def _schema(self, value: Any, *, holds_names: bool = False) -> Any:
        if isinstance(value, str):
            return self._text(value)
        if not isinstance(value, dict):
            return super()._schema(value)
        new = {}
        for key, item in value.items():
            if holds_names:
                new[self._key(key)] = self._schema(item)
            else:
                new[key] = item if key in _SCHEMA_SYNTAX else super()._schema({key: item})[key]
        return new

    def _item(self, value: Any) -> Any:
        if isinstance(value, int | float) and abs(value) < _LARGE_NUMBER:
            return value
        if isinstance(value, str) and (value.startswith("data:") or len(value) <= _LONGEST_KEY):
            return self._data(value)
        if isinstance(value, str) and is_binary(value):
            return self._encoded(value)
        return super()._item(value)

    def _structure(self, item: Json, key: str) -> Any:
        value = item[key]
        if key in _PAYLOADS:
            mime_type = next((item[name] for name in _MIME_TYPES if name in item), "")
            return self._encoded(value, str(mime_type))
        if isinstance(value, list):
            return [self._id(it) for it in value]
        return self._id(value)

    def _id(self, value: Any) -> Any:
        """A `user_id` may well be an address."""
        return self._text(value) if isinstance(value, str) and not _ID.fullmatch(value) else value
