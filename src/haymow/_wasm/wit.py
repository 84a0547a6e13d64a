"""Each version's WIT types, as data, with their canonical ABI layout.

The bridge's WAT, the flat buffers and the type check are all derived from this one description.
"""

from collections.abc import Iterator
from functools import cache

from _haymow_wire import has_final
from haymow.errors import ErrorCode

INTERFACE = "hayride:ai/context"
CHECKPOINT_INTERFACE = "haymow:checkpoint/state@0.1.0"

CONSTRUCTOR = "[constructor]context"
PUSH = "[method]context.push"
MESSAGES = "[method]context.messages"
CODE = "[method]error.code"
DATA = "[method]error.data"


def _aligned(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


class Type:
    """A WIT type, compared by identity. `name` is empty for an anonymous one, such as a list."""

    name = ""
    size = 1
    alignment = 1
    members: tuple["Type", ...] = ()


class Bool(Type):
    pass


class Span(Type):
    """A pointer and a length."""

    size = 8
    alignment = 4


class String(Span):
    pass


class Bytes(Span):
    pass


class List(Span):
    def __init__(self, item: Type) -> None:
        self.item = item
        self.members = (item,)


class Enum(Type):
    def __init__(self, name: str, *cases: str) -> None:
        self.name = name
        self.cases = cases


class Record(Type):
    """A record, or without a name a tuple. An underscore in a field's name stands for a hyphen."""

    def __init__(self, name: str, /, **fields: Type) -> None:
        self.name = name
        self.fields = {key.replace("_", "-"): field for key, field in fields.items()}
        self.members = tuple(fields.values())
        self.alignment = max(member.alignment for member in self.members)
        self.offsets: list[int] = []
        end = 0
        for member in self.members:
            self.offsets.append(_aligned(end, member.alignment))
            end = self.offsets[-1] + member.size
        self.size = _aligned(end, self.alignment)


class Variant(Type):
    def __init__(self, name: str, /, **cases: Type | None) -> None:
        self.name = name
        self.cases = {key.replace("_", "-"): payload for key, payload in cases.items()}
        self.members = tuple(payload for payload in cases.values() if payload)
        self.alignment = max(member.alignment for member in self.members)
        self.offset = _aligned(1, self.alignment)
        self.size = _aligned(self.offset + max(m.size for m in self.members), self.alignment)


BOOL, STRING, BYTES = Bool(), String(), Bytes()
PAIRS = List(Record("", key=STRING, value=STRING))
ROLE = Enum("role", "user", "assistant", "system", "tool", "unknown")
ERROR_CODE = Enum("error-code", *(code.value for code in ErrorCode))


def _strings(*names: str) -> dict[str, Type]:
    return dict.fromkeys(names, STRING)


def _v60() -> Variant:
    return Variant(
        "content",
        none=None,
        text=Record("text-content", **_strings("text", "content_type")),
        tool_schema=Record("tool-schema", **_strings("id", "name", "description", "params_schema")),
        tool_input=Record("tool-input", **_strings("content_type", "id", "name"), input=PAIRS),
        tool_output=Record("tool-output", **_strings("content_type", "id", "name", "output")),
    )


def _mcp_tool() -> Record:
    schema = Record("tool-schema", schema_type=STRING, properties=PAIRS, required=List(STRING))
    hints = ("read_only_hint", "destructive_hint", "idempotent_hint", "open_world_hint")
    return Record(
        "tool",
        **_strings("name", "title", "description"),
        input_schema=schema,
        output_schema=schema,
        annotations=Record("tool-annotations", title=STRING, **dict.fromkeys(hints, BOOL)),
    )


def _mcp_result() -> Record:
    resource = _strings("uri", "name", "title", "mime_type")
    contents = Variant(
        "resource-contents",
        none=None,
        text=Record("text-resource-contents", **resource, text=STRING),
        blob=Record("blob-resource-contents", **resource, blob=BYTES),
    )
    link = _strings("content_type", "uri", "name", "description", "mime_type")
    content = Variant(
        "content",
        none=None,
        text=Record("text-content", content_type=STRING, text=STRING),
        image=Record("image-content", content_type=STRING, data=BYTES, mime_type=STRING),
        audio=Record("audio-content", content_type=STRING, data=BYTES, mime_type=STRING),
        resource_link=Record("resource-link-content", **link),
        resource_content=Record(
            "embedded-resource-content", content_type=STRING, resource_contents=contents
        ),
    )
    return Record(
        "call-tool-result",
        content=List(content),
        structured_content=PAIRS,
        is_error=BOOL,
        meta=PAIRS,
    )


def _v61() -> Variant:
    return Variant(
        "message-content",
        none=None,
        text=STRING,
        blob=BYTES,
        tools=List(_mcp_tool()),
        tool_input=Record("call-tool-params", name=STRING, arguments=PAIRS),
        tool_output=_mcp_result(),
    )


def content_type(version: str) -> Variant:
    """The type of one part of a message."""
    return _v60() if version == "0.0.60" else _v61()


@cache
def message_type(version: str) -> Record:
    content = List(content_type(version))
    if has_final(version):
        return Record("message", role=ROLE, content=content, final=BOOL)
    return Record("message", role=ROLE, content=content)


def reachable(*roots: Type) -> list[Type]:
    """Every type that the roots reach, once, each after its members."""

    def walk(type_: Type) -> Iterator[Type]:
        for member in type_.members:
            yield from walk(member)
        yield type_

    return list(dict.fromkeys(found for root in roots for found in walk(root)))
