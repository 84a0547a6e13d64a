"""Taking checkpoints of one thread's instance, as often as they are worth their time."""

import logging
from time import thread_time

from haymow.errors import ClosedError, ThreadNotFoundError, TrapError
from haymow.host import Component, NoCheckpointError, stage_of
from haymow.threads._checkpoints import Contents, keeps_checkpoints, write_checkpoint
from haymow.threads._journal import Journal
from haymow.threads._replay._rebuilding import Follower, SaveCrashedError, checkpoint_key

_log = logging.getLogger("haymow.threads")

# Between turns, one is due when the pushes since the last took this many times as long as saving
# does. So saving adds a fifth to their time, and a killed worker leaves that much to do again.
_PUSHING_PER_SAVE = 5
_FIRST_GUESS_SECONDS = 0.008
_NO_LIMIT = 1 << 32


class Checkpointer:
    """Its times are CPU time, which a busy machine does not stretch."""

    def __init__(self, component: Component) -> None:
        self._stack = checkpoint_key(component)
        self._is_on = stage_of(component).has_checkpoints
        self._journal: Journal | None = None
        self._cost = _FIRST_GUESS_SECONDS

    def note_journal(self, journal: Journal) -> None:
        if self._is_on and self._journal is None:
            # A `CallbackStore`'s journal holds the caller's `callback_args` and the whole history.
            self._is_on = keeps_checkpoints(journal)
            if self._is_on:
                # Not the caller's own, whose fence would keep an abandoned run's lock alive.
                self._journal = Journal(journal.store, journal.scope, journal.id)

    @property
    def is_on(self) -> bool:
        return self._is_on and self._journal is not None

    def is_due(self, follower: Follower, *, is_eager: bool) -> bool:
        cost = self._cost = follower.restore_seconds or self._cost  # Saving takes about as long.
        follower.restore_seconds = 0
        return follower.unsaved_seconds >= cost * (1 if is_eager else _PUSHING_PER_SAVE)

    def pause(self, follower: Follower, rows: int, size: int) -> None:
        """Save the state in the middle of a batch, of which `rows` of this `size` have gone in."""
        if self.is_due(follower, is_eager=True):
            self._save(follower, follower.given + rows, follower.given_bytes + size)

    def save_if_due(self, follower: Follower, *, is_eager: bool = False) -> None:
        """For when the store is not locked, and the instance holds just what is stored.

        With `is_eager`, the next call is likely to need a new instance.
        """
        if not self.is_on or follower.context.closed:
            return
        if follower.saved is None and self.is_due(follower, is_eager=is_eager):
            try:
                self._save(follower, follower.given, follower.given_bytes)
            except SaveCrashedError:
                return
        if follower.saved is not None:
            (length, data), follower.saved = follower.saved, None
            assert self._journal is not None
            assert follower.seen is not None
            try:
                write_checkpoint(self._journal, self._stack, follower.seen, length, data)
            except (ThreadNotFoundError, ClosedError):
                return  # The caller's own work was done before the thread or the store went.

    def _save(self, follower: Follower, length: int, size: int) -> None:
        began, follower.unsaved_seconds = thread_time(), 0
        try:
            follower.saved = length, Contents(size, follower.context.save(_NO_LIMIT)).encode()
        except NoCheckpointError as error:
            _log.info("No checkpoint of %s was taken, because %s.", self._journal, error)
        except TrapError as error:
            self._is_on = False  # Each try would cost a replay.
            _log.warning("No more checkpoints of %s are taken, after: %s", self._journal, error)
            raise SaveCrashedError(str(error)) from None
        self._cost = thread_time() - began
