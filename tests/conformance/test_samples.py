"""The suite's input reaches all that the types can say."""

from random import Random

import pytest

from haymow._wasm.wit import BYTES, STRING, Bool, List, Record, Variant, reachable
from haymow.conformance._checks.sequences import random_value
from haymow.conformance._samples import Samples


def features(type_, value):
    """Each case that a value takes, and each field that it gives something but its zero."""
    match type_:
        case List():
            for item in value:
                yield from features(type_.item, item)
        case Record():
            for (name, member), field in zip(type_.fields.items(), value, strict=True):
                yield from [(type_, name)] * bool(field)
                yield from features(member, field)
        case Variant():
            yield type_, value[0]
            yield from features(type_.cases[value[0]], value[1])


@pytest.mark.parametrize("version", ["0.0.60", "0.0.61", "0.0.65"])
def test_the_samples_have_every_case_and_field(version):
    samples = Samples(version)
    raws = samples.parts() + samples.roles()
    expected = set()
    for type_ in reachable(samples.type):
        if isinstance(type_, Record | Variant):
            names = type_.fields if isinstance(type_, Record) else type_.cases
            expected |= {(type_, name) for name in names}
    assert {found for raw in raws for found in features(samples.type, raw)} == expected


@pytest.mark.parametrize(
    ("type_", "wanted"),
    [
        (STRING, lambda text: "\0" in text),
        (BYTES, lambda data: any(byte > 127 for byte in data)),
        (List(Bool()), lambda items: len(items) > 1),
    ],
)
def test_random_values_reach_the_awkward_ones(type_, wanted):
    assert any(wanted(random_value(type_, Random(seed))) for seed in range(100))
