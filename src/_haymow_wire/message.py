"""Maps a whole message to and from a WIT value. An envelope carries what WIT has no field for."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from _haymow_wire.content import v60, v61
from _haymow_wire.jsontext import dumps
from _haymow_wire.notes import Entry, Fields, WitValue
from _haymow_wire.values import is_final_by_default

VERSIONS = ("0.0.60", "0.0.61", "0.0.62", "0.0.63", "0.0.64", "0.0.65")

_FORMAT = 1
# A component may change an envelope in any way, and reading it can then raise these.
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


@cache
def has_final(version: str) -> bool:
    """Whether this version's message has the field `final`."""
    return tuple(map(int, version.split("."))) >= (0, 0, 63)


def lower(message: Fields, version: str) -> WitValue:
    role, parts = str(message["role"]), message["content"]
    if version == "0.0.60":
        (content, envelope), seal = v60.lower(parts), v60.seal
    else:
        (content, envelope), seal = v61.lower(parts), v61.seal
    for name in ("labels", "extra"):
        if message.get(name):
            envelope[name] = message[name]
    if message.get("principal") is not None:
        envelope["principal"] = message["principal"]
    usual = _is_answer(role, parts)
    final = message.get("final", usual)
    if final != usual and not has_final(version):
        envelope["final"] = final
    if envelope:
        content += (seal(dumps({"v": _FORMAT, **envelope})),)
    return (role, content, final) if has_final(version) else (role, content)


def lift(raw: WitValue, version: str, *, envelopes: bool = True) -> Fields:
    """Convert any WIT message to fields.

    A damaged envelope is ignored, and so is every envelope if `envelopes` is false.
    """
    unseal = v60.unseal if version == "0.0.60" else v61.unseal
    content, sealed = [], []
    for part in raw[1]:
        if (text := unseal(part)) is None:
            content.append(part)
        elif envelopes:
            sealed.append(text)
    if sealed:
        with suppress(*_DAMAGE):
            return _assemble(raw, version, content, *_open(sealed))
    return _assemble(raw, version, content, {}, ())


def marks_on(raw: WitValue, version: str) -> list[str]:
    """A message's labels if it may have a mark, found without decoding its content."""
    unseal = v60.unseal if version == "0.0.60" else v61.unseal
    sealed = [text for part in raw[1] if (text := unseal(part)) and '"haymow:' in text]
    with suppress(*_DAMAGE):
        return [it for it in _open(sealed)[0].get("labels", ()) if isinstance(it, str)]
    return []


def _open(sealed: list[str]) -> tuple[Fields, list[Entry]]:
    """Merge a message's envelopes. It has several if a component joined messages."""
    fields: Fields = {}
    entries: list[Entry] = []
    for text in sealed:
        envelope = json.loads(text)
        if envelope["v"] != _FORMAT:
            continue
        entries += envelope.get("parts", ())
        if "labels" in envelope:
            fields.setdefault("labels", []).extend(envelope["labels"])
        for name in ("principal", "extra", "final"):
            if name in envelope:
                fields.setdefault(name, envelope[name])
    return fields, entries


def _assemble(
    raw: WitValue, version: str, content: list[WitValue], fields: Fields, entries: Sequence[Entry]
) -> Fields:
    parts = (v60.lift if version == "0.0.60" else v61.lift)(content, entries)
    final = raw[2] if has_final(version) else fields.get("final", _is_answer(raw[0], parts))
    return {**fields, "role": raw[0], "content": parts, "final": final}


def _is_answer(role: str, parts: Sequence[Fields]) -> bool:
    return is_final_by_default(role, [part["type"] for part in parts])
