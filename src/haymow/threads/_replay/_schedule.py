"""When a checkpoint is worth its time, and how much of the file it may take."""

# Each is a little under the tenth that is promised, since neither cost is known in advance.
_SHARE_OF_TIME = 1 / 13
_SHARE_OF_BYTES = 1 / 11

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
        self._least_room = 0

    def note_call(self, seconds: float) -> None:
        self._credit += seconds * _SHARE_OF_TIME

    def note_instance(self, restore_seconds: float | None) -> None:
        """A new one has begun. If it was restored, saving will take about as long as that."""
        self._least_room = 0  # Its journal may be shorter.
        if restore_seconds is not None:
            self._cost = restore_seconds + _COMMIT_SECONDS

    def note_try(self, seconds: float, room: int, *, was_kept: bool) -> None:
        # What a long replay earned is not spent on a run of checkpoints.
        self._cost, self._credit = seconds, min(self._credit - seconds, 0)
        self._least_room = 0 if was_kept else room + room // 4

    def is_due(self, saves_seconds: float, room: int, view_bytes: int, *, is_last: bool) -> bool:
        """`saves_seconds` is what a reopening would spend on messages that no checkpoint covers.

        The last chance, before the instance is freed, delays no turn, so it needs no credit.
        """
        return (
            (is_last or self._credit >= self._cost)
            and saves_seconds >= self._cost / 4
            and room >= max(self._least_room, view_bytes * _COMPRESSED)
        )
