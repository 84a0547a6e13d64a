"""Taking checkpoints of one thread's instance."""

import logging
import time

from haymow.errors import ClosedError, ThreadNotFoundError, TrapError
from haymow.host import Component, NoCheckpointError, stage_of
from haymow.threads._checkpoints import Contents, keeps_checkpoints, write_checkpoint
from haymow.threads._journal import Journal
from haymow.threads._replay._rebuilding import Follower, checkpoint_key
from haymow.threads._replay._schedule import Schedule, room_beside

_log = logging.getLogger("haymow.threads")

# A state that would have to compress further is as large as the journal, and would save no time.
_MOST_COMPRESSION = 11


class Checkpointer:
    def __init__(self, component: Component) -> None:
        self._stack = checkpoint_key(component)
        self._is_on = stage_of(component).has_checkpoints
        self._schedule = Schedule()
        self._journal: Journal | None = None

    def note_call(self, journal: Journal, seconds: float) -> None:
        if self._is_on and self._journal is None:
            # A `CallbackStore`'s journal holds the caller's `callback_args` and the whole history.
            self._is_on = keeps_checkpoints(journal)
            if self._is_on:
                # Not the caller's own, whose fence would keep an abandoned run's lock alive.
                self._journal = Journal(journal.store, journal.scope, journal.id)
        self._schedule.note_call(seconds)

    def note_instance(self, follower: Follower) -> None:
        self._schedule.note_instance()
        if follower.restored:
            self._schedule.note_restore(follower.restore_seconds, follower.unsaved_seconds)

    def save_if_due(self, follower: Follower, view_bytes: int, *, is_last: bool = False) -> None:
        if not self._is_on or self._journal is None or follower.context.closed:
            return
        room = room_beside(follower.given_bytes)
        if self._schedule.is_due(follower.unsaved_seconds, room, view_bytes, is_last=is_last):
            began = time.perf_counter()
            was_kept = self._save(self._journal, follower, room)
            self._schedule.note_try(time.perf_counter() - began, room, was_kept=was_kept)
            if was_kept:
                follower.unsaved_seconds = 0

    def _save(self, journal: Journal, follower: Follower, room: int) -> bool:
        assert follower.seen is not None
        try:
            state = follower.context.save(room * _MOST_COMPRESSION)
            data = Contents(follower.given_bytes, state).encode()
            return write_checkpoint(journal, self._stack, follower.seen, follower.given, data, room)
        except NoCheckpointError as error:
            _log.info("No checkpoint of %s was taken, because %s.", journal, error)
        except TrapError as error:
            self._is_on = False  # Each try would cost a replay.
            _log.warning("No more checkpoints of %s are taken, after: %s", journal, error)
        except (ThreadNotFoundError, ClosedError):
            pass  # The caller's own work was done before the thread or the store went.
        return False
