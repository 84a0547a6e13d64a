"""Finding the start of a Codex rollout that goes on from another file, as a fork does."""

import glob
from pathlib import Path

from haymow._transcripts._dialects import Items
from haymow._transcripts._json_values import JsonReader
from haymow._transcripts._spelling import respell
from haymow.errors import MessageError

_FOLDERS = ("sessions", "archived_sessions")


def inherited(items: Items, path: Path | None) -> Items:
    """The records that come before these in other files. `path` is their own file, if any."""
    chain: list[tuple[Path, Items, int]] = []
    while base := _base_of(items):
        id, end = base
        path = _find(id, path)
        if any(path == earlier for earlier, _, _ in chain):
            raise MessageError(f"the rollouts that it goes on from lead back to {path}.")
        items = _records(path)
        chain.append((path, items, end))
    found: Items = []
    for path, items, end in reversed(chain):
        records = [*found, *items]
        ordinals = [_ordinal(record, at) for at, (_, record) in enumerate(records)]
        if max(ordinals, default=-1) < end - 1:
            raise MessageError(f"it goes on from record {end:,} of {path}, which ends before that.")
        found = [it for it, ordinal in zip(records, ordinals, strict=True) if ordinal < end]
    return found


def _base_of(items: Items) -> tuple[str, int] | None:
    match items[:1]:
        case [(place, {"type": "session_meta", "payload": {"history_base": base}})] if base:
            match base:
                case {"thread_id": str(id), "end_ordinal_exclusive": int(end)} if id:
                    return id, end
            raise MessageError(
                f'{place}: "history_base" needs a "thread_id" and an "end_ordinal_exclusive".'
            )
    return None


def _ordinal(record: object, position: int) -> int:
    match record:
        case {"ordinal": int(ordinal)}:
            return ordinal
    return position


def _find(id: str, beside: Path | None) -> Path:
    if beside is not None and id.replace("-", "").isalnum():
        beside = beside.absolute()
        home = next((it.parent for it in beside.parents if it.name in _FOLDERS), None)
        folders = [home / name for name in _FOLDERS] if home else []
        # A name is `rollout-TIME-THREAD.jsonl`, or after a revert `rollout-TIME-THREAD_ID.jsonl`.
        name = f"{glob.escape(id)}.jsonl"
        for folder, depth in [(beside.parent, ""), *((it, "**/") for it in folders)]:
            for pattern in (f"*[-_]{name}", name):
                if found := sorted(it for it in folder.glob(depth + pattern) if it.is_file()):
                    return found[0]
    raise MessageError(
        f"this log of Codex goes on from the rollout {id[:80]!r}, which was not found. Name the "
        "file where Codex left it, or put that rollout in the same folder."
    )


def _records(path: Path) -> Items:
    records: Items = []
    try:
        with open(path, "rb") as file:
            reader = JsonReader(file)
            while reader.peek():
                records.append((f"{path.name}, line {reader.line}", respell(reader.value())))
    except (MessageError, OSError) as error:
        raise MessageError(f"it goes on from {path}, which cannot be read: {error}") from None
    return records
