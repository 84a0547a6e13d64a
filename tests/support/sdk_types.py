"""Samples of a provider's JSON, made by walking its SDK's types.

Every member of every union, every value of every `Literal` and every optional field appears in at
least one sample, so an item that a later SDK adds is tested without anyone listing it.
"""

import functools
import itertools
import types
import typing
from collections import abc

import typing_extensions
from pydantic import BaseModel

from support.corpus import PDF, PDF_URL, PNG, PNG_URL, WAV

WORDS = "Bale the hay."
_DEPTH = 5  # Of objects. Below it are tools' schemas and filters, which refer to themselves.
_STRINGS = {
    "arguments": '{"field": "lower"}',
    "image_url": PNG_URL,
    "url": "https://example.com/a",
    "file_url": "https://example.com/a.pdf",
    "file_data": PDF_URL,
    "audio_url": f"data:audio/wav;base64,{WAV}",
    "result": PNG,
    "data": PNG,
    **dict.fromkeys(("text", "refusal", "thinking", "transcript", "content", "output"), WORDS),
}


@functools.cache
def _fields(kind):
    """Each field's name in JSON, its type, and whether it is required."""
    if not typing_extensions.is_typeddict(kind):
        kind.model_rebuild()
        fields = kind.model_fields.items()
        return [(f.alias or name, f.annotation, f.is_required()) for name, f in fields]
    marked = typing_extensions.get_type_hints(kind, include_extras=True)
    return [
        (name, hint, typing.get_origin(marked[name]) is typing_extensions.Required)
        for name, hint in typing_extensions.get_type_hints(kind).items()
    ]


@functools.cache
def samples(kind, name="", depth=0):
    """The first is the simplest, and each of the others differs from it in one place."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Annotated:
        return samples(arguments[0], name, depth)
    if origin in (typing.Union, types.UnionType):
        options = sorted(arguments, key=lambda option: option is type(None))
        return [sample for option in options for sample in samples(option, name, depth)]
    if origin in (typing.Literal, typing_extensions.Literal):
        return list(arguments)
    if origin in (list, abc.Iterable, abc.Sequence):
        return [[item] for item in samples(arguments[0], name, depth)] + [[]]
    if origin is dict or kind in (object, typing.Any):
        return [{}]
    if typing_extensions.is_typeddict(kind) or (origin is None and _is_model(kind)):
        return _objects(kind, depth)
    plain = {str: _STRINGS.get(name, "x1"), bool: True, int: 1, float: 1.5, type(None): None}
    return [plain[kind]] if kind in plain else []  # Files and paths are no JSON.


def _is_model(kind):
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def _objects(kind, depth):
    if depth > _DEPTH:
        return []
    options = {name: samples(hint, name, depth + 1) for name, hint, _ in _fields(kind)}
    required = [name for name, _, is_required in _fields(kind) if is_required]
    if not all(options[name] for name in required):
        return []
    least = {name: options[name][0] for name in required}
    if least.get("media_type") == "application/pdf":
        least["data"] = PDF
    others = (
        least | {name: value}
        for name, values in options.items()
        for value in itertools.islice(values, name in least, None)
    )
    return [least, *others]
