"""Converts between messages, WIT values, and flat buffers in the canonical ABI's layout."""

from haymow.host._buffers._flat import BadBufferError, OverBudgetError, Source, writer
from haymow.host._buffers._footprint import MOST_GROWTH, footprint, strings_in
from haymow.host._buffers._messages import to_messages, to_wit
from haymow.host._buffers._packing import HEADER_ROOM, PackedMessages, pack, pack_whole

__all__ = [
    "HEADER_ROOM",
    "MOST_GROWTH",
    "BadBufferError",
    "OverBudgetError",
    "PackedMessages",
    "Source",
    "footprint",
    "pack",
    "pack_whole",
    "strings_in",
    "to_messages",
    "to_wit",
    "writer",
]
