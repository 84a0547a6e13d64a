"""One run of an agent on a thread: its lock, its calls of the model, and its writes."""

import asyncio
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias
from weakref import WeakSet

from haymow._offload import offload
from haymow._runs._index import hashes, index_of, unseen
from haymow.errors import BusyError, ContextError, HaymowError, ThreadNotFoundError
from haymow.formats import is_too_long
from haymow.host import Call, Instructions
from haymow.messages import Message, Role, Tool, Usage
from haymow.threads import (
    AsyncThread,
    Hold,
    Thread,
    aacquire_lock,
    acquire_lock,
    bound_to,
    check_wait,
    created_at,
    describe_thread,
    sync_of,
    thread_key,
)

AnyThread: TypeAlias = Thread | AsyncThread


class _Reply(NamedTuple):
    written: list[Message]
    revealed: list[Message]
    usage: Usage | None


class Run:
    """What an adapter needs of a thread while its framework's agent answers.

    It holds the thread's lock from `begin` to `end`, or in a `with` block, and may begin again. A
    run that another has called out to is *nested*: it takes no lock, and `store` does nothing.
    Methods block, so on an event loop pass them to `offload`, or use `abegin` and `aend`.
    """

    def __init__(self, thread: AnyThread, *, wait: float = 30.0, nested: bool = False) -> None:
        if not isinstance(thread, Thread | AsyncThread):
            raise TypeError(
                f"A run takes a Thread, not {type(thread).__name__}. Get one with "
                "threads.open(id, create=True), and await that if the threads are async."
            )
        check_wait(wait)
        self.thread = self._unbound = sync_of(thread)
        self.is_nested = nested
        self.created: str | None = None
        self._wait = wait
        self._is_identified = False
        self._changing = threading.RLock()
        self._hold: Hold | None = None
        self._ending: threading.Timer | None = None
        self._caller: Context | None = None
        self._enclosed: ExitStack | None = None
        self._replies: dict[Call, _Reply] = {}
        self._retries: WeakSet[Call] = WeakSet()

    def __enter__(self) -> Self:
        self.begin()
        return self._share()

    def __exit__(self, *_exception: object) -> None:
        self._sharing.close()
        self.end()

    async def __aenter__(self) -> Self:
        await self.abegin()
        return self._share()

    async def __aexit__(self, *_exception: object) -> None:
        self._sharing.close()
        await self.aend()

    def begin(self, *, wait: float = math.inf) -> None:
        """Wait for the thread's lock, unless this run has it, or raise `BusyError`.

        `wait` shortens the run's own wait.
        """
        if not self._goes_on() and not self._is_called_by(self._callers()):
            self._identify()
            context = self._context_to_wait_in() or copy_context()
            self._take(context.run(acquire_lock, self._unbound, min(wait, self._wait)))

    async def abegin(self) -> None:
        """`begin`, waiting on the event loop."""
        if self._goes_on() or (
            (callers := self._callers()) and await offload(self._is_called_by, callers)
        ):
            return
        # The thread is identified while the lock is awaited. Doing it first would let later runs
        # overtake this one, and doing it afterwards would miss a deletion during the wait.
        identifying = asyncio.ensure_future(offload(self._identify))
        identifying.add_done_callback(lambda done: done.cancelled() or done.exception())
        locking, context = aacquire_lock(self._unbound, self._wait), self._context_to_wait_in()
        try:
            self._take(
                await (asyncio.create_task(locking, context=context) if context else locking)
            )
            await identifying
        except BaseException:
            identifying.cancel()
            await self.aend()
            raise

    def end(self, *, after: float | None = None) -> None:
        """Record the calls whose replies were not stored, and free the lock.

        With `after`, return at once, and end in that many seconds unless the run begins again.
        That is for a framework which may stop between two hooks without a word.
        """
        with self._changing:
            self._goes_on()
            if after is not None:
                if self._hold or self._replies:
                    self._ending = threading.Timer(after, self._lapse)
                    self._ending.daemon = after > 0
                    self._ending.start()
                return
            hold, replies = self._let_go()
        self._release(hold, replies)

    async def aend(self) -> None:
        await offload(self.end)

    @contextmanager
    def calling_out(self, is_open: Callable[[], bool] = lambda: True) -> Iterator[None]:
        """Wrap a tool: it shares the lock, and a run that it starts on this thread is nested."""
        call = _CallOut(self, is_open)
        _calls_out.set((*(it for it in _calls_out.get() if it.run._hold), call))  # noqa: SLF001
        try:
            with self._hold.current() if self._hold else nullcontext():
                yield
        finally:
            call.is_open = lambda: False  # A task that a tool started may outlive the tool.
            _calls_out.set(tuple(it for it in _calls_out.get() if it is not call))

    def enclose(self, is_open: Callable[[], bool]) -> None:
        """Call out until the run ends, for tools that cannot be wrapped.

        `is_open` is asked in the context of any new run, and says whether that is within a tool.
        """
        if self._hold and self._enclosed is None:
            self._enclosed = ExitStack()
            self._enclosed.enter_context(self.calling_out(is_open))

    def unseen(self, messages: Sequence[Message]) -> list[Message]:
        """Return the input without the history that the thread has."""
        return unseen(self.thread, messages)

    def has(self, message: Message) -> bool:
        """Whether the history has a message's id, or if it has none, its role and words."""
        with index_of(self.thread) as index:
            return index.has(message)

    def last_round(self) -> list[Message]:
        """Return the history from the model's latest reply on, or all if it has not replied."""
        return since_last(self.thread, lambda message: message.role is Role.ASSISTANT)

    def call(
        self,
        *,
        instructions: Instructions = None,
        tools: Iterable[Tool] = (),
        messages: Iterable[Message] | None = None,
    ) -> Call:
        """Begin a call, as `Thread.call` does. A nested run must give its own `messages`."""
        if self.is_nested and messages is None:
            raise ValueError("A nested run stores nothing, so pass its messages as messages=.")
        with self._on_this_thread():
            return self.thread.call(instructions=instructions, tools=tools, messages=messages)

    def retry(self, call: Call, error: Exception) -> Call:
        """Return a smaller call if this one was too long, but only once. Else raise `error`."""
        if call not in self._retries and is_too_long(error):
            with suppress(ContextError), self._on_this_thread():
                self._retries.add(smaller := call.too_long())
                return smaller
        raise error

    def reply(
        self, call: Call, written: Sequence[Message], usage: Usage | None = None
    ) -> list[Message]:
        """Return the model's reply with hidden values put back. It neither blocks nor stores.

        A guardrail may yet change it, so the call is finished by the next `store`.
        """
        self._replies[call] = reply = _Reply(list(written), call.revealed(written), usage)
        return reply.revealed

    def store(self, messages: Sequence[Message], *, key: str | None = None) -> None:
        """Add messages to the thread. A `reply` among them that is unchanged finishes its call.

        Any other is filtered as a person's words are. `key` is as in `Thread.extend`.
        """
        if self.is_nested:
            return
        rest = list(messages)
        with self._on_this_thread():
            while rest and (call := next(iter(self._replies.copy()), None)):
                reply = self._replies.pop(call)
                if (at := _place_of(reply.revealed, rest)) is None:
                    _record(call, reply)
                    continue
                if at:
                    self.thread.extend(rest[:at])
                call.finish(map(_as_written, rest[at:], *reply[:2]), usage=reply.usage)
                rest = rest[at + len(reply.written) :]
            if rest:
                self.thread.extend(rest, key=key)

    @contextmanager
    def _on_this_thread(self) -> Iterator[None]:
        """Refuse a thread that was deleted and made again under the same id."""
        self._check()
        try:
            yield
        except BusyError:
            self._check()  # If the lock was lost because the thread was deleted, say that instead.
            raise

    def _check(self) -> None:
        self._identify()
        if created_at(self.thread) != self.created:
            raise ThreadNotFoundError(
                f"The {describe_thread(self.thread.scope, self.thread.id)} was deleted during this "
                "run, so nothing more was stored. Start a new run."
            )

    def _identify(self) -> None:
        if not self._is_identified:
            self.created, self._is_identified = created_at(self.thread), True

    def _goes_on(self) -> bool:
        """Call off an end that is scheduled, and say whether there is no lock to wait for."""
        with self._changing:
            if self._ending:
                self._ending.cancel()
                self._ending = None
            return self.is_nested or self._hold is not None

    def _take(self, hold: Hold) -> None:
        self._hold, self._caller = hold, copy_context()
        self.thread = bound_to(self._unbound, hold)

    def _share(self) -> Self:
        self._sharing = ExitStack()
        if self._hold:
            self._sharing.enter_context(self._hold.current())
        return self

    def _lapse(self) -> None:
        with self._changing:
            if self._ending is not threading.current_thread():
                return
            hold, replies = self._let_go()
        self._release(hold, replies)

    def _let_go(self) -> tuple[Hold | None, dict[Call, _Reply]]:
        hold, replies, enclosed = self._hold, self._replies, self._enclosed
        self._hold, self._replies, self._enclosed, self._caller = None, {}, None, None
        if enclosed:
            enclosed.close()
        return hold, replies

    def _release(self, hold: Hold | None, replies: dict[Call, _Reply]) -> None:
        try:
            for call, reply in replies.items():
                _record(call, reply)
        finally:
            if hold:
                hold.release()

    def _is_called_by(self, callers: list["Run"]) -> bool:
        for outer in callers:
            self._identify()  # A sub-agent may have opened the same store for itself.
            is_same = self.created is not None and self.created == outer.created
            self.is_nested |= is_same or thread_key(outer.thread) == thread_key(self.thread)
        return self.is_nested

    def _callers(self) -> list["Run"]:
        return [call.run for call in self._calls_on_this_id() if call.is_open()]

    def _calls_on_this_id(self) -> list["_CallOut"]:
        name = self.thread.scope, self.thread.id
        calls = [call for call in _calls_out.get() if call.run._hold]  # noqa: SLF001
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


@dataclass(eq=False)
class _CallOut:
    run: Run
    is_open: Callable[[], bool]


_calls_out: ContextVar[tuple[_CallOut, ...]] = ContextVar("haymow_calls_out", default=())


def since_last(thread: Thread, wanted: Callable[[Message], bool]) -> list[Message]:
    """Return the history from its last wanted message on, or all of it. Little more is read."""
    limit = 8
    while True:
        messages = thread.history(limit=limit)
        start = max((at for at, message in enumerate(messages) if wanted(message)), default=0)
        # A reply may be several messages, as OpenAI's items are.
        while start and messages[start - 1].role is messages[start].role is Role.ASSISTANT:
            start -= 1
        if start or len(messages) < limit:
            return messages[start:]
        limit *= 4


def _record(call: Call, reply: _Reply) -> None:
    """Finish a call without its reply. The run's own result, or error, matters more than this."""
    with suppress(HaymowError):
        call.finish([], usage=reply.usage)


def _place_of(reply: list[Message], messages: list[Message]) -> int | None:
    def outline(some: list[Message]) -> list[object]:
        return [(hashes(it), [part.type for part in it.content]) for it in some]

    wanted, found = outline(reply), outline(messages)
    places = range(len(found) - len(wanted) + 1) if wanted else ()
    return next((at for at in places if found[at : at + len(wanted)] == wanted), None)


def _as_written(stored: Message, written: Message, revealed: Message) -> Message:
    """Return the framework's message, with the model's own parts where values were put back."""
    parts = zip(stored.content, written.content, revealed.content, strict=True)
    content = [theirs if own == shown else own for theirs, own, shown in parts]
    return stored.model_copy(update={"content": content, "final": stored.final})
