"""Hypothesis strategies for the WIT values of any of the interface's types.

Hypothesis mixes constants from whatever source files the process has imported into its strings,
bytes and large integers. These draw only integers below 100, so that a seed gives the same values
on the command line as under pytest.
"""

from functools import cache
from typing import Any

from hypothesis import strategies as st

from haymow._wasm.wit import Bool, Bytes, Enum, List, Record, String, Type, Variant

_MOST_ITEMS = 3
_MOST_PIECES = 4

# Hypothesis shrinks towards the start of these sequences.
_PLAIN = "abcdefghijklmnopqrstuvwxyzABCXYZ0189 !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"
_AWKWARD = (
    *"\n\r\t\0\x1b\x7f\x85\xa0\xe9\u0301\u200d\u2028\u202e\ufeff\ufffd\uffff\U0001f33e\U0010ffff",
    *("null", "true", "1.0", '{"a": 1}', "[]", "\\u0000", "%s", "text", "ada@example.com"),
)


def _character(digits: tuple[int, int, int, int]) -> str:
    point = digits[0] << 16 | digits[1] << 10 | digits[2] << 5 | digits[3]
    return "\ufffd" if 0xD800 <= point <= 0xDFFF else chr(point)  # WIT has no surrogates.


@cache
def values_of(type_: Type) -> st.SearchStrategy[Any]:
    """Short values that reach every case, every character and every byte."""
    match type_:
        case Bool():
            return st.booleans()
        case Enum():
            return st.sampled_from(type_.cases)
        case String():
            digits = st.tuples(*(st.integers(0, most) for most in (16, 63, 31, 31)))
            piece = st.sampled_from(_PLAIN) | st.sampled_from(_AWKWARD) | digits.map(_character)
            return st.lists(piece, max_size=_MOST_PIECES).map("".join)
        case Bytes():
            nibble = st.integers(0, 15)
            byte = st.tuples(nibble, nibble).map(lambda pair: pair[0] << 4 | pair[1])
            return st.lists(byte, max_size=_MOST_PIECES).map(bytes)
        case List():
            return st.lists(values_of(type_.item), max_size=_MOST_ITEMS).map(tuple)
        case Record():
            return st.tuples(*(values_of(member) for member in type_.members))
        case Variant():
            return _cases_of(type_)
    raise TypeError(type_)


# This avoids `one_of`, which gives a message's strategy so long a repr that Hypothesis warns.
@st.composite
def _cases_of(draw: st.DrawFn, variant: Variant) -> tuple[str, Any]:
    case, payload = list(variant.cases.items())[draw(st.integers(0, len(variant.cases) - 1))]
    return case, draw(values_of(payload)) if payload else None
