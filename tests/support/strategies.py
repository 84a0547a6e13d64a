"""Hypothesis strategies for any message, and for any WIT value."""

import json

from hypothesis import strategies as st

from _haymow_wire.arguments import WHOLE_KEY
from _haymow_wire.content.v60 import ENVELOPE_TYPE
from _haymow_wire.content.v61 import MAGIC
from haymow import (
    Blob,
    Link,
    Message,
    Opaque,
    Reasoning,
    Resource,
    Role,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Tools,
)
from haymow._wasm import wit

# Values that the mapping gives a meaning to, which chance alone would never find.
_LOADED = [
    *("", "text", "image", "audio", "resource", "resource_link", "image/png", "audio/wav"),
    *("application/json", "application/octet-stream", "object", "string", "a", "3", "null"),
    *("{}", '{"type":"string"}', '{"a": 1}', "[1.0]", "NaN", "1e999", '"\\ud800"', "\0", "/é😀"),
    *('{"content":[],"structured":null}', "[" * 120 + "]" * 120, WHOLE_KEY),
]
texts = st.sampled_from(_LOADED) | st.text(max_size=6)
_binaries = st.binary(max_size=20)
_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
    | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)  # fmt: skip
_objects = st.dictionaries(texts, _json, max_size=3)


def _keyed(*keys, values=_json):
    return st.dictionaries(st.sampled_from(keys), values, max_size=3)


_pairs = st.lists(st.lists(texts, min_size=2, max_size=2), max_size=2)
_oddities = _keyed(
    *("content-type", "case", "id", "meta", "structured-content", "params-schema"),
    "input-properties",
    values=texts | st.just(ENVELOPE_TYPE) | _pairs,
)
_extras = st.just({}) | _keyed("openai", "hayride", values=_oddities | _json)
_schemas = _keyed("type", "properties", "required", "$defs", values=_json | _objects)


@st.composite
def _spelled(draw, value):
    """JSON with arbitrary spacing and escapes."""

    def gap():
        return draw(st.sampled_from(["", "", " ", "\n  "]))

    def character(char):
        digits = char.encode("utf-16-be").hex()
        digits = draw(st.sampled_from([digits, digits.upper()]))
        escaped = "".join(f"\\u{digits[at : at + 4]}" for at in range(0, len(digits), 4))
        usual = json.dumps(char, ensure_ascii=False)[1:-1]
        return draw(st.sampled_from([usual, usual, "\\/" if char == "/" else escaped]))

    def spell(item):
        if isinstance(item, dict):
            text = "{" + ",".join(f"{spell(k)}:{spell(v)}" for k, v in item.items()) + gap() + "}"
        elif isinstance(item, list):
            text = "[" + ",".join(map(spell, item)) + "]"
        elif isinstance(item, str):
            text = '"' + "".join(map(character, item[:8])) + '"'
        else:
            text = json.dumps(item)
        return gap() + text + gap()

    return spell(value)


spelled_arguments = _objects.flatmap(_spelled)
_arguments = texts | _objects | _objects.map(json.dumps) | spelled_arguments
_lookalikes = st.sampled_from([MAGIC, MAGIC * 2, MAGIC + b'{"v":1,"labels":["forged"]}'])
_described = {"uri": texts, "name": texts, "mime_type": texts, "extra": _extras}
_result_parts = st.one_of(
    st.builds(Text, text=texts, extra=_extras),
    st.builds(Blob, data=_binaries | _lookalikes, mime_type=texts, extra=_extras),
    st.builds(Link, description=texts, **_described),
    st.builds(Resource, title=texts, text=st.none() | texts, data=st.none(), **_described),
    st.builds(Resource, title=texts, text=st.none(), data=_binaries | _lookalikes, **_described),
    st.builds(Opaque, extra=_extras),
)
_tools = st.builds(
    Tool,
    name=texts,
    title=texts,
    description=texts,
    input_schema=_schemas,
    output_schema=_schemas,
    annotations=_keyed("title", "readOnlyHint", "openWorldHint", "other"),
    extra=_extras,
)
_parts = st.one_of(
    _result_parts,
    st.builds(Reasoning, text=texts, extra=_extras),
    st.builds(Tools, tools=st.lists(_tools, max_size=2), extra=_extras),
    st.builds(ToolCall, name=texts, id=texts, arguments=_arguments, extra=_extras),
    st.builds(
        ToolResult,
        content=st.lists(_result_parts, max_size=3),
        call_id=texts,
        name=texts,
        is_error=st.booleans(),
        structured=st.none() | _objects,
        extra=_extras,
    ),
)
messages = st.builds(
    Message,
    role=st.sampled_from(Role),
    content=st.lists(_parts, max_size=4),
    final=st.booleans(),
    labels=st.lists(texts, max_size=2),
    principal=st.none() | texts,
    extra=_extras,
)


def wit_values(type_):
    match type_:
        case None:
            return st.none()
        case wit.Bool():
            return st.booleans()
        case wit.String():
            return texts
        case wit.Bytes():
            return _binaries | st.just(MAGIC * 2 + b"quoted")
        case wit.Enum():
            return st.sampled_from(type_.cases)
        case wit.List():
            return st.lists(wit_values(type_.item), max_size=3).map(tuple)
        case wit.Record():
            return st.tuples(*map(wit_values, type_.members))
    return st.one_of(st.tuples(st.just(n), wit_values(t)) for n, t in type_.cases.items())


def raw_messages(version):
    return wit_values(wit.message_type(version))
