"""Makes placeholders. A value always gets the same one, which reveals nothing about it.

A plain hash could be reversed by trying every card number. So values are numbered in the order in
which they come, which a replay repeats. The table of numbers is bounded: once it is full, further
values get a keyed hash, whose key is derived from all the values in the table.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import blake2b

MOST_NUMBERED = 10_000
PLACEHOLDER = re.compile(r"\[(?:email|card|secret|phone|iban|ip|hidden)-[0-9a-f]{1,16}\]")


class Placeholders:
    def __init__(self) -> None:
        self.numbers: dict[bytes, int] = {}  # by a value's digest
        self.counts: dict[str, int] = {}  # by kind
        self.key = b""

    def of(self, kind: str, value: str) -> str:
        digest = blake2b(f"{kind} {value}".encode(errors="replace"), digest_size=16).digest()
        if digest not in self.numbers:
            if len(self.numbers) >= MOST_NUMBERED:
                self.key = self.key or blake2b(b"".join(self.numbers)).digest()
                return f"[{kind}-{blake2b(digest, key=self.key, digest_size=8).hexdigest()}]"
            self.numbers[digest] = self.counts[kind] = self.counts.get(kind, 0) + 1
        return f"[{kind}-{self.numbers[digest]}]"

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        size, counts, key = len(self.numbers), self.counts.copy(), self.key
        try:
            yield
        except BaseException:
            while len(self.numbers) > size:
                self.numbers.popitem()
            self.counts, self.key = counts, key
            raise
