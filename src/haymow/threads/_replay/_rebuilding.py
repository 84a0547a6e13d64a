"""Giving a journal to an instance, page by page, and naming the message that prevents it."""

import copy
import hashlib
import json
import logging
import time
from collections.abc import Sequence
from typing import Protocol, TypeVar

from haymow._terminal import size_text
from haymow.errors import ContextError, HaymowError, LimitError, MessageError, TrapError
from haymow.host import Component, NoCheckpointError, Reading, renumber, stage_of
from haymow.messages import Message
from haymow.threads._checkpoints import Contents, read_checkpoint
from haymow.threads._journal import EncodedMessages, Journal, Page
from haymow.threads._rows import history_index, policy_of, push_rows

_log = logging.getLogger("haymow.threads")

E = TypeVar("E", bound=HaymowError)

# After this many replays that a rewrite has cut short, the journal is read in one piece.
_PAGED_TRIES = 2
_HELD_BACK_BYTES = 1 << 20
# A long batch pauses for a checkpoint this many rows before its end, so that a `pop` leaves that.
_PAUSE_ROWS = 8


def reworded(error: E, text: str) -> E:
    """The same kind of error, with the same details, under another text."""
    other = copy.copy(error)
    other.args = (text,)
    return other


def is_timeout(error: TrapError) -> bool:
    return isinstance(error, LimitError) and error.limit == "timeout"


class SaveCrashedError(TrapError):
    """The instance was lost in taking a checkpoint. A new one will not be asked for any."""


class Saver(Protocol):
    @property
    def is_on(self) -> bool: ...

    def pause(self, follower: "Follower", rows: int, size: int) -> None: ...


class Follower:
    """An instance that has been given the first `given` messages of the journal as of `seen`."""

    def __init__(self, component: Component, secret: str, saver: Saver | None) -> None:
        self._saver = saver
        self.name = stage_of(component).stack_name
        self.policy = policy_of(component)
        self.context, self._secret = stage_of(component).open(secret), secret
        self.given = 0
        self.seen: Page | None = None
        self.given_bytes = 0
        self.largest_row = 0
        self.restored = 0  # How many of them came by a checkpoint.
        self.restore_seconds = 0.0
        self.unsaved_seconds = 0.0  # What pushing took, of those that no checkpoint covers.
        self.saved: tuple[int, bytes] | None = None  # A checkpoint to store, and its length.
        self.accepted = 0  # Of the latest batch, at least this many went in.

    def can_take(self, page: Page) -> bool:
        """Whether the page's rows come right after those that it has."""
        unchanged = page.unchanged_since(self.seen) if self.seen else 0
        is_same = not self._secret or self._secret == page.header.secret
        return is_same and not self.context.closed and page.start == self.given <= unchanged

    def take(self, journal: Journal, page: Page, *, is_replay: bool = False) -> None:
        """Push the page's rows. After a failure, the instance is of no more use."""
        if page.rows:
            # The first read can reuse the objects of one batch, and most views keep the newest.
            is_last = page.end == page.length
            self.push(
                journal.decode(page), page.rows, is_history=is_replay and is_last, is_last=is_last
            )
            self.context.skip_edits()
        self.advance(page, page.rows)

    def push(
        self,
        messages: list[Message],
        rows: Sequence[str],
        *,
        is_history: bool = False,
        is_last: bool = True,
    ) -> None:
        """Push messages, which are stored as `rows`, without counting them as given yet."""
        cut = len(messages) - _PAUSE_ROWS
        if cut < _PAUSE_ROWS or not (is_last and self._saver and self._saver.is_on):
            self._push(messages, 0, is_history)
            return
        self._push(messages[:cut], 0, False)
        self._saver.pause(self, cut, sum(map(len, rows[:cut])))
        self._push(messages[cut:], cut, False)

    def _push(self, messages: list[Message], before: int, is_history: bool) -> None:
        began = time.thread_time()
        try:
            push_rows(self.context, messages, self.policy, is_history=is_history)
        except (ContextError, MessageError) as error:
            renumber(error, range(before, before + len(messages)))
            raise
        finally:
            self.accepted = before + self.context.accepted
        self.unsaved_seconds += time.thread_time() - began

    def advance(self, page: Page, rows: Sequence[str]) -> None:
        """Note that it has been given these rows too, and that `page` shows the journal."""
        sizes = list(map(len, rows))
        self.given += len(sizes)
        self.given_bytes += sum(sizes)
        self.largest_row = max(self.largest_row, max(sizes, default=0))
        self.seen = page.without_rows()

    def read(self, journal: Journal) -> Reading:
        self.context.logged_as = str(journal), {"scope": journal.scope, "id": journal.id}
        try:
            return self.context.read()
        except TrapError as error:
            raise self._unreadable(error, journal) from None

    def _unreadable(self, error: TrapError, journal: Journal) -> TrapError:
        # A guest that is refused memory can crash in any way, so the cause is not always named.
        limit = error.limit if isinstance(error, LimitError) else "memory"
        return reworded(
            error,
            f"The view of {journal} cannot be read: {self.name} fails on its {self.given:,} "
            f"messages ({size_text(self.given_bytes)}). Nothing is lost, and history() works. If "
            f"the view has grown too large, raise Limits({limit}=...), open the thread with a "
            f'component that keeps less, such as "window", or shorten it with pop() or replace(). '
            f"{error}",
        )


def open_with(
    component: Component, batch: EncodedMessages, secret: str, saver: Saver | None = None
) -> Follower:
    """A new instance that has accepted messages which are not stored yet."""
    follower = Follower(component, secret, saver)
    try:
        follower.push(batch.messages, batch.rows, is_history=True)
    except BaseException as error:
        follower.context.discard()
        if not isinstance(error, SaveCrashedError):
            raise
        return open_with(component, batch, secret)
    return follower


def next_page(
    journal: Journal,
    start: int,
    *,
    upto: int | None = None,
    hold_back: int = 0,
    whole: bool = False,
) -> tuple[Page, bool]:
    """The rows to push next, and whether they are the last.

    They end at `upto`, or up to `hold_back` small messages before the journal does.
    """
    page = journal.read(start) if whole else journal.read_page(start)
    if upto is not None and page.end >= upto:
        return page.until(upto), True
    if page.end < page.length:
        return page, False
    end, size = page.end, 0
    for row in reversed(page.rows[-hold_back:] if hold_back else ()):
        if (size := size + len(row)) > _HELD_BACK_BYTES:
            break
        end -= 1
    return page.until(end), True


def checkpoint_key(component: Component) -> str:
    """Equal for stacks that a journal brings to the same state, which its answers are part of."""
    facts = json.dumps([stage_of(component).identity, policy_of(component)])
    return hashlib.sha256(facts.encode()).hexdigest()


def _restore(
    component: Component, journal: Journal, upto: int | None, saver: Saver | None
) -> Follower | None:
    """A new instance with the state of the latest checkpoint, if there is one that it takes."""
    stage = stage_of(component)
    found = stage.has_checkpoints and read_checkpoint(journal, checkpoint_key(component), upto)
    if not found:
        return None
    follower = Follower(component, found.page.header.secret, saver)
    began = time.thread_time()
    try:
        contents = Contents.decode(found.data, sum(it.grants.limits.memory for it in stage.stack))
        if contents is None:
            raise NoCheckpointError("another version of haymow made it")
        follower.context.restore(contents.state)
    except BaseException as error:
        follower.context.discard()
        if not isinstance(error, NoCheckpointError | TrapError):
            raise
        _log.warning("Ignoring a checkpoint of %s: %s", journal, error)
        return None
    follower.given = follower.restored = found.length
    follower.given_bytes, follower.seen = contents.journal_bytes, found.page
    follower.largest_row = len(contents.state) // 2  # About what its view takes.
    follower.restore_seconds = time.thread_time() - began
    return follower


def _secret(component: Component, journal: Journal) -> str:
    """Only a redactor needs it, so other stacks are spared the read."""
    return journal.read().header.secret if stage_of(component).redactors_identity else ""


def replay(
    component: Component,
    journal: Journal,
    reason: str,
    *,
    upto: int | None = None,
    hold_back: int = 0,
    use_checkpoint: bool = True,
    saver: Saver | None = None,
) -> Follower:
    """A new instance that has been given the journal. `reason` is for the log."""
    began, rewrites = time.monotonic(), 0
    # A batch does not say which message was at fault. So after a crash, those from this one on go
    # in one at a time. That may even succeed, if only the batch as a whole ran out of memory.
    suspect: int | None = None
    while True:
        follower = _restore(component, journal, upto, saver) if use_checkpoint else None
        follower = follower or Follower(component, _secret(component, journal), saver)
        is_done = False
        try:
            while not is_done:
                whole = rewrites >= _PAGED_TRIES
                page, is_last = next_page(
                    journal, follower.given, upto=upto, hold_back=hold_back, whole=whole
                )
                if not follower.can_take(page):
                    rewrites += 1
                    use_checkpoint &= rewrites < _PAGED_TRIES
                    break
                if follower.restored:
                    # Only a replay from the start can tell that a fault is the message's.
                    if not (use_checkpoint := _takes(follower, journal, page)):
                        break
                elif (crashed_at := _take_or_blame(follower, journal, page, suspect)) is not None:
                    suspect = crashed_at
                    break
                is_done = is_last
        finally:
            if not is_done:
                follower.context.discard()
        if is_done:
            if follower.given:
                _log_replay(journal, follower, reason, time.monotonic() - began)
            return follower


def earlier_view(
    component: Component, journal: Journal, upto: int, *, use_checkpoint: bool = True
) -> list[Message] | None:
    """The view after the first `upto` rows, or None if there are fewer."""
    follower = replay(component, journal, "earlier view", upto=upto, use_checkpoint=use_checkpoint)
    try:
        return follower.read(journal).view if follower.given == upto else None
    except TrapError as error:
        if not follower.restored or is_timeout(error):
            raise
    finally:
        follower.context.discard()
    return earlier_view(component, journal, upto, use_checkpoint=False)


def _takes(follower: Follower, journal: Journal, page: Page) -> bool:
    try:
        follower.take(journal, page, is_replay=True)
    except (ContextError, TrapError, MessageError):
        return False
    return True


def _take_or_blame(
    follower: Follower, journal: Journal, page: Page, suspect: int | None
) -> int | None:
    """Push a page. If a batch crashes, return the position from which to go one at a time."""
    batch = page if suspect is None else page.until(suspect)
    try:
        follower.take(journal, batch, is_replay=True)
    except ContextError as error:
        raise _blame(error, follower, journal, page, page.start + error.accepted) from None
    except (MessageError, TrapError):
        # Always before an earlier suspect, so that the tries come to an end.
        return min(page.start + follower.accepted, batch.end - 1)
    for position in range(batch.end, page.end):
        try:
            follower.take(journal, page.one(position))
        except (ContextError, TrapError, MessageError) as error:
            raise _blame(error, follower, journal, page, position) from None
    return None


def _blame(error: E, follower: Follower, journal: Journal, page: Page, position: int) -> E:
    [message] = journal.decode(page.one(position))
    index = history_index(journal.rows(), position)
    name = error.component if isinstance(error, ContextError) else follower.name
    advice = "open it with another component, or repair it with history(), pop() and replace()."
    if isinstance(error, LimitError):  # The message may be as good as any other.
        advice = f"open it with a higher Limits({error.limit}=...), or with another component."
    elif type(error) is TrapError:
        advice += " If it is short of memory, raise Limits(memory=...)."
    blamed = reworded(
        error,
        f"{name} cannot take stored message {index} (role {message.role}) of {journal}. "
        f"The journal is untouched: {advice} {error}",
    )
    if isinstance(blamed, ContextError):
        blamed.accepted = 0  # It counts the caller's new messages, not stored ones.
    return blamed


def _log_replay(journal: Journal, follower: Follower, reason: str, seconds: float) -> None:
    pushed, restored = follower.given - follower.restored, follower.restored
    facts = {"reason": reason, "messages": pushed, "restored": restored, "seconds": seconds}
    _log.info(
        "Replayed %d messages of %s into %s in %.3f s (%s)%s.",
        *(pushed, journal, follower.name, seconds, reason),
        f", after a checkpoint of {restored}" if restored else "",
        extra={"replay": {"scope": journal.scope, "id": journal.id, **facts}},
    )
