"""One run of an agent on a thread. While it is under way, it has the lock and makes the writes."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass
from typing import TypeAlias

from haymow._offload import offload
from haymow.errors import BusyError, ThreadNotFoundError
from haymow.messages import Message
from haymow.threads import (
    AsyncThread,
    Hold,
    Thread,
    aacquire_lock,
    acquire_lock,
    bound_to,
    created_at,
    describe_thread,
    sync_of,
    thread_key,
)

AnyThread: TypeAlias = Thread | AsyncThread

DEFAULT_WAIT = 30.0
# The seconds for which releasing a lock may block the event loop, which is enough for one commit.
# If the store takes longer, the release finishes in the background.
_LONGEST_BLOCK = 0.5


class Run:
    """A run's lock and writes. They fail if the thread is deleted and made again under its id.

    It may begin again after it has ended, since some frameworks go on after what looked like the
    end. Between the two, its writes raise `BusyError`.
    """

    def __init__(self, thread: AnyThread, wait: float = DEFAULT_WAIT) -> None:
        self._given, self._wait = thread, wait
        self.thread = sync_of(thread)
        self.created: str | None = None
        self._is_identified = False
        self._hold: Hold | None = None
        self._caller: Context | None = None
        self._until_end = ExitStack()
        self._releasing: threading.Thread | None = None

    @property
    def is_under_way(self) -> bool:
        return self._hold is not None

    def identify(self) -> None:
        """Note which thread has this id now. A run that takes no lock needs only this."""
        if not self._is_identified:
            self.created, self._is_identified = created_at(self.thread), True

    def begin(self) -> None:
        """Wait for the thread's lock, unless this run has it."""
        if self._hold is None:
            self.identify()
            context = self._context_to_wait_in() or copy_context()
            self._take(context.run(acquire_lock, sync_of(self._given), self._wait))

    async def abegin(self) -> None:
        """`begin`, waiting on the event loop."""
        if self._hold is not None:
            return
        # The thread is identified while the lock is awaited. Doing it first would let later runs
        # overtake this one, and doing it afterwards would miss a deletion during the wait.
        identifying = asyncio.ensure_future(offload(self.identify))
        identifying.add_done_callback(lambda done: done.cancelled() or done.exception())
        locking = aacquire_lock(sync_of(self._given), self._wait)
        context = self._context_to_wait_in()
        try:
            self._take(
                await (asyncio.create_task(locking, context=context) if context else locking)
            )
            await identifying
        except BaseException:
            identifying.cancel()
            await self.aend()
            raise

    def end(self) -> None:
        self._release(self._let_go())

    async def aend(self) -> None:
        if (hold := self._let_go()) or self._releasing:
            await offload(self._release, hold)

    def end_from_callback(self) -> None:
        """End the run from a synchronous callback that a framework calls on the event loop."""
        if hold := self._let_go():
            releasing = threading.Thread(target=hold.release, name="haymow-release")
            releasing.start()
            self._releasing = releasing
            releasing.join(_LONGEST_BLOCK)

    def store(self, messages: Sequence[Message]) -> None:
        self._check()
        try:
            if messages:
                self.thread.extend(messages)
        except BusyError:
            self._check()  # If the lock was lost because the thread was deleted, say that instead.
            raise

    def view(self) -> list[Message]:
        self._check()
        return self.thread.messages()

    async def aview(self) -> list[Message]:
        if isinstance(self._given, Thread):
            return await offload(self.view)
        await offload(self._check)
        with self.current():
            return await self._given.messages()

    def current(self) -> AbstractContextManager[None]:
        """Share the run's lock with the user's code: its writes and `thread.lock()` do not wait."""
        return self._hold.current() if self._hold else nullcontext()

    @contextmanager
    def calling_out(self, is_open: Callable[[], bool] = lambda: True) -> Iterator[None]:
        """Wrap a call of the user's code, so that an agent which it runs is a sub-agent."""
        call = _Call(self, is_open)
        _calls.set((*(other for other in _calls.get() if other.run.is_under_way), call))
        try:
            with self.current():
                yield
        finally:
            call.is_open = lambda: False  # A task that a tool started may outlive the tool.
            _calls.set(tuple(other for other in _calls.get() if other is not call))

    def enclose(self, is_open: Callable[[], bool] = lambda: True) -> None:
        """Apply `calling_out` until the run ends, for a framework whose tools cannot be wrapped."""
        self._until_end.enter_context(self.calling_out(is_open))

    def is_nested(self) -> bool:
        """Whether another run on this thread, of any framework, has called this one."""
        return self._is_among(self._callers())

    async def ais_nested(self) -> bool:
        return await offload(self._is_among, callers) if (callers := self._callers()) else False

    def _is_among(self, runs: list["Run"]) -> bool:
        for outer in runs:
            if thread_key(outer.thread) == thread_key(self.thread):
                return True
            self.identify()  # A sub-agent may have opened the same store for itself.
            if self.created is not None and self.created == outer.created:
                return True
        return False

    def _callers(self) -> list["Run"]:
        return [call.run for call in self._calls_on_this_id() if call.is_open()]

    def _calls_on_this_id(self) -> list["_Call"]:
        name = self.thread.scope, self.thread.id
        calls = [call for call in _calls.get() if call.run.is_under_way]
        return [call for call in calls if (call.run.thread.scope, call.run.thread.id) == name]

    def _context_to_wait_in(self) -> Context | None:
        """Return a context without the outer run's lock, if a tool's task has outlived the tool.

        Such a task has inherited the lock, but has to wait for it like any other caller.
        """
        for call in self._calls_on_this_id():
            caller = call.run._caller  # noqa: SLF001
            if caller is not None and not call.is_open():
                return caller.copy()
        return None

    def _take(self, hold: Hold) -> None:
        self._hold, self._caller = hold, copy_context()
        self.thread = bound_to(self.thread, hold)

    def _let_go(self) -> Hold | None:
        hold, self._hold, self._caller = self._hold, None, None
        self._until_end.close()
        return hold

    def _release(self, hold: Hold | None) -> None:
        if hold:
            hold.release()
        if self._releasing:
            self._releasing.join()

    def _check(self) -> None:
        if created_at(self.thread) != self.created:
            raise deleted(self.thread.scope, self.thread.id)


@dataclass(eq=False)
class _Call:
    run: Run
    is_open: Callable[[], bool]


_calls: ContextVar[tuple[_Call, ...]] = ContextVar("haymow_calls", default=())


async def read_view(thread: AnyThread) -> list[Message]:
    """Return a thread's view without a run. An async thread may await its model for it."""
    return await (offload(thread.messages) if isinstance(thread, Thread) else thread.messages())


def deleted(scope: str, id: str) -> ThreadNotFoundError:
    return ThreadNotFoundError(
        f"The {describe_thread(scope, id)} was deleted during this run, so nothing more was "
        "stored. Start a new run."
    )
