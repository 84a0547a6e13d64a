"""Estimates of what an instance takes. wasmtime does not tell how large a component has grown."""

import ctypes
import sys
from collections.abc import Sequence

from haymow.messages import Message, Text

# These figures were fitted to the built-ins on real conversations. To check them, compare with the
# memory of an open thread in benchmarks/bench_threads.py.
_STAGE = 2 << 20  # A Python guest that has been called a few times.
# As a stage meets more kinds of message, it runs more of its code and copies those pages.
_WARMING_PER_BYTE, _MOST_WARMING = 16, 5 << 18
_MESSAGE = 500  # A message's objects, beside its text.
_QUICKLY_MEASURED = 64
_CALLER = 1 << 18  # A Python thread's stack, and what the allocator keeps for it.

# Memory that a guest has once needed is never given back. On its way in, a message is there as
# digits, as bytes and as the guest's objects. A view is held by the guest, the bridge and the host.
# Saving a checkpoint takes about as many again, in one stage.
_COPIES = 4

# Below this peak, a new instance would save too little to be worth a replay.
_SWOLLEN_BYTES = 1 << 20
_SWOLLEN_RATIO = 4

_DESCRIPTORS_PER_STAGE = 2
_DESCRIPTORS_IF_UNKNOWN = 8192


def most_stages() -> int:
    """How many may be open, so that half of the process's file descriptors stay free."""
    limit = _DESCRIPTORS_IF_UNKNOWN
    if sys.platform != "win32":
        import resource

        # The host raises the soft limit as it needs to.
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        limit = limit if hard == resource.RLIM_INFINITY else hard
    return limit // 2 // _DESCRIPTORS_PER_STAGE


def return_free_memory() -> None:
    """glibc has a heap for each of many threads, and each keeps the most that it ever needed."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def room_for_instances(max_memory: int, callers: int) -> int:
    """What is left beside so many Python threads. A pool's stay, with their memory, when idle."""
    return max(max_memory - callers * _CALLER, max_memory // 2)


def usual_size(stages: int) -> int:
    """A guess for when no instance has been seen."""
    return stages * (_STAGE + _MOST_WARMING)


class Growth:
    """One instance's peak: the size of the largest view or message that has passed through it."""

    def __init__(self, largest_row: int, given_bytes: int = 0, kept_rows: int = 0) -> None:
        """Of the rows that the instance was built with: the largest, the size of all, and how many
        it may have kept, which is none or all.
        """
        self._peak = self._peak_when_built = largest_row
        self._view: int | None = None
        # Of the last view that was measured. Each message is kept, so that its id is not reused.
        self._sizes: dict[int, tuple[int, Message]] = {}
        self._given = given_bytes
        self._given_since_view = given_bytes + _MESSAGE * kept_rows if kept_rows else 0

    def note_rows(self, rows: Sequence[str]) -> None:
        size = sum(map(len, rows))
        self._given += size
        self._given_since_view += size + _MESSAGE * len(rows)
        self._peak = max(self._peak, max(map(len, rows), default=0))

    def note_view(self, view: Sequence[Message]) -> None:
        # Measuring a long view on every turn would take longer than reading it.
        is_stale = self._given_since_view > (self._view or 0) // 8
        if self._view is None or is_stale or len(view) < _QUICKLY_MEASURED:
            known = self._sizes
            self._sizes = {id(it): known.get(id(it)) or (_message_size(it), it) for it in view}
            self._view = sum([self._sizes[id(it)][0] for it in view])
            self._given_since_view = 0
            self._peak = max(self._peak, self._view)

    def instance_size(self, stages: int, *, is_saved: bool) -> int:
        warming = min(_WARMING_PER_BYTE * self._given, _MOST_WARMING)
        # What has not been read yet may all be in the next view.
        held = _COPIES * max(self._peak, self._given_since_view)
        return stages * (_STAGE + warming) + (stages + is_saved) * held

    @property
    def is_swollen(self) -> bool:
        """Whether its view has shrunk to a fraction of its peak.

        An instance that was built with so large a message is not, or it would be replaced on every
        call, by another just as large.
        """
        if self._view is None:
            return False
        needed = max(_SWOLLEN_RATIO * self._view, 2 * self._peak_when_built)
        return self._peak > max(needed, _SWOLLEN_BYTES)


def _message_size(message: Message) -> int:
    content = message.content
    if len(content) == 1 and type(part := content[0]) is Text:
        return _MESSAGE + len(part.text)
    return _MESSAGE + _size(content)


def _size(value: object) -> int:
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, dict):
        return sum(map(_size, value.values()))
    if isinstance(value, list | tuple):
        return sum(map(_size, value))
    return _size(getattr(value, "__dict__", ""))
