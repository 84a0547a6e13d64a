"""Contexts that outlive their process, and the stores that they are kept in."""

from haymow.threads._async import AsyncThread, AsyncThreads
from haymow.threads._recall import recall_tool
from haymow.threads._stores import (
    CallbackStore,
    Change,
    Checkpoint,
    CheckpointStore,
    LockStore,
    NotHolderError,
    Snapshot,
    Store,
)
from haymow.threads._thread import Thread
from haymow.threads._threads import ThreadInfo, Threads

# isort: split
# For haymow's other packages. Only what `__all__` lists is public.
from haymow.threads._async import sync_of as sync_of
from haymow.threads._format import describe_thread as describe_thread, escape_name as escape_name
from haymow.threads._journal import Cursor as Cursor
from haymow.threads._locks import Hold as Hold, check_wait as check_wait
from haymow.threads._requests import (
    Finder as Finder,
    Piece as Piece,
    ThreadRequest as ThreadRequest,
    without_erased as without_erased,
)
from haymow.threads._rows import history_of as history_of
from haymow.threads._stores import open_store as open_store
from haymow.threads._thread import (
    aacquire_lock as aacquire_lock,
    acquire_lock as acquire_lock,
    audit_of as audit_of,
    bound_to as bound_to,
    created_at as created_at,
    export_rows as export_rows,
    import_rows as import_rows,
    read_since as read_since,
    read_state as read_state,
    thread_key as thread_key,
    write_state as write_state,
)
from haymow.threads._threads import import_thread as import_thread, purge_each as purge_each

__all__ = [
    "AsyncThread",
    "AsyncThreads",
    "CallbackStore",
    "Change",
    "Checkpoint",
    "CheckpointStore",
    "LockStore",
    "NotHolderError",
    "Snapshot",
    "Store",
    "Thread",
    "ThreadInfo",
    "Threads",
    "recall_tool",
]
