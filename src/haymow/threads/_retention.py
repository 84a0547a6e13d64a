"""Finding and deleting threads in bulk."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from haymow.errors import StoreError
from haymow.threads._format import escape_name, unescape_name
from haymow.threads._journal import Journal
from haymow.threads._stores import CallerStore, RetentionStore, Snapshot, Store, unsupported


def list_scopes(store: Store) -> Iterator[str]:
    if isinstance(store, CallerStore):
        raise unsupported("list scopes")
    if not isinstance(store, RetentionStore):
        raise StoreError(
            f"A {type(store).__name__} cannot list its scopes: only the SQLite and PostgreSQL "
            "stores can. Name each scope yourself."
        )
    return map(unescape_name, store.list_scopes())


def list_threads(store: Store, scope: str) -> Iterator[tuple[Journal, Snapshot]]:
    found = store.list(escape_name(scope, "scope"))
    return ((Journal(store, scope, unescape_name(id)), snapshot) for id, snapshot in found)


def purge(
    store: Store, scope: str | None, older_than: timedelta | None, *, dry_run: bool = False
) -> Iterator[Journal]:
    """Delete the threads one by one, and yield each once it is gone."""
    _check_selection(scope, older_than)
    now, unreadable = datetime.now(UTC), []
    for each in list_scopes(store) if scope is None else [scope]:
        for journal, snapshot in _list_to_delete(store, each):
            if older_than is not None:
                try:
                    updated = datetime.fromisoformat(journal.page(snapshot, None).header.updated)
                except StoreError as error:
                    unreadable.append(error)  # One bad row must not keep all the others for ever.
                    continue
                if now - updated.astimezone(UTC) <= older_than:
                    continue
            if dry_run or _delete(journal, None if older_than is None else snapshot.header):
                yield journal
        if older_than is None and not dry_run:
            yield from _delete_late_forks(store, each)
    if isinstance(store, RetentionStore) and not dry_run:
        store.finish_deleting()
    if unreadable:
        raise StoreError(
            f"The purge is done, but for {len(unreadable):,} whose age cannot be read. "
            f"{unreadable[0]}"
        )


def _list_to_delete(store: Store, scope: str) -> Iterable[tuple[Journal, Snapshot]]:
    listed = list_threads(store, scope)
    # A user's store may list by offset, or straight from a dict, and so miss some otherwise.
    return listed if isinstance(store, RetentionStore) else list(listed)


def _delete_late_forks(store: Store, scope: str) -> Iterator[Journal]:
    """A thread may have been copied after it was listed. Once it is gone, no fork succeeds."""
    found_one = True
    while found_one:
        found_one = False
        for journal, snapshot in _list_to_delete(store, scope):
            if _may_be_fork(journal, snapshot) and _delete(journal, None):
                found_one = True
                yield journal


def _may_be_fork(journal: Journal, snapshot: Snapshot) -> bool:
    try:
        return journal.page(snapshot, None).header.parent is not None
    except StoreError:
        return True


def _delete(journal: Journal, if_header: str | None) -> bool:
    store = journal.store
    if if_header is None:
        return store.delete(*journal.key)
    if isinstance(store, RetentionStore):
        return store.delete_unchanged(*journal.key, if_header)
    latest = store.read(*journal.key, None)
    return latest is not None and latest.header == if_header and store.delete(*journal.key)


def _check_selection(scope: str | None, older_than: timedelta | None) -> None:
    if scope is None and older_than is None:
        raise ValueError("purge needs scope, older_than or both. It never deletes everything.")
    if not isinstance(older_than, timedelta | None):
        raise TypeError(
            f"older_than must be a timedelta, such as timedelta(days=90), not {older_than!r}."
        )
    if older_than is not None and older_than < timedelta(0):
        raise ValueError("older_than is an age, so it cannot be negative.")
