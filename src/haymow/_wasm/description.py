"""What a component says of itself, in a custom section. See docs/internals/description-format.md.

It is a stranger's text: reading it is bounded, checks every field, and never fails a load.
"""

import json
import logging
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar

from haymow._wasm._binary import MalformedError, Reader, encode_name, encode_section, sections

PROFILES = ("lossless", "subsequence", "rewrite")
MARKS = ("calls", "hidden", "steps", "find")
TYPES = ("str", "int", "float", "bool")
LARGEST = 1 << 18

_SECTION = "haymow-description"
_CUSTOM = 0
_FORMAT = 1

_logger = logging.getLogger("haymow")

_T = TypeVar("_T")
Default = str | int | float | bool | None


@dataclass(frozen=True, kw_only=True)
class Setting:
    """`default` is None if there is none, or if the policy computes it."""

    name: str
    type: str = "str"
    default: Default = None
    required: bool = False
    help: str = ""


@dataclass(frozen=True, kw_only=True)
class Claims:
    """What is promised of every view. `max_tokens` may be the name of the setting that holds it."""

    max_tokens: int | str | None = None
    never_contains: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Description:
    """`complete` means that the component reads no other settings than these."""

    name: str
    version: str | None = None
    profile: str | None = None
    claims: Claims = Claims()
    settings: Mapping[str, Setting] = field(default_factory=dict)
    complete: bool = False
    marks: tuple[str, ...] = ()  # The kinds of marks that it exchanges with the host.
    waivers: Mapping[str, str] = field(default_factory=dict)  # reasons, by the id of a check


def is_default(value: object) -> bool:
    """Whether JSON can hold it as a setting's default."""
    return isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))


def as_json(description: Description) -> dict[str, Any]:
    claims = {name.replace("_", "-"): it for name, it in asdict(description.claims).items() if it}
    settings = {name: asdict(setting) for name, setting in description.settings.items()}
    for setting in settings.values():
        del setting["name"]
    return {"v": _FORMAT, **vars(description), "claims": claims, "settings": settings}


def encode_description(description: Description) -> bytes:
    """The section, to append to a component."""
    text = json.dumps(as_json(description), separators=(",", ":"))
    return encode_section(_CUSTOM, encode_name(_SECTION) + text.encode())


def read_description(component: bytes | memoryview, name: str) -> Description | None:
    text = custom_section(component, _SECTION)
    if text is None:
        return None
    try:
        if len(text) > LARGEST:
            raise ValueError(f"it is longer than {LARGEST:,} bytes")
        return _parse(json.loads(bytes(text)))
    except (ValueError, RecursionError) as error:
        _logger.warning("The description of %s cannot be read (%s), so it is ignored.", name, error)
        return None


def custom_section(component: bytes | memoryview, name: str) -> memoryview | None:
    """The last by this name. Those of nested components and modules do not count."""
    found = None
    try:
        for section, body in sections(component):
            if section == _CUSTOM and (reader := Reader(body)).name() == name:
                found = body[reader.at :]
    except MalformedError:
        return None  # Whatever compiles it says what is wrong.
    return found


def _parse(values: Any) -> Description:
    if not isinstance(values, dict) or values.get("v") != _FORMAT:
        raise ValueError(f"it is not an object of version {_FORMAT}")
    profile = _field(values, "profile", str, None)
    settings: dict[str, Any] = _field(values, "settings", dict, {})
    waivers: dict[str, str] = _field(values, "waivers", dict, {})
    if not all(isinstance(reason, str) for reason in waivers.values()):
        raise ValueError("a waiver's reason is not a text")
    return Description(
        name=_field(values, "name", str, ""),
        version=_field(values, "version", str, None),
        profile=profile if profile in PROFILES else None,
        claims=_parse_claims(_field(values, "claims", dict, {})),
        settings={name: _parse_setting(name, it) for name, it in settings.items()},
        complete=_field(values, "complete", bool, False),
        marks=tuple(it for it in MARKS if it in _field(values, "marks", list, list[str]())),
        waivers=waivers,
    )


def _parse_claims(values: dict[str, Any]) -> Claims:
    most = values.get("max-tokens")
    texts: list[str] = _field(values, "never-contains", list, [])
    is_name = isinstance(most, str) and most != ""
    if not (most is None or is_name or (type(most) is int and most > 0)):
        raise ValueError("max-tokens is neither a positive number nor a name")
    if not all(isinstance(text, str) for text in texts):
        raise ValueError("never-contains is not a list of texts")
    return Claims(max_tokens=most, never_contains=tuple(texts))


def _parse_setting(name: str, values: Any) -> Setting:
    if not isinstance(values, dict):
        raise ValueError("a setting is not an object")
    kind, default = values.get("type"), values.get("default")
    return Setting(
        name=name,
        type=kind if kind in TYPES else "str",
        default=default if is_default(default) else None,
        required=_field(values, "required", bool, False),
        help=_field(values, "help", str, ""),
    )


def _field(values: dict[str, Any], key: str, kind: type, default: _T) -> _T:
    value: _T = default if values.get(key) is None else values[key]
    if value is not default and not isinstance(value, kind):
        raise ValueError(f"{key} has the wrong type")
    return value
