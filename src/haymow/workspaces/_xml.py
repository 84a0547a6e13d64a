"""A memory as XML. Only the names that a model declares become markup."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from xml.sax.saxutils import escape, quoteattr

from pydantic import BaseModel, RootModel

_TAG = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# XML cannot hold these, not even as references.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# These are escaped in addition to saxutils' defaults. A parser would turn a bare CR into LF, and
# `quoteattr` would switch to single quotes for a value that holds a double one.
_IN_TEXT, _IN_ATTRIBUTE = {"\r": "&#13;"}, {'"': "&quot;"}


def to_xml(workspace: str, memory: BaseModel) -> str:
    data = memory.model_dump(mode="json", by_alias=False)
    lines = _element("memory", _attribute("workspace", workspace), data, memory, "")
    return _FORBIDDEN.sub("\ufffd", "\n".join(lines))


def _attribute(name: str, value: str) -> str:
    return f" {name}={quoteattr(value, _IN_ATTRIBUTE)}"


def _element(tag: str, attribute: str, data: Any, source: Any, indent: str) -> Iterator[str]:
    if data is None or data in ([], {}):
        yield f"{indent}<{tag}{attribute}/>"
    elif isinstance(data, dict | list):
        yield f"{indent}<{tag}{attribute}>"
        for child in _children(data, source):
            yield from _element(*child, indent + "  ")
        yield f"{indent}</{tag}>"
    else:
        text = escape(data, _IN_TEXT) if isinstance(data, str) else json.dumps(data)
        yield f"{indent}<{tag}{attribute}>{text}</{tag}>"


def _children(data: dict[str, Any] | list[Any], source: Any) -> Iterator[tuple[str, str, Any, Any]]:
    """`source` is what `data` was dumped from. It alone can tell a field from a user's key."""
    if isinstance(source, RootModel):
        source = source.root
    declared: set[str] = set()
    if isinstance(source, BaseModel):
        declared = {*type(source).model_fields, *type(source).model_computed_fields}
    inner = list(source.values()) if isinstance(source, Mapping) else source
    if not (isinstance(inner, list | tuple) and len(inner) == len(data)):
        inner = [None] * len(data)
    for item, origin in zip(data, inner, strict=True):
        if isinstance(data, list):
            yield "item", "", item, origin
        elif item in declared and _TAG.fullmatch(item):
            yield item, "", data[item], getattr(source, item)
        else:
            yield "entry", _attribute("key", item), data[item], origin
