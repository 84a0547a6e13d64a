"""The formats that a transcript file can be in: haymow's own, and each provider's."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from _haymow_wire.quirks import QUIRKS
from haymow._conversion import Format, Json, Signs, read_each
from haymow.messages import Message, compact


def _decode_own(items: list[Any]) -> list[Message]:
    return read_each(items, Message.model_validate)


def _encode_own(messages: Sequence[Message], *, exact: bool = False) -> list[Any]:
    return list(map(compact, messages))


def _is_likely_own(body: Json, messages: list[Json]) -> bool:
    """haymow's format refuses unknown fields, so any such field points to a provider's."""
    return "model" not in body and all(it.keys() <= Message.model_fields.keys() for it in messages)


_OWN = Format(
    title="haymow",
    decode=_decode_own,
    encode=_encode_own,
    signs=Signs(
        roles={"tool"},
        message_keys={"labels", "principal", "extra", "final"},
        block_keys={"extra"},
        block_types={
            *("reasoning", "blob", "link", "resource", "opaque", "tools"),
            *("tool_call", "tool_result"),
        },
        string_blocks=True,
        is_likely=_is_likely_own,
    ),
)
PROVIDERS: dict[str, Format] = {
    quirks.module: import_module(f"haymow.formats.{quirks.module}").FORMAT
    for quirks in QUIRKS.values()
    if quirks.module
}
FORMATS = {"haymow": _OWN, "jsonl": _OWN, **PROVIDERS}
