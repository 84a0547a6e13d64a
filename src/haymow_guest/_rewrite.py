"""Finding every text in a message, and telling it from the ids and payloads around it."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from _haymow_wire.values import to_base64
from haymow_guest._escapes import Spelling, quoted, unescaped
from haymow_guest._files import File, from_base64, from_data_uri
from haymow_guest._parts import (
    Blob,
    Link,
    Part,
    Reasoning,
    Resource,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Tools,
)
from haymow_guest._values import Json, as_text

# Keys of a provider's item whose strings are structure. Any other string counts as text, so an
# item that nobody has heard of yet is still redacted.
_STRUCTURE = re.compile(
    r"role|phase|format|case|ttl|model|namespace|timestamp|server_label|error_code"
    r"|(tool|server|model|provider)_name|(finish|stop)_reason|encrypted_.*"
    r"|(.*[_-])?(ids?|type|kind|signature|fingerprint)|.*[a-z](Id|Type|Signature)"
)
# Under these a tool's own values begin, where a key called `id` or `type` means nothing.
_TOOL_DATA = re.compile(r"input|arguments|args|env|metadata|structuredContent|parsed(_.*)?")
_SCHEMA_TEXT = frozenset(
    {"title", "description", "$comment", "default", "example", "examples", "const", "enum"}
)
_SCHEMA_SYNTAX = frozenset({"type", "format", "$schema"})
_SCHEMA_NAMES = frozenset({"properties", "patternProperties", "$defs", "definitions"})

_IDENTIFIER = re.compile(r"[A-Za-z_$][\w$-]*", re.ASCII)
_DATA_URI = re.compile(r"data:[\w.+/=;-]*;base64,")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]*+={0,2}")
# A JSON string, which may be cut off, even inside an escape.
_STRING = re.compile(
    r'"(?P<body>(?:[^"\\]++|\\u[0-9a-fA-F]{4}|\\(?!u[0-9a-fA-F]{0,3}\Z).)*+)'
    r'(?P<end>"|\\.*|)(?P<colon>\s*:)?',
    re.DOTALL,
)
_PUNCTUATION = re.compile(r"(?:[\s{}\[\],:0-9.eE+-]++|true|false|null)*+")
_LONG = 256  # Shorter runs of letters may be words or keys, which a policy should see.
_LONGEST_KEY = 1024  # Base64 that is no longer than this may be an access key, not a file.
# With spaces and dashes, since a model may forget the quotes around a number that has them.
_NUMBER = re.compile(r"-?[0-9](?:[0-9.eE+ -]*[0-9])?")
# A provider's smaller numbers are counts, indexes and checksums, which must stay numbers.
_LARGE_NUMBER = 10**11
_ID = re.compile(r"[\w+/=.:-]*+")
_PAYLOADS = ("data", "file_data", "blob")
ENCRYPTED_ITEMS = ("redacted_thinking", "reasoning.encrypted")
_MIME_TYPES = ("media_type", "mime_type", "mimeType")


def is_binary(text: str) -> bool:
    return bool(_DATA_URI.match(text) or (len(text) >= _LONG and _BASE64.fullmatch(text)))


class Rewriter:
    """Applies one function to one message."""

    def __init__(self, change: Callable[[str], str]) -> None:
        self._change = change
        self._keys: dict[str, str] = {}
        self._taken: set[str] = set()  # the values of `_keys`
        self._changes = 0

    @property
    def changed(self) -> bool:
        return self._changes > 0

    def parts(self, parts: Iterable[Part]) -> list[Part]:
        return [self._part(part) for part in parts]

    def extra(self, extra: Json) -> Json:
        return {name: self._item(item) for name, item in extra.items()}

    def _part(self, part: Part) -> Part:
        before = self._changes
        new, extra = self._new_fields(part), self.extra(part.extra)
        if self._changes == before:
            return part
        return part.replace(**new, extra=without_logprobs(extra))

    def _new_fields(self, part: Part) -> dict[str, Any]:
        new: dict[str, Any] = {}
        match part:
            case Text() | Reasoning():
                new["text"] = self._text(part.text)
            case Link():
                new = self._fields(part, "uri", "name", "description")
            case Resource():
                new = self._fields(part, "uri", "name", "title", "text")
            case Tools():
                new["tools"] = [self._tool(tool) for tool in part.tools]
            case ToolCall():
                new["arguments"] = self._arguments(part.arguments)
            case ToolResult():
                new["content"] = self.parts(part.content)
                new["structured"] = self._data(part.structured)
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
        """Rewrite a file that is a data URI, or bare base64."""
        header, comma, _ = text.rpartition(",")
        changed = self._file(from_data_uri(text) if comma else from_base64(text, mime_type))
        return text if changed is None else header + comma + to_base64(changed)

    def _fields(self, part: Part | Tool, *names: str) -> dict[str, Any]:
        return {name: self._data(getattr(part, name)) for name in names}

    def _tool(self, tool: Tool) -> Tool:
        return tool.replace(
            **self._fields(tool, "title", "description", "annotations"),
            input_schema=self._schema(tool.input_schema),
            output_schema=self._schema(tool.output_schema),
            extra=self.extra(tool.extra),
        )

    def _apply(self, text: str) -> str:
        if not text:
            return text
        result = self._change(text)
        if not isinstance(result, str):
            raise TypeError(f"rewrite() needs a function that returns a string, not {result!r}")
        if result != text:
            self._changes += 1
        return result

    def _number(self, text: str) -> str:
        return self._apply(text)

    def _text(self, text: str) -> str:
        """Tools answer in JSON, where an escape would hide a character from the policy."""
        if "\\" in text and text.lstrip().startswith(("{", "[", '"')):
            return self._escaped(text)
        return self._apply(text)

    def _escaped(self, text: str) -> str:
        spelling = Spelling(text)
        result = self._apply(spelling.plain)
        return text if result == spelling.plain else spelling.escape(result)

    def _arguments(self, text: str) -> str:
        """Rewrite string by string, so that valid JSON stays valid and keeps its layout."""
        if not text.lstrip().startswith(("{", "[", '"')):
            return self._escaped(text)
        pieces, end = [], 0
        for found in _STRING.finditer(text):
            pieces.append(self._between_strings(text[end : found.start()]))
            value = as_text(unescaped(found["body"]))
            result = self._key(value) if found["colon"] else self._data(value)
            if result == value:
                pieces.append(found[0])
            else:
                pieces.append(quoted(result)[:-1] + found["end"] + (found["colon"] or ""))
            end = found.end()
        return "".join([*pieces, self._between_strings(text[end:])])

    def _between_strings(self, text: str) -> str:
        if not _PUNCTUATION.fullmatch(text):
            return self._escaped(text)
        return _NUMBER.sub(self._spelled_number, text)

    def _spelled_number(self, found: re.Match[str]) -> str:
        result = self._number(found[0])
        return result if result == found[0] else quoted(result)

    def _key(self, key: str) -> str:
        if key not in self._keys:
            wanted = result = self._apply(key)
            if result in self._taken:  # Two keys that became one would lose a value.
                result = f"{wanted} ({len(self._keys) + 1})"
                self._changes += 1
            self._keys[key] = result
            self._taken.add(result)
        return self._keys[key]

    def _data(self, value: Any) -> Any:
        """Rewrite a tool's own JSON, in which every key, string and number is text."""
        if isinstance(value, str):
            is_file = value.startswith("data:") and _BASE64.fullmatch(
                value.partition(";base64,")[2] or ","
            )
            return self._encoded(value) if is_file else self._text(value)
        if isinstance(value, dict):
            return {self._key(key): self._data(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._data(item) for item in value]
        if type(value) in (int, float):
            result = self._number(text := repr(value))
            return value if result == text else result
        return value

    def _schema(self, value: Any) -> Any:
        """Rewrite a JSON Schema's texts and names, and leave its keywords."""
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, list):
            return [self._schema(item) for item in value]
        if isinstance(value, dict):
            return {key: self._keyword(key, item) for key, item in value.items()}
        return value

    def _keyword(self, key: str, value: Any) -> Any:
        if key in _SCHEMA_SYNTAX:
            return value
        if key in _SCHEMA_NAMES and isinstance(value, dict):
            return {self._key(name): self._schema(item) for name, item in value.items()}
        return self._data(value) if key in _SCHEMA_TEXT else self._schema(value)

    def _item(self, value: Any) -> Any:
        """Rewrite a provider's item, in which texts stand among ids and payloads."""
        if isinstance(value, list):
            return [self._item(item) for item in value]
        if isinstance(value, dict):
            return {self._item_key(key): self._member(value, key) for key in value}
        if isinstance(value, int | float) and abs(value) < _LARGE_NUMBER:
            return value
        if isinstance(value, str) and len(value) > _LONGEST_KEY and is_binary(value):
            return self._encoded(value)
        return self._data(value)

    def _item_key(self, key: str) -> str:
        """A name such as `user_id` is structure. A key such as an address is text."""
        return key if _IDENTIFIER.fullmatch(key) else self._key(key)

    def _member(self, item: Json, key: str) -> Any:
        value = item[key]
        if key == "logprobs":
            return value
        if _is_structure(item, key):
            return self._structure(item, key)
        if key == "arguments" and isinstance(value, str):
            return self._arguments(value)
        if key in ("parameters", "input_schema", "output_schema"):
            return self._schema(value) if _is_schema(value) else self._data(value)
        return self._data(value) if _TOOL_DATA.fullmatch(key) else self._item(value)

    def _structure(self, item: Json, key: str) -> Any:
        value = item[key]
        if key in _PAYLOADS and item.get("type") not in ENCRYPTED_ITEMS:
            mime_type = next((item[name] for name in _MIME_TYPES if name in item), "")
            return self._encoded(value, str(mime_type))
        return [self._id(it) for it in value] if isinstance(value, list) else self._id(value)

    def _id(self, value: Any) -> Any:
        """Leave an id alone, unless it has other characters: a `user_id` may be an address."""
        return self._text(value) if isinstance(value, str) and not _ID.fullmatch(value) else value


def _is_structure(item: Json, key: str) -> bool:
    value = item[key]
    if isinstance(value, dict) or (isinstance(value, list) and not key.endswith("ids")):
        return False
    if key == "name":  # a tool's, as opposed to a person's or a file's
        return not item.keys().isdisjoint(("input", "arguments", "call_id", "parameters"))
    if key in _PAYLOADS:
        is_text = item.get("type") == "text"
        return isinstance(value, str) and not is_text and bool(_BASE64.fullmatch(value))
    if key in ("status", "detail") and isinstance(value, str):  # a word, or an error's sentence
        return bool(_IDENTIFIER.fullmatch(value))
    return bool(_STRUCTURE.fullmatch(key))


def _is_schema(value: Any) -> bool:
    """Some providers call a tool's definition `parameters`, and others a call's arguments."""
    return isinstance(value, dict) and (
        value.get("type") == "object" or isinstance(value.get("properties"), dict)
    )


def without_logprobs(value: Any) -> Any:
    """Remove log probabilities, which spell the old text in pieces that no pattern can match."""
    if isinstance(value, list):
        return [without_logprobs(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: ([] if isinstance(item, list) else None)
        if key == "logprobs"
        else without_logprobs(item)
        for key, item in value.items()
    }
