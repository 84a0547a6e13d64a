"""How one context's memory limit is divided. wasmtime can only limit each memory by itself."""

from dataclasses import dataclass

from haymow.host._bridge import SCRATCH
from haymow.host._grants import Limits

_WASM_PAGE = 1 << 16
_TABLE_ELEMENT = 8
_LARGEST_MEMORY = 1 << 32
_LARGEST_PAGE = 1 << 18
_LARGEST_ARENA = (1 << 31) - 2 * _WASM_PAGE


@dataclass(frozen=True)
class MemoryBudget:
    """The shares of a memory limit, and the layout of the bridge's arena.

    The guest's memories get 15/32, its tables 1/32, the arena 1/4 and the host 1/4.
    """

    memories: int
    tables: int
    each_memory: int
    each_table: int  # In elements.
    page: int  # The most bytes that one reply of the bridge holds.
    last_view: int  # The last view is kept from this address to `arena_base`.
    arena_base: int
    arena_end: int
    result: int  # What the host may allocate for one view.
    batch: int  # The bytes after which a batch of pushes is sent.
    message: int  # The largest packed message.
    checkpoint: int  # The largest saved state.

    @classmethod
    def of(cls, limits: Limits, memories: int, tables: int) -> "MemoryBudget":
        memories, tables = max(memories, 1), max(tables, 1)
        each_memory = min(limits.memory * 15 // 32 // memories, _LARGEST_MEMORY)
        end = min(limits.memory // 4, each_memory, _LARGEST_ARENA)
        page = max(min(end // 64, _LARGEST_PAGE) // 16 * 16, 16)
        last_view = SCRATCH + 2 * page + 64  # Leave room for a page as hex and a reply's header.
        base = last_view + end // 8 // 16 * 16
        # A batch is sent as hex, at twice its size, and may be one message over `batch`.
        room = max(end - base, 0) // 2
        batch = min(room // 4, 1 << 18)
        return cls(
            memories=memories,
            tables=tables,
            each_memory=each_memory,
            each_table=min(limits.memory // 32 // tables // _TABLE_ELEMENT, 1 << 30),
            page=page,
            last_view=last_view,
            arena_base=base,
            arena_end=end,
            result=host_budget(limits),
            batch=batch,
            message=min(limits.message_size, room - 2 * batch),
            checkpoint=room - 2 * batch,
        )


def host_budget(limits: Limits) -> int:
    """What the host may allocate for one value that a guest hands it."""
    return limits.memory // 4
