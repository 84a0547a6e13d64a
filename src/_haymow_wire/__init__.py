"""Code that both the host and the guest SDK run. It uses only the standard library.

`values` has the rules of the message model, `quirks` those of each provider, and `build` what a
build tells the SDK. The rest is the lossless mapping between a message and each version's WIT
value, with the envelope.

`Fields` is a message or a part as a dict, shaped like `haymow.Message.model_dump()`; a key that
holds its default may be absent. A `WitValue`, called `raw` for short, is nested tuples: a record is
its fields in order, a variant is `(case, payload)`, an enum is its name, a list is a tuple, and
`list<u8>` is bytes.
"""

from _haymow_wire.message import VERSIONS, has_final, lift, lower, marks_on
from _haymow_wire.notes import Fields, WitValue

__all__ = ["VERSIONS", "Fields", "WitValue", "has_final", "lift", "lower", "marks_on"]
