"""The marks by which the host lends its rules to other languages. See docs/internals/marks.md."""

import re
from collections.abc import Iterable, Iterator

from _haymow_wire.marks import FIND, STEPS, VERSION
from _haymow_wire.placeholders import check_kind

# The host sets each to `VERSION` for a component that it will push those marks.
STEPS_VARIABLE, FIND_VARIABLE = "HAYMOW_STEPS", "HAYMOW_FIND"

FIND_LABEL = f"{FIND}{VERSION}:"

Order = tuple[str, *tuple[int, ...]]
Span = tuple[int, int, str]  # A value's start and end, in characters, and its kind.

_SPAN = re.compile(r"([0-9]{1,10}) ([0-9]{1,10}) (.*)")


def steps_label(orders: Iterable[Order]) -> str:
    return f"{STEPS}{VERSION}:" + " ".join(",".join(map(str, order)) for order in orders)


def spans_in(answer: str, text: str) -> list[Span]:
    """Read what a filter found in `text`. Raises ValueError, which quotes neither of the two."""
    spans = list(_byte_spans(answer))
    if not spans:
        return spans
    data, characters, done, count = text.encode(), {}, 0, 0
    for offset in sorted({offset for span in spans for offset in span[:2]}):
        if offset > len(data):
            raise ValueError("A value ends after the end of its text.")
        try:
            count += len(data[done:offset].decode())
        except UnicodeDecodeError:
            raise ValueError("A value starts or ends within a character.") from None
        characters[offset], done = count, offset
    return [(characters[start], characters[end], kind) for start, end, kind in spans]


def _byte_spans(answer: str) -> Iterator[Span]:
    for line in answer.removesuffix("\n").split("\n") if answer else ():
        if not (found := _SPAN.fullmatch(line)):
            raise ValueError("Each line of an answer must be START END KIND.")
        check_kind(found[3])
        if int(found[1]) > int(found[2]):
            raise ValueError("A value ends before it starts.")
        yield int(found[1]), int(found[2]), found[3]
