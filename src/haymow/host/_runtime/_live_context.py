"""One context in an instance of its own, spoken to in `Message` objects."""

import threading
from collections.abc import Callable
from typing import TypeVar

from haymow.errors import HaymowError
from haymow.host._buffers import to_wit
from haymow.host._runtime._protocol import Instance
from haymow.messages import Message

T = TypeVar("T")


class LiveContext:
    """What a `Context` and a thread's replica are made of. It is safe to share between threads."""

    def __init__(self, instance: Instance) -> None:
        # A trap poisons every context in an instance, and only dropping the store gives memory
        # back, so each context gets an instance of its own.
        self._instance = instance
        self._handle = instance.new()
        self._lock = threading.RLock()
        self._in_call = False
        self._close_is_due = False

    @property
    def closed(self) -> bool:
        return self._instance.closed

    @property
    def accepted(self) -> int:
        """How many messages of the latest `extend` are known to have gone in, even if it failed."""
        return self._instance.accepted

    def extend(self, messages: list[Message], *, is_history: bool = False) -> None:
        """Push in order. With `is_history`, the next read returns these very objects for the
        messages that are unchanged, which saves decoding them.
        """
        version = self._instance.version
        raws = [to_wit(message, version) for message in messages]
        self._call(self._instance.push, raws, messages if is_history else ())

    def messages(self) -> list[Message]:
        return self._call(self._instance.read)

    def _call(self, method: Callable[..., T], *arguments: object) -> T:
        with self._lock:
            if self._in_call:
                raise HaymowError(
                    f"A signal or log handler used a context of {self._instance.name} in the middle"
                    " of a call to it. There, it can only be closed."
                )
            try:
                self._in_call = True
                return method(self._handle, *arguments)
            finally:
                self._in_call = False
                if self._close_is_due or self._instance.closed:
                    self._instance.close()

    def close(self) -> None:
        """Run the component's destructor, and free the context even if that raises `TrapError`."""
        with self._lock:
            self._close_is_due = True
            # A signal handler can get here during a call, which then frees it on its way out.
            if not self._in_call and not self._instance.closed:
                self._call(self._destroy)

    def _destroy(self, handle: object) -> None:
        self._instance.drop(handle)
        self._instance.finish()

    def discard(self) -> None:
        """Free the context without running the component."""
        with self._lock:
            self._close_is_due = True
            if not self._in_call:
                self._instance.close()
