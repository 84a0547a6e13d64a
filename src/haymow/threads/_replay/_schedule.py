"""When a checkpoint is worth its time, and how much of the file it may take."""

# Each is a little under the tenth that is promised, since neither cost is known in advance.
_SHARE_OF_TIME = 1 / 13
_SHARE_OF_BYTES = 1 / 11

_LEAST_ROOM = 4096  # A database grows by whole pages.
_FIRST_GUESS_SECONDS = 0.005
_COMMIT_SECONDS = 0.001
# A state holds about what its view does, and text compresses to no less than this share.
_COMPRESSED = 1 / 3


def room_beside(journal_bytes: int) -> int:
    """What all of a thread's checkpoints may take."""
    return int(journal_bytes * _SHARE_OF_BYTES)


class Schedule:
    """The time of a thread's calls earns credit, and each try at a checkpoint spends it."""

    def __init__(self) -> None:
        self._cost = _FIRST_GUESS_SECONDS
        self._credit = 0.0
        self._least_room = _LEAST_ROOM

    def note_call(self, seconds: float) -> None:
        self._credit += seconds * _SHARE_OF_TIME

    def note_instance(self) -> None:
        self._least_room = _LEAST_ROOM  # Its journal may be shorter than the last one's.

    def note_restore(self, seconds: float, tail_seconds: float) -> None:
        """`tail_seconds` went on the messages after the checkpoint."""
        self._cost = seconds + _COMMIT_SECONDS  # Saving takes about as long.
        # A thread that is evicted between turns never earns enough, and would pay this every time.
        if tail_seconds >= self._cost:
            self._credit = max(self._credit, self._cost)

    def note_try(self, seconds: float, room: int, *, was_kept: bool) -> None:
        # What a long replay earned is not spent on a run of checkpoints.
        self._cost, self._credit = seconds, min(self._credit - seconds, 0)
        self._least_room = _LEAST_ROOM if was_kept else room + room // 4

    def is_due(self, saves_seconds: float, room: int, view_bytes: int, *, is_last: bool) -> bool:
        """`saves_seconds` is what a reopening would spend on messages that no checkpoint covers.

        The last chance, before the instance is freed, delays no turn, so it needs no credit.
        """
        return (
            (is_last or self._credit >= self._cost)
            and saves_seconds >= self._cost / 4
            and room >= max(self._least_room, view_bytes * _COMPRESSED)
        )
