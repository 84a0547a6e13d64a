"""Taking turns, first come first served, between any mix of Python threads and event loops."""

import asyncio
import threading
from collections import deque
from collections.abc import Hashable
from concurrent.futures import Future, wait


class Ticket:
    """A place in a queue. It must `leave`, whether or not its turn has come."""

    def __init__(self, queues: "Queues", key: Hashable) -> None:
        self._queues, self.key = queues, key
        self.turn: Future[None] = Future()
        self.turn.set_running_or_notify_cancel()  # So that a cancelled waiter cannot cancel it.

    def wait(self, timeout: float) -> bool:
        return bool(wait([self.turn], min(timeout, threading.TIMEOUT_MAX)).done)

    async def await_turn(self, timeout: float | None = None) -> bool:
        if not self.turn.done():
            waiter = asyncio.wrap_future(self.turn)
            try:
                await asyncio.wait([waiter], timeout=timeout)
            finally:
                waiter.cancel()  # Or the turn would be announced to a loop that may have closed.
        return self.turn.done()

    def leave(self) -> None:
        self._queues.remove(self)


class Queues:
    """A queue for each key that has tickets."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queues: dict[Hashable, deque[Ticket]] = {}

    def join(self, key: Hashable) -> Ticket:
        ticket = Ticket(self, key)
        with self._lock:
            queue = self._queues.setdefault(key, deque())
            queue.append(ticket)
            if len(queue) == 1:
                ticket.turn.set_result(None)
        return ticket

    def remove(self, ticket: Ticket) -> None:
        with self._lock:
            queue = self._queues[ticket.key]
            queue.remove(ticket)
            if not ticket.turn.done():
                ticket.turn.set_result(None)  # Someone may still be waiting with it.
            if not queue:
                del self._queues[ticket.key]
            elif not queue[0].turn.done():
                queue[0].turn.set_result(None)
