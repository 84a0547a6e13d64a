"""Keeping the store small where a client leaves an exchange behind on every turn.

A side call on the whole history does that, and so does context that is added to the latest message
alone. A fork for each would copy the conversation once a turn. So when it has been copied a few
times already, the exchange that was left behind moves to a small thread, and its thread goes on.
"""

from collections.abc import Callable
from dataclasses import replace
from uuid import uuid4

from haymow.errors import ConflictError, ThreadNotFoundError
from haymow.threads._format import Header
from haymow.threads._journal import Journal, Page
from haymow.threads._requests._stored import Stored
from haymow.threads._rows import REQUEST_KEY, is_hidden_row, rows_upto
from haymow.threads._stores import Change, KeyStore

# A shorter opening is always copied.
_LEAST_TURNS = 20
# An opening is copied until this many threads share its first quarter. So copies get rarer as the
# conversation grows, and together take a few times its size.
_MOST_COPIES = 3


def set_aside(journal: Journal, stored: Stored, kept: int, expect: Callable[[Page], None]) -> bool:
    """Move what follows the first `kept` turns to a thread of its own, if that is due.

    `expect` raises if the thread is no longer `stored`. Nothing has changed then.
    """
    left = stored.turns[kept:]
    # An exchange with no reply may be in flight, and a longer one is a conversation of its own.
    if kept < _LEAST_TURNS or not left[-1].is_reply or any(it.is_reply for it in left[:-1]):
        return False
    page = journal.read_to_end(0)
    expect(page)
    keep = rows_upto(page.rows, stored.messages_in(kept))[0]
    if _copies(journal, [row for row in page.rows[:keep] if _is_key(row)]) < _MOST_COPIES:
        return False
    # With its keys, the small thread would be found in place of the one that has the opening.
    rows = [row for row in page.rows[keep:] if not _is_key(row)]
    old, aside = page.header, Journal(journal.store, journal.scope, uuid4().hex)
    header = Header.new(
        {"follows": stored.messages_in(kept)},
        old.labels,
        secret=old.secret,
        parent=journal.id,
        hidden=sum(map(is_hidden_row, rows)),
        component=old.component,
    )

    def cut(now: Page) -> Change:
        expect(now)
        hidden = sum(map(is_hidden_row, page.rows[:keep]))
        shorter = replace(now.header.rewritten(old.labels, hidden), stacks=old.stacks)
        return Change(header=shorter.encode(), keep=keep)

    # The copy comes first, so that a crash in between loses nothing.
    aside.create_copy(header, rows, None, of=journal, created=old.created)
    try:
        journal.update(None, cut)
    except (ConflictError, ThreadNotFoundError):
        aside.delete()
        raise
    return True


def _is_key(row: str) -> bool:
    return row.startswith(f'"{REQUEST_KEY}')


def _copies(journal: Journal, keys: list[str]) -> int:
    """How many threads have the key that stands a quarter of the way through these."""
    assert isinstance(journal.store, KeyStore)
    keys = [key for key in keys if not key.endswith(':"')]  # An erasure has emptied the others.
    found = (
        journal.store.find_keys(journal.key[0], None, keys[len(keys) // 4 :][:1]) if keys else ()
    )
    return len({id for id, _, _ in found})
