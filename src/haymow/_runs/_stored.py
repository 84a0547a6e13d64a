"""What a thread holds already. Runs read the journal only through this."""

import weakref
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from haymow._runs._index import Index
from haymow.messages import Message, Role
from haymow.threads import Cursor, Thread, read_since, thread_key

_THREADS_KEPT = 256
_MESSAGES_KEPT = 200_000

# The cache is shared by the whole process, since services build an adapter for each request.
_indexes: OrderedDict[Hashable, tuple[Cursor, Index]] = OrderedDict()


@contextmanager
def stored(thread: Thread) -> Iterator[Index]:
    """Lend the thread's index, having read only what was added since its last use."""
    owner: Any = thread_key(thread)
    key = weakref.ref(owner[0]), thread.scope, thread.id  # Weak, so a `Threads` can be freed.
    # The index leaves the cache while it is in use, so it needs no lock. A concurrent caller
    # builds another.
    cursor, index = _indexes.pop(key, None) or (None, Index())
    tail = read_since(thread, cursor)
    if tail.start == 0:
        index = Index()
    index.extend(tail.messages)
    yield index
    _indexes[key] = tail.cursor, index
    _evict()


def recent(thread: Thread, count: int) -> Index:
    """Index only the last messages, which avoids reading a whole thread that is not cached."""
    index = Index()
    index.extend(thread.history(limit=count))
    return index


def last_round(thread: Thread) -> list[Message]:
    """The history from the model's latest reply on, or all of it if the model has not replied."""
    limit = 8
    while True:
        messages = thread.history(limit=limit)
        start = last_reply_at(messages)
        if start or len(messages) < limit:
            return messages[start or 0 :]
        limit *= 4


def last_reply_at(messages: list[Message]) -> int | None:
    """Where the latest reply starts. It may be several messages, as OpenAI's items are."""
    replies = {at for at, message in enumerate(messages) if message.role is Role.ASSISTANT}
    return max((at for at in replies if at - 1 not in replies), default=None)


def _evict() -> None:
    lengths = [cursor.length for cursor, _ in list(_indexes.values())]
    count, total = len(lengths), sum(lengths)
    with suppress(KeyError):  # Other threads may have taken the rest out.
        while count > _THREADS_KEPT or (total > _MESSAGES_KEPT and count > 1):
            _, (cursor, _) = _indexes.popitem(last=False)
            count, total = count - 1, total - cursor.length
