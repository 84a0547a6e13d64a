import random
from collections import Counter

import pytest

import haymow
from support import fuzz
from support.mutations import JsonDamage, damage_bytes


def mutations(seeds, count, damage=damage_bytes):
    chance = random.Random(7)
    return (damage(chance.choice(seeds), chance) for _ in range(count))


@pytest.mark.parametrize("target", fuzz.SEEDS, ids=lambda target: target.__name__)
def test_damaged_bytes_give_a_result_or_our_own_error(target):
    for data in mutations(fuzz.SEEDS[target], 300 if target in fuzz.READS_JSON else 2000):
        assert target(data) is None


@pytest.mark.parametrize("target", fuzz.READS_JSON, ids=lambda target: target.__name__)
def test_wrong_values_in_valid_json_give_a_result_or_our_own_error(target):
    seeds = fuzz.SEEDS[target]
    for data in [*seeds, *mutations(seeds, 300, JsonDamage(seeds))]:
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
