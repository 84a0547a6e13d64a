"""A stack's state at a place in a journal. It is only a cache, so no fault of one is an error."""

import hashlib
import logging
import struct
import zlib
from typing import NamedTuple

from haymow.errors import StoreError
from haymow.threads._format import dump_json
from haymow.threads._journal import Journal, Page
from haymow.threads._stores import Checkpoint, CheckpointStore, waiting_at_most

_log = logging.getLogger("haymow.threads")

# No turn should wait long for the sake of a cache.
_WAIT_SECONDS = 1.0

# Two, so that a `pop` which takes the newest from a fork leaves it one.
_COPIED = 2

_HEAD, _LAYOUT = struct.Struct("<BQ"), 2


class Restored(NamedTuple):
    """`data` is the state after the first `length` messages of the journal that `page` shows."""

    data: bytes
    length: int
    page: Page


class Contents(NamedTuple):
    """What a checkpoint's `data` holds: the size of the rows that it covers, and the state."""

    journal_bytes: int
    state: bytes

    def encode(self) -> bytes:
        return _HEAD.pack(_LAYOUT, self.journal_bytes) + zlib.compress(self.state, 1)

    @classmethod
    def decode(cls, data: bytes, limit: int) -> "Contents | None":
        """None if it has another layout, or its state is not whole within `limit` bytes."""
        inflater = zlib.decompressobj()
        try:
            layout, journal_bytes = _HEAD.unpack_from(data)
            state = inflater.decompress(data[_HEAD.size :], limit)
        except (struct.error, zlib.error):
            return None
        return cls(journal_bytes, state) if layout == _LAYOUT and inflater.eof else None


def keeps_checkpoints(journal: Journal) -> bool:
    return isinstance(journal.store, CheckpointStore)


def read_checkpoint(journal: Journal, stack: str, upto: int | None = None) -> Restored | None:
    """The stack's latest sound checkpoint within the first `upto` messages."""
    store = journal.store
    if not isinstance(store, CheckpointStore):
        return None
    try:
        with waiting_at_most(_WAIT_SECONDS):
            while found := store.read_checkpoint(*journal.key, stack, upto):
                page, it = journal.page(found[0], None), found[1]
                if it.checksum == _checksum(journal, page, stack, it.length, it.data):
                    return Restored(it.data, it.length, page)
                _log.warning("Ignoring a damaged checkpoint of %s.", journal)
                upto = it.length - 1
    except StoreError as error:
        # If more than the checkpoints is at fault, reading the messages says so.
        _log.info("The checkpoints of %s were not read. %s", journal, error)
    return None


def write_checkpoint(journal: Journal, stack: str, seen: Page, length: int, data: bytes) -> bool:
    """Offer the state after the first `length` messages of the journal as `seen` showed it.

    Return whether it was kept. It never is if one of those messages may have been removed since.
    """
    store = journal.store
    if not isinstance(store, CheckpointStore):
        return False
    checksum = _checksum(journal, seen, stack, length, data)
    checkpoint = Checkpoint(stack=stack, length=length, checksum=checksum, data=data)
    try:
        with waiting_at_most(_WAIT_SECONDS):
            page = journal.read()
            if not 0 < length <= page.unchanged_since(seen):
                return False
            return store.write_checkpoint(*journal.key, checkpoint, page.revision)
    except StoreError as error:
        _log.info("A checkpoint of %s was not stored. %s", journal, error)
        return False


def copy_checkpoints(source: Journal, seen: Page, fork: Journal, made: Page, stack: str) -> None:
    """Give a fork, as it was `made` from the rows that `seen` showed, the latest that fit it."""
    upto = made.length
    for _ in range(_COPIED):
        if not (upto and (found := read_checkpoint(source, stack, upto))):
            return
        if found.length <= found.page.unchanged_since(seen):
            write_checkpoint(fork, stack, made, found.length, found.data)
        upto = found.length - 1


def _checksum(journal: Journal, page: Page, stack: str, length: int, data: bytes) -> str:
    # It covers the place too, so that a row which was copied or moved counts as damaged.
    digest = hashlib.sha256(dump_json([*journal.key, page.header.created, stack, length]).encode())
    digest.update(data)
    return digest.hexdigest()
