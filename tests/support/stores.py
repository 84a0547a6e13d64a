"""Stores such as a user would write, and a way into the built-in ones from outside."""

import itertools
import runpy
import sqlite3
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from haymow.threads import CallbackStore, CheckpointStore, LockStore, NotHolderError

DictStore = runpy.run_path(str(Path(__file__).parents[2] / "examples/dict_store.py"))["DictStore"]
DUMPS = Path(__file__).parent.parent / "threads" / "version-1"


def run_sql(location, script, *, fetch=False):
    if location.startswith("postgresql://"):
        import psycopg

        with psycopg.connect(location, autocommit=True) as db:
            cursor = db.execute(script)
            return cursor.fetchall() if fetch else None
    with closing(sqlite3.connect(location)) as db:
        return db.execute(script).fetchall() if fetch else db.executescript(script)


def restore(location, variant=""):
    """Fill it as the first release did, or with "-with-summaries" as the second did."""
    kind = "postgres" if location.startswith("postgresql://") else "sqlite"
    run_sql(location, (DUMPS / f"{kind}{variant}.sql").read_text(encoding="utf-8"))
    if kind == "postgres":  # Receipts are swept after a day, and the dump is older than that.
        run_sql(location, "UPDATE haymow_receipts SET issued = now()")


def tables(location):
    """The rows of each of haymow's tables."""
    listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'haymow%'"
    if location.startswith("postgresql://"):
        listing = "SELECT tablename FROM pg_tables WHERE tablename LIKE 'haymow%'"
    names = [name for (name,) in run_sql(location, listing, fetch=True)]
    return {name: run_sql(location, f"SELECT * FROM {name}", fetch=True) for name in names}


class FullDictStore(DictStore, LockStore, CheckpointStore):
    def __init__(self):
        super().__init__()
        self.leases = defaultdict(dict)  # When each expires, in the order of asking.
        self.checkpoints = defaultdict(dict)

    def check_holder(self, key, holder):
        if holder and key in self.threads and holder != next(iter(self.leases[key]), None):
            raise NotHolderError

    def acquire_lock(self, scope, id, holder, seconds):
        with self.lock:
            if (scope, id) not in self.threads:
                return None
            queue, now = self.leases[scope, id], time.time()
            for other in [it for it in queue if it != holder and queue[it] < now]:
                del queue[other]
            queue.setdefault(holder, now + seconds)
            return holder == next(iter(queue))

    def renew_locks(self, holders, seconds):
        with self.lock:
            for queue in self.leases.values():
                queue.update({it: time.time() + seconds for it in holders if it in queue})

    def release_lock(self, scope, id, holder):
        with self.lock:
            self.leases[scope, id].pop(holder, None)

    def update(self, scope, id, start, decide, holder=None):
        def decide_and_drop(snapshot):
            change = decide(snapshot)
            self.drop_checkpoints((scope, id), change.keep)
            return change

        with self.lock:
            self.check_holder((scope, id), holder)
            return super().update(scope, id, start, decide_and_drop)

    def write_state(self, scope, id, state, if_version, holder=None):
        with self.lock:
            self.check_holder((scope, id), holder)
            return super().write_state(scope, id, state, if_version)

    def delete(self, scope, id, holder=None):
        with self.lock:
            self.check_holder((scope, id), holder)
            self.leases.pop((scope, id), None)
            self.drop_checkpoints((scope, id), 0)
            return super().delete(scope, id)

    def drop_checkpoints(self, key, beyond):
        kept = self.checkpoints[key].items()
        self.checkpoints[key] = {place: it for place, it in kept if it.length <= beyond}

    def read_checkpoint(self, scope, id, stack, upto):
        with self.lock:
            for (owner, length), it in sorted(self.checkpoints[scope, id].items(), reverse=True):
                if owner == stack and (upto is None or length <= upto):
                    return self.read(scope, id, None), it
            return None

    def write_checkpoint(self, scope, id, checkpoint, if_revision):
        with self.lock:
            if self.threads.get((scope, id), [None])[0] != if_revision:
                return False
            kept = self.checkpoints[scope, id]
            kept[checkpoint.stack, checkpoint.length] = checkpoint
            for place in sorted(it for it in kept if it[0] == checkpoint.stack)[:-3]:
                del kept[place]
            return True


class UserDatabase:
    """Three callbacks over a dict, which show each `user` only their own threads."""

    def __init__(self):
        self.rows = {}
        self.calls = defaultdict(list)
        self.ids = itertools.count(1)

    def store(self, **replaced):
        callbacks = {n: getattr(self, n) for n in ("create_thread", "get", "append_results")}
        return CallbackStore(**{**callbacks, **replaced})

    def create_thread(self, **arguments):
        self.calls["create_thread"].append(arguments)
        id = next(self.ids)
        self.rows[arguments["scope"], arguments.get("user"), str(id)] = []
        return {"id": id}

    def get(self, **arguments):
        self.calls["get"].append(arguments)
        rows = self.rows.get((arguments["scope"], arguments.get("user"), arguments["thread_id"]))
        return None if rows is None else list(rows)

    def append_results(self, **arguments):
        self.calls["append_results"].append(arguments)
        rows = [message.model_dump(mode="json") for message in arguments["new_results"]]
        self.rows[arguments["scope"], arguments.get("user"), arguments["thread_id"]].extend(rows)
