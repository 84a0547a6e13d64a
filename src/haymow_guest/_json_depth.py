"""Keeps deeply nested JSON from crashing a component.

The C parser recurses, and WebAssembly's stack runs out, with a trap, before Python notices. Models
and tools write that JSON, so inside a component it gets the RecursionError that it gets outside.
"""

import json
from itertools import accumulate
from typing import Any

from _haymow_wire.jsontext import split_strings

_MAX_DEPTH = 300
_STEPS = dict(zip(b"[{]}", (1, 1, -1, -1), strict=True))
_ALL_BUT_BRACKETS = bytes(byte for byte in range(256) if byte not in _STEPS)


def limit_json_depth() -> None:
    parse = json.JSONDecoder.raw_decode

    def raw_decode(self: json.JSONDecoder, s: str, idx: int = 0) -> tuple[Any, int]:
        if s.count("[", idx) + s.count("{", idx) > _MAX_DEPTH:
            outside = "".join(["".join(pieces[::2]) for pieces in split_strings(s[idx:])])
            brackets = outside.encode(errors="replace").translate(None, _ALL_BUT_BRACKETS)
            if max(accumulate(map(_STEPS.__getitem__, brackets)), default=0) > _MAX_DEPTH:
                raise RecursionError(f"JSON is nested more than {_MAX_DEPTH} levels deep")
        return parse(self, s, idx)

    json.JSONDecoder.raw_decode = raw_decode  # type: ignore[method-assign]
