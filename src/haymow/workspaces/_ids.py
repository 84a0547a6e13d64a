"""The default key of an instance. Ids never change: see docs/internals/stored-format.md."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Mapping, Set
from typing import Any

from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr
from pydantic_core import to_jsonable_python

SECRETS = (Secret, SecretStr, SecretBytes)

_MAX_KEY_BYTES = 200
_WORD = re.compile(r"(?!(?:true|false|null)\Z)[A-Za-z_][A-Za-z0-9_.@-]*")

_dump = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), sort_keys=True, allow_nan=False
).encode


def default_key(args: BaseModel) -> str:
    """Derive an instance's key from its arguments. Raises ValueError if it could be ambiguous."""
    secrets: list[object] = []
    text = _dump(_plain(args, secrets))
    # If the JSON parses back to these same arguments, no other arguments can have that JSON.
    again = type(args).model_validate_json(text, by_name=True, by_alias=False)
    given, read = dict(args), dict(again)
    for name in given:
        if name not in read or given[name] != read[name]:
            raise ValueError(f"{name} is another value once it has been written as JSON")
    # Defaults are not validated, so a float's default of 1 has only now become 1.0.
    data = _plain(again, secrets)
    if isinstance(data, dict):
        key = ",".join(f"{_spell(name)}={_spell(data[name])}" for name in sorted(data))
    else:
        key = _dump(data)
    if secrets or len(key.encode()) > _MAX_KEY_BYTES:
        return "sha256-" + hashlib.sha256(key.encode()).hexdigest()
    return key


def _spell(value: Any) -> str:
    return value if isinstance(value, str) and _WORD.fullmatch(value) else _dump(value)


def _plain(value: Any, secrets: list[object]) -> Any:
    # Not `model_dump`: it masks secrets, skips excluded fields, obeys serializers that may lose
    # detail, and lists a set in an order that changes from one process to the next.
    if isinstance(value, SECRETS):
        secrets.append(value)
        return _plain(value.get_secret_value(), secrets)
    if isinstance(value, RootModel):
        return _plain(value.root, secrets)
    if isinstance(value, BaseModel):
        # Optional fields that are None are left out, so adding one to a schema changes no id.
        optional = {name for name, f in type(value).model_fields.items() if f.default is None}
        value = {name: item for name, item in value if not (item is None and name in optional)}
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        names = to_jsonable_python(dict.fromkeys(value))
        return {n: _plain(item, secrets) for n, item in zip(names, value.values(), strict=False)}
    if isinstance(value, Set):
        return sorted((_plain(item, secrets) for item in value), key=_dump)
    if isinstance(value, list | tuple):
        return [_plain(item, secrets) for item in value]
    return to_jsonable_python(value)
