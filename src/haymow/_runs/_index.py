"""Telling what is new in a run's input from history that a client has sent again.

A message is old if the thread has its id, unless its sender has edited it since. Without ids, only
whole exchanges at the start of the input are old: a question with its replies, which one turn of
the thread has in the same order.
"""

import json
import re
import threading
import weakref
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from _haymow_wire.quirks import quirks_of
from haymow._frameworks import from_json
from haymow.host import ERASED
from haymow.messages import Blob, Link, Message, Opaque, Part, Resource, Role, Text
from haymow.threads import Cursor, Thread, read_since, thread_key

_THREADS_KEPT = 256
_MESSAGES_KEPT = 200_000
# How far back a lone message's id is looked for. A retry comes soon after its first try.
_RETRY_REACH = 32
_SENDERS = (Role.USER, Role.SYSTEM)

# The cache is shared by the whole process, since services build an adapter for each request.
_indexes: OrderedDict[Hashable, tuple[Cursor, "Index"]] = OrderedDict()
_caching = threading.Lock()


class Index:
    """The hashes of a thread's texts, calls and results, in order."""

    def __init__(self) -> None:
        # For each id, the versions of what a user or the system said under it, as `_versions` has.
        self._ids: dict[Hashable, list[tuple[int, ...]]] = {}
        self._last_id: Hashable = None
        self._places: dict[int, list[int]] = {}
        self._turn_at: list[int] = []
        self._as_sent: list[int] = []
        self._is_answered: dict[str, bool] = {}
        self._instructions: set[int] = set()
        self._latest_instructions: set[int] = set()
        self._erased: dict[int, tuple[Role, re.Pattern[str]]] = {}
        self._turn = 0
        self._after_answer = self._after_instruction = False

    def extend(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self._last_id = self._last_id if _continues(message) else id_of(message)
            if self._last_id is not None:
                self._ids.setdefault(self._last_id, []).extend(_versions(message))
            if ERASED in (text := _content(message.content)[0]):
                # Each piece is taken at its first place, so that matching takes linear time.
                first, *middle, last = map(re.escape, text.split(ERASED))
                pattern = "".join([first, *(f"(?>.+?{it})" for it in middle), f".+{last}"])
                self._erased[hashes(message)[0]] = message.role, re.compile(pattern, re.DOTALL)
            if message.role is Role.SYSTEM:
                if not self._after_instruction:
                    self._latest_instructions.clear()
                self._latest_instructions.update(hashes(message))
                self._instructions.update(hashes(message))
            else:
                self._turn += self._after_answer and not _is_reply(message)
                self._after_answer = message.role is Role.ASSISTANT and not message.calls
                for one in hashes(message):
                    self._places.setdefault(one, []).append(len(self._turn_at))
                    self._turn_at.append(self._turn)
                self._as_sent += _as_sent(message)
            self._after_instruction = message.role is Role.SYSTEM
            self._is_answered |= {call.id: False for call in message.calls}
            self._is_answered |= {result.call_id: True for result in message.results}

    def has(self, message: Message) -> bool:
        """Whether its id is stored, or if it has none, its role and words."""
        if id_of(message) is not None:
            return self._has_id(message)
        return all(
            one in self._places or one in self._instructions for one in self._hashes(message)
        )

    def edits(self, given: Sequence[Message]) -> list[Message]:
        """Return the messages that have a stored id, and words that it was not stored with."""
        found, id = [], None
        for at, message in enumerate(given, start=1):
            id = id if _continues(message) else id_of(message)
            # The last message is the question, which may also go back to an earlier version.
            stored = self._ids.get(id, [])[-1 if at == len(given) else 0 :]
            if stored and _versions(message) and not any(self._says(message, it) for it in stored):
                found.append(message)
        return found

    def unseen(self, given: Sequence[Message]) -> list[Message]:
        known: list[bool] = []
        for message in given:
            known.append(known[-1] if known and _continues(message) else self._has_id(message))
        end, place = self._follow(given, known)
        # "The user is on page A" is new again after "The user is on page B", unless it is history.
        instructions = self._instructions if end else self._latest_instructions
        while end < len(given) - 1 and given[end].role is Role.SYSTEM:
            end += 1
        for at in range(end):
            is_changed = given[at].role is Role.SYSTEM and not instructions >= {*hashes(given[at])}
            known[at] = known[at] or not is_changed
        retried = self._retried(given[end:], place)
        known[end : end + retried] = [True] * retried
        return [message for message, is_known in zip(given, known, strict=True) if not is_known]

    def _hashes(self, message: Message) -> list[int]:
        """A client's copy still has the words that were erased, and must not bring them back."""
        found, text = hashes(message), _content(message.content)[0]
        for one, (role, pattern) in self._erased.items() if text else ():
            if found[0] not in self._places and role is message.role and pattern.fullmatch(text):
                found[0] = one
        return found

    def _says(self, message: Message, version: tuple[int, ...]) -> bool:
        if erased := self._erased.get(version[0]):
            return bool(erased[1].fullmatch(_content(message.content)[0]))
        return _versions(message)[0][0] in version

    def _has_id(self, message: Message) -> bool:
        return (id := id_of(message)) is not None and id in self._ids

    def _follow(self, given: Sequence[Message], known: list[bool]) -> tuple[int, int]:
        """Return where the old exchanges end: in `given`, and among the thread's hashes."""
        start, place = 0, -1
        for end in _ends_of_exchanges(given):
            exchange = given[start:end]
            # A result for a call that is open, or that the model has yet to see, is always news.
            results = (result for message in exchange for result in message.results)
            if not all(self._is_answered.get(it.call_id, end < len(given)) for it in results):
                break
            found = self._find(exchange, place)
            if found is None and any(known[start:end]):  # The view may have changed their words.
                found = self._find([given[at] for at in range(start, end) if not known[at]], place)
            if found is None:
                break
            start, place = end, found
        return start, place

    def _find(self, exchange: Sequence[Message], after: int) -> int | None:
        """Return where an exchange ends in the first turn after `after` that has all of it."""
        wanted = [one for it in exchange if it.role is not Role.SYSTEM for one in self._hashes(it)]
        if not wanted:
            return after
        while (first := self._next(wanted[0], after)) is not None:
            place: int | None = first
            for one in wanted[1:]:
                if place is None or (place := self._next(one, place)) is None:
                    return None
            if place is not None and self._turn_at[place] == self._turn_at[first]:
                return place
            after = first
        return None

    def _next(self, one: int, after: int) -> int | None:
        places = self._places.get(one, ())
        at = bisect_right(places, after)
        return places[at] if at < len(places) else None

    def _retried(self, rest: Sequence[Message], place: int) -> int:
        """Count the first messages that the thread ends with, as after a run that failed."""
        count, sent = 0, []
        for at, message in enumerate(rest):
            sent += _as_sent(message)
            if len(sent) >= len(self._as_sent) - place:
                break
            # With no history before it, a repeat of an unanswered message may be deliberate.
            if (place >= 0 or _is_reply(message)) and sent and self._as_sent[-len(sent) :] == sent:
                count = at + 1
        return count


def unseen(thread: Thread, given: Sequence[Message]) -> list[Message]:
    """Return the input without the history that the thread has."""
    if len(given) > 1:
        with index_of(thread) as index:
            new, edits = index.unseen(given), index.edits(given)
    elif given and id_of(given[0]) is not None:
        (index := Index()).extend(thread.history(limit=_RETRY_REACH))
        new, edits = [it for it in given if not index.has(it)], index.edits(given)
    else:
        return list(given)
    if edits:  # A client may have had its copy from the view, with the words that a filter left.
        shown, stored = (
            {(id_of(it), *_versions(it)) for it in some}
            for some in (thread.messages(), thread.history())
        )
        edits = [it for it in edits if (id_of(it), *_versions(it)) not in shown - stored]
    wanted = set(map(id, [*new, *edits]))
    return [message for message in given if id(message) in wanted]


@contextmanager
def index_of(thread: Thread) -> Iterator[Index]:
    """Lend the thread's index, having read only what was added since its last use."""
    owner: Any = thread_key(thread)
    key = weakref.ref(owner[0]), thread.scope, thread.id  # Weak, so a `Threads` can be freed.
    with _caching:  # It leaves the cache while it is in use. A concurrent caller builds another.
        cursor, index = _indexes.pop(key, None) or (None, Index())
    tail = read_since(thread, cursor)
    index = index if tail.start else Index()
    index.extend(tail.messages)
    yield index
    with _caching:
        _indexes[key] = tail.cursor, index
        total = sum(cursor.length for cursor, _ in _indexes.values())
        while len(_indexes) > _THREADS_KEPT or (total > _MESSAGES_KEPT and len(_indexes) > 1):
            total -= _indexes.popitem(last=False)[1][0].length


def id_of(message: Message) -> Hashable | None:
    """Return what identifies a message to the framework that wrote it, if anything does."""
    for key, fields in message.extra.items():
        quirks = quirks_of(key)
        names = [quirks.id_field] if quirks.id_field else quirks.origin_fields
        if isinstance(fields, Mapping) and any(id := [*map(fields.get, names)]):
            return hash((key, message.role, *map(str, id)))
    return None


def hashes(message: Message) -> list[int]:
    """Hash what a client sends back, which leaves out ids, reasoning and `extra`."""
    # A user's opaque part may be an uploaded file. The model's are its provider's records.
    parts = [p for p in message.content if message.role is Role.USER or not isinstance(p, Opaque)]
    found = [hash((message.role, said))] if any(said := _content(parts)) else []
    for call in message.calls:
        arguments = json.dumps(from_json(call.arguments.strip() or "{}"), sort_keys=True)
        found.append(hash(("call", call.name, arguments)))
    return found + [hash(("result", _content(it.content), it.structured)) for it in message.results]


def _versions(message: Message) -> list[tuple[int, ...]]:
    """Hash what a sender can edit: with its files, and without, as a client may resend it.

    A reply has none. The thread may have it as a guardrail left it, and the client as it streamed.
    """
    text, media = _content(message.content)
    if message.role not in _SENDERS or message.results or not (text or media):
        return []
    return [(hash((message.role, (text, media))), hash((message.role, (text, ()))))]


def _content(parts: Sequence[Part]) -> tuple[str, tuple[Hashable, ...]]:
    media = (
        part.data if isinstance(part, Blob) else part.uri if isinstance(part, Link) else part
        for part in parts
        if isinstance(part, Blob | Link | Resource | Opaque)
    )
    return "".join(part.text for part in parts if isinstance(part, Text)).strip(), tuple(media)


def _as_sent(message: Message) -> list[int]:
    """Hash what a retry must repeat: the content, the sender and the labels."""
    return [hash((one, message.principal, message.labels)) for one in hashes(message)]


def _ends_of_exchanges(given: Sequence[Message]) -> Iterator[int]:
    for at, message in enumerate(given, start=1):
        if _is_reply(message) and not (at < len(given) and _is_reply(given[at])):
            yield at


def _is_reply(message: Message) -> bool:
    return message.role is Role.ASSISTANT or bool(message.results)


def _continues(message: Message) -> bool:
    """Whether a framework holds it in one message, and so under one id, with the one before."""
    return any(isinstance(it, Mapping) and it.get("$continues") for it in message.extra.values())
