"""Where journals are kept: the `Store` protocol, SQLite, PostgreSQL and callbacks."""

from haymow.threads._stores._callbacks import CallbackStore, CallerStore, unsupported
from haymow.threads._stores._locations import open_store
from haymow.threads._stores._protocol import Change, Snapshot, Store, first_row
from haymow.threads._stores._sql import SqlStore

__all__ = [
    "CallbackStore",
    "CallerStore",
    "Change",
    "Snapshot",
    "SqlStore",
    "Store",
    "first_row",
    "open_store",
    "unsupported",
]
