import random

from hypothesis import given, strategies as st

from haymow._wasm import apply_delta, make_delta

BASE = random.Random(0).randbytes(20_000) + bytes(5_000)
places = st.integers(0, len(BASE))
pieces = st.binary(max_size=40) | st.builds(lambda start, end: BASE[start:end], places, places)


@given(st.lists(pieces, max_size=6).map(b"".join), st.sampled_from([BASE, BASE[:33], b""]))
def test_a_delta_gives_the_binary_back(binary, base):
    assert apply_delta(memoryview(base), memoryview(make_delta(base, binary))) == binary


def test_a_delta_holds_little_but_what_is_new_however_far_the_rest_has_moved():
    assert len(make_delta(BASE, BASE[9_001:20_000] + b"hay" + BASE[7:9_000])) < 50
