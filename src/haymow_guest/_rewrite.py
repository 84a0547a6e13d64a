"""Finding every text in a message, and telling it from the ids and payloads around it."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from haymow_guest._parts import (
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
_ESCAPE = re.compile(
    r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\.", re.DOTALL
)
# What `_Spelling` may substitute for an escaped control character. White space is tried first.
_CONTROLS = "\v\f\x1c\x1d\x1e\x1f" + "".join(map(chr, range(32)))
_LONG = 256  # Shorter runs of letters may be words or keys, which a policy should see.


def is_binary(text: str) -> bool:
    return bool(_DATA_URI.match(text) or (len(text) >= _LONG and _BASE64.fullmatch(text)))


def is_base64(text: str) -> bool:
    return bool(_BASE64.fullmatch(text))


def is_punctuation(text: str) -> bool:
    """Whether it is what JSON has between its strings."""
    return bool(_PUNCTUATION.fullmatch(text))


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
        return new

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

    def _text(self, text: str) -> str:
        """Tools answer in JSON, where an escape would hide a character from the policy."""
        if "\\" in text and text.lstrip().startswith(("{", "[", '"')):
            return self._escaped(text)
        return self._apply(text)

    def _escaped(self, text: str) -> str:
        spelling = _Spelling(text)
        result = self._apply(spelling.plain)
        return text if result == spelling.plain else spelling.escape(result)

    def _arguments(self, text: str) -> str:
        """Rewrite string by string, so that valid JSON stays valid and keeps its layout."""
        if not text.lstrip().startswith(("{", "[", '"')):
            return self._escaped(text)
        pieces, end = [], 0
        for found in _STRING.finditer(text):
            pieces.append(self._between_strings(text[end : found.start()]))
            value = as_text(_ESCAPE.sub(_unescaped, found["body"]))
            result = self._key(value) if found["colon"] else self._data(value)
            if result == value:
                pieces.append(found[0])
            else:
                pieces.append(_quoted(result)[:-1] + found["end"] + (found["colon"] or ""))
            end = found.end()
        return "".join([*pieces, self._between_strings(text[end:])])

    def _between_strings(self, text: str) -> str:
        return text if is_punctuation(text) else self._escaped(text)

    def _key(self, key: str) -> str:
        """A key in a tool's own JSON."""
        return self._item_key(key)

    def _renamed(self, key: str) -> str:
        if key not in self._keys:
            wanted = result = self._apply(key)
            if result in self._taken:  # Two keys that became one would lose a value.
                result = f"{wanted} ({len(self._keys) + 1})"
                self._changes += 1
            self._keys[key] = result
            self._taken.add(result)
        return self._keys[key]

    def _data(self, value: Any) -> Any:
        if isinstance(value, str):
            return value if _DATA_URI.match(value) and _is_whole_uri(value) else self._text(value)
        if isinstance(value, dict):
            return {self._key(key): self._data(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._data(item) for item in value]
        return value

    def _schema(self, value: Any, *, holds_names: bool = False) -> Any:
        if isinstance(value, list):
            return [self._schema(item) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            key: self._data(item)
            if key in _SCHEMA_TEXT and not holds_names
            else self._schema(item, holds_names=not holds_names and key in _SCHEMA_NAMES)
            for key, item in value.items()
        }

    def _item(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._item(item) for item in value]
        if isinstance(value, dict):
            return {self._item_key(key): self._member(value, key) for key in value}
        if isinstance(value, str) and is_binary(value):
            return value
        return self._data(value)

    def _item_key(self, key: str) -> str:
        """A name such as `user_id` is structure. A key such as an address is text."""
        return key if _IDENTIFIER.fullmatch(key) else self._renamed(key)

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
        return item[key]


def _is_structure(item: Json, key: str) -> bool:
    value = item[key]
    if isinstance(value, dict) or (isinstance(value, list) and not key.endswith("ids")):
        return False
    if key == "name":  # a tool's, as opposed to a person's or a file's
        return not item.keys().isdisjoint(("input", "arguments", "call_id", "parameters"))
    if key in ("data", "file_data", "blob"):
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


def _is_whole_uri(text: str) -> bool:
    return bool(_BASE64.fullmatch(text, text.index(",") + 1))


def without_logprobs(value: Any) -> Any:
    """They spell the old text out token by token, where no pattern can match it."""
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


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _unescaped(found: re.Match[str]) -> str:
    return _character(found[0])


@lru_cache(maxsize=4096)
def _character(escape: str) -> str:
    with suppress(ValueError):
        return str(json.loads(f'"{escape}"'))
    return escape


class _Spelling:
    """A text with its escapes undone, all but those of a quote and a backslash.

    Left as it is, the `n` of an escaped line break would be part of the next word.
    """

    def __init__(self, text: str) -> None:
        # An escape must come back as an escape, so it never shows as a character that is there.
        self._free = dict.fromkeys(c for c in _CONTROLS if c not in text)
        self._shown: dict[str, str] = {}
        self._undone: dict[str, str] = {}
        self.plain = _ESCAPE.sub(self._undo, text)

    def escape(self, plain: str) -> str:
        return plain.translate({ord(shown): escape for escape, shown in self._shown.items()})

    def _undo(self, found: re.Match[str]) -> str:
        if (written := found[0]) not in self._undone:
            self._undone[written] = self._show(written)
        return self._undone[written]

    def _show(self, written: str) -> str:
        character = _character(written)
        if len(character) != 1 or "\ud800" <= character <= "\udfff":
            return written
        escape = _quoted(character)[1:-1]
        if character < " " and escape not in self._shown and self._free:
            self._shown[escape] = character if character in self._free else next(iter(self._free))
            del self._free[self._shown[escape]]
        return self._shown.get(escape, escape)
