"""Finding the thread that a request continues, or shares the most with.

Each write stores keys: digests of the conversation so far. The store's index of keys names a few
threads, and comparing their turns with the request's decides. So a key that is missing or stale
can cost a copy, and never gives a wrong view.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import pairwise
from typing import NamedTuple

from haymow.errors import StoreError, ThreadNotFoundError
from haymow.messages import Role
from haymow.threads._async import AsyncThreads, sync_of
from haymow.threads._format import escape_name, unescape_name
from haymow.threads._journal import Journal
from haymow.threads._requests._stored import Stored, read_stored
from haymow.threads._requests._turns import Turn, digest_of
from haymow.threads._rows import REQUEST_KEY, writer_of
from haymow.threads._stores import KeyStore
from haymow.threads._threads import Threads, store_and_component

_KEYS_AT_ONCE = 500
# Many threads can share a key, as those that open with "Hello" do. The shortest of the newest
# are compared, since a request can only continue a thread that is no longer than itself.
_MOST_LOOKED_AT, _MOST_COMPARED = 64, 6
# A client that trims may put a summary, and an answer to it, in place of what it removed.
_MOST_INSERTED = 2
# A client that trimmed once gets a thread of its own when the conversation has grown by as much as
# it kept, and by this many turns. So at most half of what is stored is a copy.
_LEAST_GROWTH = 20


class Match(NamedTuple):
    """The thread's first `kept` turns stand for the request's first `known`.

    If `is_trimmed`, the client has removed some of them, or emptied results.
    """

    id: str
    stored: Stored
    kept: int
    known: int
    is_trimmed: bool = False

    @property
    def needs_fork(self) -> bool:
        return self.kept < len(self.stored.turns)


class Finder:
    """The threads of one owner in one scope. Owners never get each other's threads."""

    def __init__(self, threads: Threads | AsyncThreads, scope: str, owner: str = "") -> None:
        if not isinstance(threads, Threads | AsyncThreads):
            raise TypeError(
                f"threads must be a haymow.Threads or AsyncThreads, not {type(threads).__name__}."
            )
        self.threads, self.scope = sync_of(threads), scope
        self._store, self.component = store_and_component(self.threads)
        if not isinstance(self._store, KeyStore):
            raise StoreError(
                "A request's thread is found by an index, which only the SQLite and PostgreSQL "
                "stores have. Give Threads a path or a postgresql:// URL."
            )
        self._find_keys, self._stored_scope = self._store.find_keys, escape_name(scope, "scope")
        self._owner = digest_of(ascii((scope, owner)))
        self.keeps_everything = writer_of(self.component) is None

    def key(self, digest: bytes) -> str:
        """With no digest, it is what an erasure leaves of any key."""
        return f"{REQUEST_KEY}{self._owner.hex()[:16]}:{digest[:12].hex()}"

    def chain(self, turns: Sequence[Turn], start: int = 0) -> list[bytes]:
        """For each turn from `start` on, a digest of it and all before it."""
        so_far = sha256(self._owner + b"".join([turn.digest for turn in turns[:start]]))
        digests = []
        for turn in turns[start:]:
            so_far.update(turn.digest)
            digests.append(so_far.digest())
        return digests

    def pair(self, before: Turn, reply: Turn) -> bytes:
        """A digest of one exchange, which a request still has after its client has trimmed it."""
        return sha256(b"pair" + self._owner + before.digest + reply.digest).digest()

    def of_placeholder(self, name: str) -> bytes:
        return sha256(b"placeholder" + self._owner + name.encode()).digest()

    def has_handed_out(self, name: str) -> bool:
        """Whether the text of a reply has gone to the client with this placeholder in it."""
        return bool(self._look_up([self.of_placeholder(name)]))

    def find(self, sent: Sequence[Turn]) -> Match | None:
        replied = next((at + 1 for at in reversed(range(len(sent))) if sent[at].is_reply), 0)
        best: Match | None = None
        seen = set[str]()
        for ids in self._candidates(sent, replied):
            for id in ids:
                if id not in seen and (match := self._compare(id, sent, replied)):
                    best = max(best or match, match, key=lambda it: _rank(it, replied))
                seen.add(id)
                if best and best.known >= replied and not (best.needs_fork or best.is_trimmed):
                    return best
            if best and best.known >= replied:
                break
        if best and best.is_trimmed and self._has_outgrown(best, sent):
            return best._replace(kept=0, known=0, is_trimmed=False)
        return best

    def extends_trimmed(self, match: Match, sent: Sequence[Turn]) -> bool:
        """Whether an earlier request, trimmed in the same way, is the start of this one."""
        return self._first_trimmed(match, sent) < len(sent)

    def erased_threads(self) -> Iterator[tuple[str, Stored]]:
        """The owner's threads that have had a text erased."""
        for id in self._holders([b""]):
            with suppress(ThreadNotFoundError):
                yield id, read_stored(Journal(self._store, self.scope, id))

    def _candidates(self, sent: Sequence[Turn], replied: int) -> Iterator[list[str]]:
        """Groups of threads, the likeliest first. Most requests need only the first look-up."""
        recent = max(replied - 1, 0)
        yield self._shortest(self._holders(self.chain(sent, recent)))
        if replied > 1:
            yield self._shortest(self._holders([self.pair(*sent[replied - 2 : replied])]))
        if replied:
            yield self._holders([b""])[::-1]
            yield self._shortest(self._holders(self.chain(sent[:recent])))

    def _look_up(self, digests: Sequence[bytes]) -> list[tuple[int, str]]:
        """For each that is stored, its index and its thread."""
        indices = {f'"{self.key(digest)}"': at for at, digest in enumerate(digests)}
        rows = list(indices)
        return [
            (indices[row], unescape_name(id))
            for at in range(0, len(rows), _KEYS_AT_ONCE)
            for id, _, row in self._find_keys(
                self._stored_scope, None, rows[at : at + _KEYS_AT_ONCE]
            )
        ]

    def _holders(self, digests: Sequence[bytes]) -> list[str]:
        """The threads that have the last of these digests that any has."""
        found = self._look_up(digests)
        last = max((at for at, _ in found), default=0)
        return list(dict.fromkeys(id for at, id in found if at == last))

    def _shortest(self, ids: list[str]) -> list[str]:
        if len(ids) < 2:
            return ids
        lengths = {}
        for id in reversed(ids[-_MOST_LOOKED_AT:]):
            with suppress(ThreadNotFoundError):
                page = Journal(self._store, self.scope, id).read()
                lengths[id] = page.length - page.header.hidden
        ordered = sorted(lengths, key=lengths.__getitem__)
        # The longest too: after a side call, or for a client that trims, that is the one in use.
        return list(dict.fromkeys([*ordered[: _MOST_COMPARED - 1], *ordered[-1:]]))

    def _compare(self, id: str, sent: Sequence[Turn], replied: int) -> Match | None:
        try:
            stored = read_stored(Journal(self._store, self.scope, id))
        except ThreadNotFoundError:
            return None
        shared = self._surely_shared(stored, sent, replied)
        if shared < replied and (end := _end_of_trimmed(stored, sent[:replied])):
            more = stored.shared_with(sent, end, replied)
            return Match(id, stored, end + more, replied + more, is_trimmed=True)
        return Match(id, stored, shared, shared) if shared else None

    def _surely_shared(self, stored: Stored, sent: Sequence[Turn], replied: int) -> int:
        """How many of the stored turns that fit a request's opening are taken to be its own.

        Any words fit where a text was erased, such as the next input to the same template. So
        that turn needs a reply after it, or before it one that the model wrote.
        """
        turns = stored.turns[: stored.shared_with(sent)]
        if len(stored.turns) == len(turns) < replied:
            return len(turns)  # The reply was not stored, as when the erasure came during the call.
        first = next((at for at, turn in enumerate(turns) if turn.text), len(turns))
        if first == len(turns) or any(turn.is_reply for turn in turns[first:]):
            return len(turns)
        pairs = [self.pair(*it) for it in pairwise(turns[:first]) if it[1].is_reply]
        return len(turns) if self._look_up(pairs[-1:]) else first

    def _first_trimmed(self, match: Match, sent: Sequence[Turn]) -> int:
        """The length of the shortest trimmed request that this one repeats or extends."""
        opening = match.stored.shared_with(sent)
        found = (at for at, id in self._look_up(self.chain(sent, opening)) if id == match.id)
        return opening + 1 + min(found, default=len(sent))

    def _has_outgrown(self, match: Match, sent: Sequence[Turn]) -> bool:
        if len(sent) <= _LEAST_GROWTH or match.stored.is_erased:
            return False
        when_trimmed = self._first_trimmed(match, sent)
        return len(sent) - when_trimmed >= max(when_trimmed, _LEAST_GROWTH)


def _rank(match: Match, replied: int) -> tuple[object, ...]:
    return min(match.known, replied), not match.is_trimmed, not match.needs_fork, match.known


def _end_of_trimmed(stored: Stored, sent: Sequence[Turn]) -> int:
    """Where the request's last reply ends in the thread, if the request is a trimmed copy. Or 0."""
    if len(sent) < 2:
        return 0
    places = range(len(stored.turns), len(sent) - 1, -1)
    end = next((at for at in places if _is_same(stored.turns[at - 2 : at], sent[-2:])), 0)
    if not end:
        return 0
    digests = {turn.digest for turn in stored.turns[:end]}
    erased = [turn for turn in stored.turns[:end] if turn.text]
    unknown = sum(
        turn.role is not Role.TOOL
        and turn.digest not in digests
        and not any(it.covers(turn) for it in erased)
        for turn in sent
    )
    if end > len(sent):
        return end if unknown <= _MOST_INSERTED and 2 * unknown < len(sent) else 0
    # With nothing removed, a change to anything but results is an edit.
    return end if _is_same(stored.turns[:end], sent) else 0


def _is_same(stored: Sequence[Turn], sent: Sequence[Turn]) -> bool:
    """Apart from results, which some clients empty as they age."""
    pairs = zip(stored, sent, strict=True)
    return all(ours.covers(it) or ours.role is it.role is Role.TOOL for ours, it in pairs)
