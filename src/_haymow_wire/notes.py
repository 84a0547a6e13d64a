"""Notes hold what a part's WIT value cannot say. This module keeps each with its own part."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from zlib import crc32

Fields = dict[str, Any]
WitValue = tuple[Any, ...]
Pairs = tuple[tuple[str, str], ...]
Note = dict[str, Any]
Entry = list[Any]  # [kind, checksum] or [kind, checksum, note]


class Codec(NamedTuple):
    """The functions that convert and classify the items of one kind of list."""

    lower: Callable[[Fields], tuple[WitValue, Note]]
    lift: Callable[[WitValue, Note], Fields]
    kind: Callable[[WitValue], str]


def checksum(value: Any, running: int = 0) -> int:
    """CRC-32 of every string, byte list and bool in a WIT value, each followed by a NUL."""
    for item in value if isinstance(value, tuple) else (value,):
        if isinstance(item, str):
            running = crc32(b"\0", crc32(item.encode(), running))
        elif isinstance(item, tuple):
            running = checksum(item, running)
        elif isinstance(item, bytes):
            running = crc32(b"\0", crc32(item, running))
        elif isinstance(item, bool):
            running = crc32(b"true\0" if item else b"false\0", running)
    return running


def stated(part: Fields, *names: str) -> Note:
    """Return a note that holds the named fields of a part, leaving out the empty ones."""
    fields = {name: part[name] for name in names if part.get(name)}
    return {"fields": fields} if fields else {}


def lower_all(parts: Sequence[Fields], codec: Codec) -> tuple[tuple[WitValue, ...], Note]:
    """Lower a list. The note is empty unless some item needs one."""
    raws, notes = [], []
    for part in parts:
        raw, note = codec.lower(part)
        extra = part.get("extra")
        if extra and "hayride" in extra:
            native = codec.lift(raw, note).get("extra", {})
            if "hayride" in native and native["hayride"] == extra["hayride"]:
                extra = {key: value for key, value in extra.items() if key != "hayride"}
        if extra:
            note["extra"] = extra
        raws.append(raw)
        notes.append(note)
    if not any(notes):
        return tuple(raws), {}
    entries = [
        [codec.kind(raw), checksum(raw), *([note] if note else [])]
        for raw, note in zip(raws, notes, strict=True)
    ]
    return tuple(raws), {"parts": entries}


def lift_all(raws: Sequence[WitValue], entries: Sequence[Entry], codec: Codec) -> list[Fields]:
    if not entries:
        return [codec.lift(raw, {}) for raw in raws]
    parts = []
    indexes = _pair(raws, list(map(codec.kind, raws)), [(e[0], e[1]) for e in entries])
    for raw, index in zip(raws, indexes, strict=True):
        note = entries[index][2] if index is not None and len(entries[index]) > 2 else {}
        part = codec.lift(raw, note)
        if part.get("type") == note.get("as", part.get("type")):
            part.update(note.get("fields", ()))
            if "extra" in note:
                part["extra"] = {**part.get("extra", {}), **note["extra"]}
        parts.append(part)
    return parts


_Fingerprint = tuple[str, int]


def _pair(
    raws: Sequence[WitValue], kinds: list[str], sent: list[_Fingerprint]
) -> Sequence[int | None]:
    """Match each returned part to the index that it was sent at, or to None if that is unsure."""
    if kinds == [kind for kind, _ in sent] and len(set(kinds)) == len(kinds):
        return range(len(kinds))  # No two can have changed places, so no checksum is needed.
    found = list(zip(kinds, map(checksum, raws), strict=True))
    if found == sent or _edited_in_place(found, sent):
        return range(len(found))
    paired: list[int | None] = [None] * len(found)
    _pair_groups(found, sent, paired, lambda it: it, largest=len(found))
    # An edited call or result can still be matched if it is the only one of its kind left over. An
    # edited text cannot, because it looks like a text that the component added.
    _pair_groups(
        found, sent, paired, lambda it: it[0] if it[0].startswith("tool") else None, largest=1
    )
    return paired


def _edited_in_place(found: list[_Fingerprint], sent: list[_Fingerprint]) -> bool:
    if [kind for kind, _ in found] != [kind for kind, _ in sent]:
        return False
    changed = [(now, then) for now, then in zip(found, sent, strict=True) if now != then]
    return {now for now, _ in changed}.isdisjoint(then for _, then in changed)


def _pair_groups(
    found: list[_Fingerprint],
    sent: list[_Fingerprint],
    paired: list[int | None],
    key: Callable[[_Fingerprint], object],
    largest: int,
) -> None:
    groups: dict[object, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    taken = set(paired)
    for index, fingerprint in enumerate(found):
        if paired[index] is None:
            groups[key(fingerprint)][0].append(index)
    for index, fingerprint in enumerate(sent):
        if index not in taken:
            groups[key(fingerprint)][1].append(index)
    groups.pop(None, None)
    for here, there in groups.values():
        if len(here) == len(there) <= largest:
            for index, origin in zip(here, there, strict=True):
                paired[index] = origin
