from contextlib import suppress
from unittest.mock import patch

from hypothesis import given, strategies as st

from haymow import LoadError
from haymow._wasm import MalformedError, _splitting, split, survey
from support import guests

GOOD = guests.keeper(module='(table (export "t") 1 funcref) (tag (export "x"))')


@given(st.lists(st.tuples(st.integers(8, len(GOOD) - 1), st.integers(0, 255)), max_size=4))
def test_a_damaged_component_is_split_or_refused_and_keeps_its_imports_and_exports(changes):
    binary = bytearray(GOOD)
    for at, byte in changes:
        binary[at] = byte
    with patch.object(_splitting, "_LARGE_CODE", 0), suppress(LoadError, MalformedError):
        before = survey(bytes(binary), "it")
        rest, modules = split(bytes(binary))
        after = survey(rest, "it")
        assert (after.imports, after.exports) == (before.imports, before.exports)
        assert changes or len(modules) == 2
