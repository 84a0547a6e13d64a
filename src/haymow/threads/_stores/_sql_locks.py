"""A `LockStore` in the table `haymow_locks`. Leases run by the database's clock."""

from collections.abc import Collection

from haymow.threads._stores._optional import LockStore
from haymow.threads._stores._sql import Session, SqlStore

_MOST_PARAMETERS = 500


class SqlLocks(SqlStore, LockStore):
    def acquire_lock(self, scope: str, id: str, holder: str, seconds: float, /) -> bool | None:
        self._require_migrated()

        def work(db: Session) -> bool | None:
            # As a write does, so that the lock cannot pass on in the middle of one.
            head = self._head(db, scope, id, self._LOCKING)
            if head is None:
                return None
            db.execute(
                "DELETE FROM haymow_locks "
                f"WHERE thread = ? AND holder <> ? AND expires < {self._NOW}",
                *(head.serial, holder),
            )
            queue = db.query(
                "SELECT ticket, holder FROM haymow_locks WHERE thread = ? ORDER BY ticket",
                head.serial,
            )
            if all(holder != queued for _, queued in queue):
                db.execute(
                    f"INSERT INTO haymow_locks VALUES (?, ?, ?, {self._NOW} + ?)",
                    *(head.serial, queue[-1][0] + 1 if queue else 1, holder, round(seconds * 1000)),
                )
            return not queue or queue[0][1] == holder

        # A waiter asks again and again, which should hold up no writer.
        leases = self._reading(
            lambda db: db.query(
                f"SELECT holder, expires < {self._NOW} FROM haymow_threads "
                "JOIN haymow_locks ON thread = serial WHERE scope = ? AND id = ? ORDER BY ticket",
                *(scope, id),
            )
        )
        holders = [queued for queued, _ in leases]
        if holder in holders and not leases[0][1]:
            return bool(holders[0] == holder)
        return self._writing(work)

    def renew_locks(self, holders: Collection[str], seconds: float, /) -> None:
        def work(db: Session) -> None:
            tokens = list(holders)
            for start in range(0, len(tokens), _MOST_PARAMETERS):
                some = tokens[start : start + _MOST_PARAMETERS]
                # Waiting for one row that is being deleted would let all the other leases expire.
                db.execute(
                    f"UPDATE haymow_locks SET expires = {self._NOW} + ? "
                    "WHERE (thread, ticket) IN (SELECT thread, ticket FROM haymow_locks "
                    f"WHERE holder IN ({', '.join('?' * len(some))}) {self._LOCKING_OR_SKIPPING})",
                    *(round(seconds * 1000), *some),
                )

        self._writing(work)

    def release_lock(self, scope: str, id: str, holder: str, /) -> None:
        def work(db: Session) -> None:
            if head := self._head(db, scope, id, self._LOCKING):
                db.execute(
                    "DELETE FROM haymow_locks WHERE thread = ? AND holder = ?", head.serial, holder
                )

        self._writing(work)
