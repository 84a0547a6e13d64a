"""Ways to damage a seed. Most damage to JSON's bytes stops at the parser, so it has its own."""

import json
from collections.abc import Iterator
from random import Random

_ODD = [
    *(None, True, False, 0, 1, -1, 1.5, 1 << 70, float("inf"), float("nan")),
    *("", " ", "\n", "\0", "\x1b[2J", "\ud83d", "a.b", "{", "[]", [], {}, [None], [[]], [{}]),
]


def damage_bytes(seed: bytes, chance: Random) -> bytes:
    data = bytearray(seed)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data))
        if chance.random() < 0.9:
            data[at] = chance.choice([0, 1, 0x7F, 0x80, 0xFF, chance.randrange(256)])
        else:
            del data[at : at + chance.randint(1, 8)]
    return bytes(data)


class JsonDamage:
    """Drops and repeats values, and puts in odd ones and those that the seeds have."""

    def __init__(self, seeds: list[bytes]) -> None:
        places = (place for seed in seeds for place in _places(_values_in(seed)))
        spelled = {(key, json.dumps(holder[key])) for holder, key in places}
        self._known = sorted(spelled, key=repr)
        self._by_key: dict[str | int, list[str]] = {}
        for key, text in self._known:
            self._by_key.setdefault(key, []).append(text)
        self._names = [key for key in self._by_key if isinstance(key, str)]
        self._names += [key for key in self._names if key.startswith("$")] * 5  # The hints.

    def __call__(self, seed: bytes, chance: Random) -> bytes:
        """Raises ValueError if the seed is not JSON, one value to a line."""
        values = _values_in(seed)
        for _ in range(chance.randint(1, 3)):
            if places := list(_places(values)):
                self._change(*chance.choice(places), chance)
        return "\n".join(map(json.dumps, values)).encode()

    def _change(self, holder, key, chance: Random) -> None:
        way = chance.randrange(6)
        if way == 0:
            del holder[key]
        elif way == 1:
            holder[key] = json.loads(json.dumps(chance.choice(_ODD)))
        elif way == 2:
            holder[key] = json.loads(chance.choice(self._known)[1])
        elif way == 3:
            holder[key] = json.loads(chance.choice(self._by_key.get(key, ["null"])))
        elif isinstance(holder, list):
            holder.insert(chance.randint(0, len(holder)), json.loads(json.dumps(holder[key])))
        else:
            name = chance.choice(self._names)
            holder[name] = json.loads(chance.choice(self._by_key[name]))


def _values_in(seed: bytes) -> list:
    return [json.loads(line) for line in seed.splitlines()]


def _places(holder) -> Iterator[tuple]:
    for key in range(len(holder)) if isinstance(holder, list) else holder:
        yield holder, key
        if isinstance(holder[key], list | dict):
            yield from _places(holder[key])
