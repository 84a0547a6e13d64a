"""A thread's labels and latest sender, for callers that cannot wait for the store."""

import asyncio
import threading

from haymow.threads import Thread
from haymow.turns._history import sender


class Provenance:
    """Reads the store on each call, except on an event loop, where it uses the last `read`."""

    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        # The lock keeps a slow read from overwriting the result of a newer one.
        self._lock = threading.Lock()
        self._revision: int | None = None
        self._labels: list[str] = []
        self._sender: str | None = None

    def read(self) -> None:
        with self._lock:
            revision = self._thread.revision
            if revision != self._revision:
                self._labels, self._sender = self._thread.labels(), sender(self._thread)
                self._revision = revision

    def labels(self) -> list[str]:
        if not in_event_loop():
            self.read()
        return list(self._labels)

    def sender(self) -> str | None:
        if not in_event_loop():
            self.read()
        return self._sender


def in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
