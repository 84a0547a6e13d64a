"""A `haymow.Store` in two dicts, to copy for a database of your own."""

import itertools
import threading

from haymow.threads import Snapshot


class DictStore:
    def __init__(self):
        self.lock = threading.RLock()
        self.numbers = itertools.count(1)
        self.threads = {}
        self.states = {}

    def create(self, scope, id, header, rows, state):
        with self.lock:
            if (scope, id) in self.threads:
                return False
            self.threads[scope, id] = next(self.numbers), header, list(rows)
            if state is not None:
                self.states[scope, id] = next(self.numbers), state
            return True

    def read(self, scope, id, start):
        with self.lock:
            if (scope, id) not in self.threads:
                return None
            revision, header, rows = self.threads[scope, id]
            wanted = [] if start is None else rows[start:]
            return Snapshot(revision=revision, header=header, length=len(rows), rows=wanted)

    def update(self, scope, id, start, decide):
        with self.lock:
            if (snapshot := self.read(scope, id, start)) is None:
                return None
            change = decide(snapshot)
            rows = [*self.threads[scope, id][2][: change.keep], *change.rows]
            self.threads[scope, id] = next(self.numbers), change.header, rows
            return self.threads[scope, id][0]

    def delete(self, scope, id):
        with self.lock:
            self.states.pop((scope, id), None)
            return self.threads.pop((scope, id), None) is not None

    def list(self, scope):
        with self.lock:
            ids = [id for within, id in reversed(self.threads) if within == scope]
            return iter([(id, self.read(scope, id, None)) for id in ids])

    def read_state(self, scope, id):
        return self.states.get((scope, id))

    def write_state(self, scope, id, state, if_version):
        with self.lock:
            version, _ = self.states.get((scope, id), (0, None))
            if (scope, id) not in self.threads or version != if_version:
                return None
            self.states[scope, id] = next(self.numbers), state
            return self.states[scope, id][0]
