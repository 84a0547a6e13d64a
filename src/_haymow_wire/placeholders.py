"""Placeholders for hidden values, and the mark that lists them. See docs/internals/marks.md.

A filter and the host each work a placeholder out from the filter's key. So a filter cannot claim
another's placeholder, or have the host replace any other text of a reply.
"""

import json
import re
from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

from _haymow_wire.marks import HIDDEN, VERSION

# A host that puts values back gives each filter that hides them a key in this variable.
VARIABLE = "HAYMOW_KEY"

# With 48 bits, two of 100,000 values of a kind share a placeholder once in 50,000 threads.
DIGITS = 12
KIND = "[a-z][a-z_]{0,23}"
PLACEHOLDER = re.compile(rf"\[{KIND}-[0-9a-f]{{{DIGITS}}}\]")
REVEALED_BY_DEFAULT = ("email", "phone", "ip")
NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")

_PREFIX = f"{HIDDEN}{VERSION}:"


class Hidden(NamedTuple):
    """A value exactly as it stood. `is_number` says that it was a number in JSON."""

    kind: str
    value: str
    is_number: bool = False

    def placeholder(self, key: str) -> str:
        """The hash is cut short, so a key in front of the text is as good as an HMAC."""
        text = f"{key}\n{self.kind}\n{self.is_number:d}\n{self.value}"
        return f"[{self.kind}-{sha256(text.encode(errors='replace')).hexdigest()[:DIGITS]}]"


def is_distinctive(value: str) -> bool:
    """Whether it is unlikely to stand in a text by chance, as a word or a small number may."""
    return len(value) >= (12 if value.isalpha() or value.isdigit() else 6)


def label_of(values: Iterable[Hidden]) -> str:
    return _PREFIX + json.dumps(list(values), separators=(",", ":"))


def values_in(labels: Iterable[str]) -> list[Hidden] | None:
    """None if no label lists any. Raises ValueError for a list that is not well formed."""
    label = next((it for it in labels if it.startswith(_PREFIX)), None)
    if label is None:
        return None
    try:
        return [_checked(Hidden(*fields)) for fields in json.loads(label[len(_PREFIX) :])]
    except (TypeError, RecursionError):
        raise ValueError("Hidden values are a list of [kind, value, is_number].") from None


def _checked(hidden: Hidden) -> Hidden:
    if tuple(map(type, hidden)) != (str, str, bool):
        raise TypeError
    check_kind(hidden.kind)
    if hidden.is_number and not NUMBER.fullmatch(hidden.value):
        raise ValueError("A hidden value that is said to be a number is none.")
    hidden.value.encode()  # A lone surrogate could not be put back in a message.
    return hidden


def check_kind(kind: str) -> None:
    if not re.fullmatch(KIND, kind):
        raise ValueError(f"A kind is 1 to 24 lower-case letters or underscores, not {kind[:40]!r}.")
