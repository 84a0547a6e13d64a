"""Packs messages for a push, and refuses any that is too large before the first one is sent."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from _haymow_wire import WitValue
from haymow._terminal import size_text
from haymow._wasm.wit import Record
from haymow.errors import MessageError
from haymow.host._budget import MemoryBudget
from haymow.host._buffers._flat import writer
from haymow.host._grants import Limits

# A buffer starts with this much room for its 16-byte header. To resume a batch the header is sent
# again, as 32 hex digits, which must not overwrite the first record.
HEADER_ROOM = 32
_MOST_MESSAGES = 512


class PackedMessages(NamedTuple):
    raws: Sequence[WitValue]
    buffer: bytearray  # Room for the header, a record for each message, then their data.
    read_as: Sequence[Any] = ()  # The objects that the next read reuses for unchanged messages.


def pack_whole(
    raws: Sequence[WitValue], read_as: Sequence[Any], message: Record, budget: MemoryBudget
) -> PackedMessages | None:
    """Pack one batch that the bridge can keep as its last view, or return None if it is too big."""
    write, size, origin = writer(message), message.size, budget.arena_base
    room = min(origin - budget.last_view, budget.message)
    buffer = bytearray(HEADER_ROOM + size * len(raws))
    for index, raw in enumerate(raws):
        write(buffer, origin, HEADER_ROOM + size * index, raw)
        if len(buffer) > room:
            return None
    return PackedMessages(raws, buffer, read_as)


def pack(
    raws: Sequence[WitValue], message: Record, budget: MemoryBudget, limits: Limits
) -> list[PackedMessages]:
    write, size, origin = writer(message), message.size, budget.arena_base
    if len(raws) == 1:  # A single message, the usual case, skips the batching below.
        buffer = bytearray(HEADER_ROOM + size)
        write(buffer, origin, HEADER_ROOM, raws[0])
        if (taken := len(buffer) - HEADER_ROOM - size) > budget.message:
            raise _too_large("The message", taken, budget, limits)
        return [PackedMessages(raws, buffer)]
    most = max(min(_MOST_MESSAGES, budget.batch // size // 2), 1)
    batches, first = [], 0
    while first < len(raws):
        chosen = raws[first : first + most]
        buffer = bytearray(HEADER_ROOM + size * len(chosen))
        count = 0
        for raw in chosen:
            before = len(buffer)
            write(buffer, origin, HEADER_ROOM + size * count, raw)
            if len(buffer) - before > budget.message:
                which = f"messages[{first + count}]"
                raise _too_large(which, len(buffer) - before, budget, limits)
            count += 1
            if len(buffer) > budget.batch:
                break
        batches.append(PackedMessages(chosen[:count], buffer))
        first += count
    return batches


def _too_large(which: str, size: int, budget: MemoryBudget, limits: Limits) -> MessageError:
    limit = "message_size" if size > limits.message_size else "memory"
    return MessageError(
        f"{which} takes {size:,} bytes, and the limit {limit} allows"
        f" {size_text(limits.message_size if limit == 'message_size' else budget.message)} for one."
        f" Send less, or raise Limits({limit}=...)."
    )
