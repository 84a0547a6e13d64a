"""The published test vectors, and their spelling of WIT values."""

import base64
import json
from pathlib import Path

from haymow._wasm import wit

FOLDER = Path(__file__).resolve().parents[2] / "docs/internals/vectors"


def vectors(name):
    return json.loads((FOLDER / f"{name}.json").read_text("utf-8"))


def wit_message(value, version):
    """From a vector's JSON to the tuples that haymow's own code takes."""
    return _read(value, wit.message_type(version))


def _read(value, kind):
    match kind:
        case wit.Bytes():
            return base64.b64decode(value, validate=True)
        case wit.List():
            return tuple(_read(item, kind.item) for item in value)
        case wit.Record():
            items = [value[name] for name in kind.fields] if kind.name else value
            return tuple(_read(*pair) for pair in zip(items, kind.members, strict=True))
        case wit.Variant():
            payload = kind.cases[value["tag"]]
            return value["tag"], _read(value["val"], payload) if payload else None
    return value
