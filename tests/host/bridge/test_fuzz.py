import random
from collections import Counter

import pytest

import haymow
from support import fuzz


def mutations(seeds, count):
    chance = random.Random(7)
    for _ in range(count):
        data = bytearray(chance.choice(seeds))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(data))
            if chance.random() < 0.9:
                data[at] = chance.choice([0, 1, 0x7F, 0x80, 0xFF, chance.randrange(256)])
            else:
                del data[at : at + chance.randint(1, 8)]
        yield bytes(data)


@pytest.mark.parametrize("target", fuzz.SEEDS, ids=lambda target: target.__name__)
def test_damaged_bytes_give_a_result_or_our_own_error(target):
    for data in mutations(fuzz.SEEDS[target], 2000):
        assert target(data) is None


@pytest.mark.slow
def test_a_damaged_component_runs_or_gives_our_own_error(tmp_path, monkeypatch):
    monkeypatch.setenv("HAYMOW_CACHE_DIR", str(tmp_path))
    outcomes = Counter()
    for binary in mutations(fuzz.SEEDS[fuzz.read_binary][:1], 300):
        try:
            with haymow.load(binary, limits=haymow.Limits(timeout=0.2)).context() as context:
                context.push(haymow.Message.user("Hi"))
                context.messages()
            outcomes["ran"] += 1
        except haymow.HaymowError:
            outcomes["refused"] += 1
    assert outcomes.keys() == {"ran", "refused"}
