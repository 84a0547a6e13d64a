"""Where journals are kept: the `Store` protocol, SQLite, PostgreSQL and callbacks."""

from haymow.threads._stores._callbacks import CallbackStore, CallerStore, unsupported
from haymow.threads._stores._locations import open_store
from haymow.threads._stores._optional import (
    Checkpoint,
    CheckpointStore,
    KeyStore,
    LockStore,
    NoLocksError,
    NotHolderError,
    PagedStore,
    RetentionStore,
)
from haymow.threads._stores._protocol import Change, Snapshot, Store, first_row
from haymow.threads._stores._sql import SqlStore
from haymow.threads._stores._waiting import queueing, waiting_at_most

__all__ = [
    "CallbackStore",
    "CallerStore",
    "Change",
    "Checkpoint",
    "CheckpointStore",
    "KeyStore",
    "LockStore",
    "NoLocksError",
    "NotHolderError",
    "PagedStore",
    "RetentionStore",
    "Snapshot",
    "SqlStore",
    "Store",
    "first_row",
    "open_store",
    "queueing",
    "unsupported",
    "waiting_at_most",
]
