"""A store made of three functions over a database that the user already has."""

import inspect
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID

from haymow.errors import MessageError, StoreError
from haymow.messages import Message, MessageLike, as_messages
from haymow.threads._format import (
    Header,
    decode_message,
    describe_thread,
    encode_message,
    new_epoch,
    secret_in,
    unescape_name,
)
from haymow.threads._stores._protocol import Change, Snapshot, first_row

_RESERVED = {"scope", "thread_id", "new_results"}


def unsupported(action: str) -> StoreError:
    return StoreError(
        f"A CallbackStore cannot {action}: it has only create_thread, get and append_results. "
        "Do that in your own database, or implement haymow.Store."
    )


class CallbackStore:
    """Keeps threads in your own database.

    Each function also gets `scope` and the caller's `callback_args` as keyword arguments, and what
    it raises reaches the caller as it is.

    - `create_thread(state=, input=)` returns `{"id": ...}`.
    - `get(thread_id=)` returns the messages, or dicts of them, oldest first; or None if there is
      no such thread.
    - `append_results(thread_id=, new_results=)` stores a list of `Message`, all or none.
    """

    def __init__(
        self,
        *,
        create_thread: Callable[..., Mapping[str, Any]],
        get: Callable[..., Iterable[MessageLike] | None],
        append_results: Callable[..., object],
    ) -> None:
        self._callbacks: dict[str, Callable[..., Any]] = {
            "create_thread": create_thread,
            "get": get,
            "append_results": append_results,
        }
        for name, callback in self._callbacks.items():
            if not callable(callback) or inspect.iscoroutinefunction(callback):
                raise TypeError(f"{name} must be a plain function, not {callback!r}.")


class CallerStore:
    """The `Store` that one caller sees, for one thread, through its own `callback_args`."""

    def __init__(self, store: CallbackStore, args: Mapping[str, Any]) -> None:
        if taken := _RESERVED & args.keys():
            raise ValueError(f"haymow passes {min(taken)!r} itself: take it out of callback_args.")
        self._callbacks = store._callbacks  # noqa: SLF001
        self._args = dict(args)
        self._lock = threading.RLock()
        self._header = Header.new({})
        self._known: list[Message] = []
        self.unstored_secret: str | None = self._header.secret  # None once a row holds one.

    def _call(self, name: str, scope: str, /, **arguments: object) -> Any:
        result = self._callbacks[name](**{**arguments, **self._args}, scope=scope)
        # Nothing would ever run a coroutine or generator, so its write would be lost in silence.
        if inspect.isawaitable(result) or (name != "get" and inspect.isgenerator(result)):
            if inspect.iscoroutine(result):
                result.close()
            raise StoreError(
                f"The {name} callback returned a {type(result).__name__}, which haymow cannot "
                "wait for. Make it finish its work before it returns."
            )
        return result

    def create_thread(self, scope: str) -> str:
        result = self._call("create_thread", scope, state=None, input=None)
        id = result.get("id") if isinstance(result, Mapping) else None
        if not isinstance(id, str | int | UUID) or id == "":
            raise StoreError(
                'The create_thread callback must return {"id": ...} with a string, an integer or '
                f"a UUID, and this {type(result).__name__} holds none."
            )
        return str(id)

    def read(self, scope: str, id: str, start: int | None, /) -> Snapshot | None:
        scope, id = unescape_name(scope), unescape_name(id)
        with self._lock:
            found = self._call("get", scope, thread_id=id)
            if found is None:
                return None
            if isinstance(found, Iterator):
                found = [*found]  # What a generator raises is the callback's own too.
            try:
                messages = as_messages(found)
            except MessageError as error:
                raise StoreError(
                    f"What the get callback returned for {describe_thread(scope, id)} is not a "
                    f"list of messages. {error}"
                ) from None
            # Nothing tells us of an edit made in the user's database, so we compare.
            if messages[: len(self._known)] != self._known:
                self._header = replace(self._header, epoch=new_epoch())
            self._known, secret = messages, secret_in(messages)
            self.unstored_secret = None if secret else self._header.secret
            if secret and secret != self._header.secret:
                self._header = replace(self._header, epoch=new_epoch(), secret=secret)
            labels = sorted({label for message in messages for label in message.labels})
            # Only a redactor has a secret stored, so no view is given without a component.
            header = replace(self._header, labels=labels, component=secret and "a redactor")
            return Snapshot(
                revision=len(messages),
                header=header.encode(),
                length=len(messages),
                rows=[encode_message(m) for m in messages[first_row(start, len(messages)) :]],
            )

    def update(
        self, scope: str, id: str, start: int | None, decide: Callable[[Snapshot], Change], /
    ) -> int | None:
        with self._lock:
            snapshot = self.read(scope, id, start)
            if snapshot is None:
                return None
            change = decide(snapshot)
            if Header.decode(change.header).epoch != self._header.epoch:
                raise unsupported("pop, clear, replace or erase messages")
            added = [decode_message(row) for row in change.rows]
            self._call(
                "append_results",
                unescape_name(scope),
                thread_id=unescape_name(id),
                new_results=list(added),
            )
            self._known = self._known + added
            self.unstored_secret = None if secret_in(added) else self.unstored_secret
            return len(self._known)

    def create(
        self, scope: str, id: str, header: str, rows: Sequence[str], state: str | None, /
    ) -> bool:
        raise StoreError(
            "A CallbackStore cannot create a thread under an id of your choosing. Call "
            "threads.create(), or have the get callback return [] for an id that is new."
        )

    def delete(self, scope: str, id: str, /) -> bool:
        raise unsupported("delete a thread")

    def list(self, scope: str, /) -> Iterator[tuple[str, Snapshot]]:
        raise unsupported("list threads")

    def read_state(self, scope: str, id: str, /) -> tuple[int, str] | None:
        raise unsupported("keep a thread's state, such as a workspace's memory")

    def write_state(self, scope: str, id: str, state: str, if_version: int, /) -> int | None:
        raise unsupported("keep a thread's state, such as a workspace's memory")
