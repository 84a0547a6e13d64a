"""The limit on one conversation, which is held in memory whole."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

from haymow._terminal import size_text
from haymow.errors import MessageError

LIMIT = 512 << 20
_IN_MEMORY = 32 << 20
_CHUNK = 1 << 20


def check_size(size: int) -> int:
    """Return how many more bytes would fit."""
    if size > LIMIT:
        raise MessageError(
            f"it is larger than {size_text(LIMIT)}, the limit for one conversation. Split it up."
        )
    return LIMIT - size


@contextmanager
def within_limit(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Yield the rest of a file after checking its size, since parsing takes much more memory."""
    if file.seekable():
        start = file.tell()
        check_size(file.seek(0, io.SEEK_END) - start)
        file.seek(start)
        yield file
        return
    with SpooledTemporaryFile(_IN_MEMORY) as copy:
        while chunk := file.read(_CHUNK):
            check_size(copy.tell() + len(chunk))
            copy.write(chunk)
        copy.seek(0)
        yield copy
