"""Finding again a value that only its surroundings gave away, such as a password's name."""

import re
from collections.abc import Iterator

_WORD = re.compile(r"[A-Za-z0-9]+")
# A shorter value, or a short one that is only letters or only digits, occurs by chance.
_SHORTEST, _SHORTEST_PLAIN = 6, 12
# A value that is this long is found even within a longer word.
_UNMISTAKABLE = 12
# So many values are each searched for. Later ones are looked up by their longest word, so that
# time stays linear in the text however many there are.
_SEARCHED = 128


class KnownValues:
    def __init__(self) -> None:
        self._kinds: dict[str, str] = {}
        self._searched: list[str] = []
        self._by_word: dict[str, list[str]] = {}

    def __len__(self) -> int:
        return len(self._kinds)

    def add(self, kind: str, value: str) -> None:
        shortest = _SHORTEST_PLAIN if value.isalpha() or value.isdigit() else _SHORTEST
        if len(value) < shortest or value in self._kinds:
            return
        self._kinds[value] = kind
        self._list_of(value).append(value)

    def forget_since(self, count: int) -> None:
        while len(self._kinds) > count:
            value, _ = self._kinds.popitem()
            (self._searched if value in self._searched else self._list_of(value)).remove(value)

    def _list_of(self, value: str) -> list[str]:
        word = max(_WORD.findall(value), key=len, default="")
        is_searched = not word or (value in self._kinds and len(self._kinds) <= _SEARCHED)
        return self._searched if is_searched else self._by_word.setdefault(word, [])

    def find(self, text: str) -> Iterator[tuple[int, int, str]]:
        values = self._searched
        if self._by_word:
            words = self._by_word.keys() & _WORD.findall(text)
            values = values + [value for word in sorted(words) for value in self._by_word[word]]
        for value in values:
            start = text.find(value)
            while start >= 0:
                end = start + len(value)
                is_within_word = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
                if len(value) >= _UNMISTAKABLE or not is_within_word:
                    yield start, end, self._kinds[value]
                start = text.find(value, end)
