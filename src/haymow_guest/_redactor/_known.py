"""Finding again a value that only its surroundings gave away, such as a password's name."""

from collections.abc import Iterator

from _haymow_wire.placeholders import is_distinctive

_SHORTEST = 6  # No distinctive value is shorter.
# A value that is this long is found even within a longer word.
_UNMISTAKABLE = 12
# So many values are each searched for. With more, each place in the text is looked up instead,
# so that time stays linear in the text however many there are.
_SEARCHED = 128


class KnownValues:
    def __init__(self) -> None:
        self._kinds: dict[str, str] = {}
        self._lengths: dict[str, set[int]] = {}  # of the values, by their first characters

    def __len__(self) -> int:
        return len(self._kinds)

    def add(self, kind: str, value: str) -> None:
        if is_distinctive(value) and value not in self._kinds:
            self._kinds[value] = kind
            self._lengths.setdefault(value[:_SHORTEST], set()).add(len(value))

    def forget_since(self, count: int) -> None:
        if len(self._kinds) > count:
            kept = list(self._kinds.items())[:count]
            self._kinds, self._lengths = {}, {}
            for value, kind in kept:
                self.add(kind, value)

    def find(self, text: str) -> list[tuple[int, int, str]]:
        if not self._kinds or len(text) < _SHORTEST:
            return []
        places = self._search(text) if len(self._kinds) <= _SEARCHED else self._look_up(text)
        return [
            (start, end, self._kinds[text[start:end]])
            for start, end in places
            if end - start >= _UNMISTAKABLE or not _is_within_word(text, start, end)
        ]

    def _search(self, text: str) -> Iterator[tuple[int, int]]:
        for value in filter(text.__contains__, self._kinds):
            start = text.find(value)
            while start >= 0:
                yield start, start + len(value)
                start = text.find(value, start + len(value))

    def _look_up(self, text: str) -> Iterator[tuple[int, int]]:
        lengths = self._lengths
        for start in [at for at in range(len(text)) if text[at : at + _SHORTEST] in lengths]:
            for length in lengths[text[start : start + _SHORTEST]]:
                if start + length <= len(text) and text[start : start + length] in self._kinds:
                    yield start, start + length


def _is_within_word(text: str, start: int, end: int) -> bool:
    """A value may follow a command's option directly, as in `mysql -pVALUE`."""
    before, after = text[max(start - 2, 0) : start], text[end : end + 1]
    neighbours = (after,) if before.startswith("-") else (before[-1:], after)
    return any(it.isascii() and it.isalnum() for it in neighbours)
