"""A stack's state at a place in a journal. It is only a cache, so no fault of one is an error."""

import hashlib
import logging
from typing import NamedTuple

from haymow.errors import StoreError
from haymow.threads._format import dump_json
from haymow.threads._journal import Journal, Page
from haymow.threads._stores import Checkpoint, CheckpointStore, waiting_at_most

_log = logging.getLogger("haymow.threads")

# No turn should wait long for the sake of a cache.
_WAIT_SECONDS = 1.0


class Restored(NamedTuple):
    """`data` is the state after the first `length` messages of the journal that `page` shows."""

    data: bytes
    length: int
    page: Page


def read_checkpoint(journal: Journal, stack: str, upto: int | None = None) -> Restored | None:
    """The stack's latest sound checkpoint within the first `upto` messages."""
    store = journal.store
    if not isinstance(store, CheckpointStore):
        return None
    while found := store.read_checkpoint(*journal.key, stack, upto):
        page, checkpoint = journal.page(found[0], None), found[1]
        if checkpoint.checksum == _checksum(
            journal, page, stack, checkpoint.length, checkpoint.data
        ):
            return Restored(checkpoint.data, checkpoint.length, page)
        _log.warning("Ignoring a damaged checkpoint of %s.", journal)
        upto = checkpoint.length - 1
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


def _checksum(journal: Journal, page: Page, stack: str, length: int, data: bytes) -> str:
    # It covers the place too, so that a row which was copied or moved counts as damaged.
    digest = hashlib.sha256(dump_json([*journal.key, page.header.created, stack, length]).encode())
    digest.update(data)
    return digest.hexdigest()
