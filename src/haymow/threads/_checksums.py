"""A view's checksum, by which an audit can tell whether a replay gives what the model saw."""

from collections.abc import Sequence
from operator import is_
from zlib import crc32

from haymow.messages import Message
from haymow.threads._format import encode_message


class ViewChecksums:
    """Most views extend the last one, with the same objects, so only their new end is encoded."""

    def __init__(self) -> None:
        self._last: tuple[Sequence[Message], list[int]] = (), []

    def of(self, view: Sequence[Message]) -> str:
        last, sums = self._last
        same = [*map(is_, view, last), False].index(False)
        sums = sums[:same]
        for message in view[same:]:
            sums.append(crc32(encode_message(message).encode(), sums[-1] if sums else 0))
        self._last = view, sums
        return f"{sums[-1] if sums else 0:08x}"
