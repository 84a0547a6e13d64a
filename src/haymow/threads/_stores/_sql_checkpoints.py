"""A `CheckpointStore` in the table `haymow_checkpoints`, which `_schema` ties to the messages."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from haymow.threads._stores._optional import Checkpoint, CheckpointStore
from haymow.threads._stores._protocol import Snapshot
from haymow.threads._stores._sql import LARGEST, Session, SqlStore

# Several, so that a `pop` or a `fork` that goes back a few turns finds one.
_KEPT_FOR_A_STACK = 3
# So that those of stacks that are no longer used do not pile up.
_KEPT_FOR_A_THREAD = 6


class SqlCheckpoints(SqlStore, CheckpointStore):
    def read_checkpoint(
        self, scope: str, id: str, stack: str, upto: int | None, /
    ) -> tuple[Snapshot, Checkpoint] | None:
        if not self._is_migrated():
            return None
        found = self._reading(
            lambda db: db.query(
                "SELECT position, checksum, data, serial, revision, length, header "
                "FROM haymow_threads JOIN haymow_checkpoints ON thread = serial "
                "WHERE scope = ? AND id = ? AND stack = ? AND position < ? AND position < length "
                "ORDER BY position DESC LIMIT 1",
                *(scope, id, stack, LARGEST if upto is None else min(upto, LARGEST)),
            )
        )
        match found:
            case [(int(position), checksum, data, *head)]:
                # SQLite lets any column hold any type. The checksum then fails.
                data = data if isinstance(data, bytes) else b""
                return self._checked(scope, id, head).snapshot(), Checkpoint(
                    stack=stack, length=position + 1, checksum=checksum, data=data
                )
        return None

    def write_checkpoint(
        self, scope: str, id: str, checkpoint: Checkpoint, if_revision: int, /
    ) -> bool:
        stack, position = checkpoint.stack, checkpoint.length - 1

        def work(db: Session) -> bool:
            head = self._head(db, scope, id, self._LOCKING)
            if head is None or head.revision != if_revision or not 0 <= position < head.length:
                return False
            others = db.query(
                "SELECT position, stack FROM haymow_checkpoints "
                "WHERE thread = ? AND NOT (position = ? AND stack = ?) ORDER BY position DESC",
                *(head.serial, position, stack),
            )
            for other in [(position, stack), *_surplus(others, stack)]:
                db.execute(
                    "DELETE FROM haymow_checkpoints "
                    "WHERE thread = ? AND position = ? AND stack = ?",
                    *(head.serial, *other),
                )
            db.execute(
                "INSERT INTO haymow_checkpoints VALUES (?, ?, ?, ?, ?)",
                *(head.serial, position, stack, checkpoint.checksum, checkpoint.data),
            )
            return True

        return self._is_migrated() and self._writing(work)


def _surplus(others: Iterable[Sequence[Any]], stack: str) -> list[tuple[int, str]]:
    """Which go, of the others, newest first. Each stack's newest counts before any spare."""
    counts, ranked = Counter([stack]), []
    for position, owner in others:
        ranked.append((counts[owner], position, owner))
        counts[owner] += 1
    ranked.sort(key=lambda other: other[0])
    return [
        (position, owner)
        for kept, (newer, position, owner) in enumerate(ranked, start=1)
        if newer >= _KEPT_FOR_A_STACK or kept >= _KEPT_FOR_A_THREAD
    ]
