"""The marks of a model call, as `haymow:call:1:KIND:FIELD:...`. See docs/internals/marks.md."""

from collections.abc import Iterable
from typing import NamedTuple

from _haymow_wire.marks import CALL, VERSION

# A host sets this variable to `VERSION` for a policy whose reports it will take out of the view.
VARIABLE = "HAYMOW_CALLS"

_PREFIX = f"{CALL}{VERSION}:"
_MOST_DIGITS = 18


class Instructions(NamedTuple):
    """On one message of the instructions. The first, number 0, replaces all earlier ones."""

    number: int = 0
    digest: str = ""


class Definitions(NamedTuple):
    """On the message that defines the tools. It replaces the earlier one."""

    digest: str = ""


class Begin(NamedTuple):
    """A call begins, with the instructions and tools that came before this mark."""

    time: int = 0


class End(NamedTuple):
    """A call has its reply. A count that is not known is 0."""

    time: int = 0
    estimate: int = 0  # What the policy reported for the request.
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    edits: int = 0  # What the policy reported.
    back: int = 0  # The request was made from all but the last so many stored rows before this.
    view: str = ""  # A checksum of the view that was sent.
    stack: str = ""  # If this is empty, it and the model are those of the `End` before.
    model: str = ""


class Refused(NamedTuple):
    """The provider refused as too long the request for which the policy reported `estimate`."""

    time: int = 0
    estimate: int = 0


class Erased(NamedTuple):
    """Earlier messages were changed after the model had read them."""


class Size(NamedTuple):
    """A policy's report on the whole request. The message's text, if any, says why it is unfit."""

    estimate: int = 0
    tokens: int = 0  # What the provider is expected to count.
    edits: int = 0  # How many the policy has made so far.


class Edit(NamedTuple):
    """A policy's report of one edit, in the provider's tokens. The text says what went."""

    pushes: int = 0  # How many messages the policy had been pushed by then, marks included.
    before: int = 0
    after: int = 0


CallMark = Instructions | Definitions | Begin | End | Refused | Erased | Size | Edit

_KINDS: dict[str, type[CallMark]] = {
    "instructions": Instructions,
    "tools": Definitions,
    "begin": Begin,
    "end": End,
    "refused": Refused,
    "erased": Erased,
    "size": Size,
    "edit": Edit,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def label_of(mark: CallMark) -> str:
    """A field that is 0 is left empty, and empty fields at the end are left out."""
    fields = [str(field or "") for field in mark]
    while fields and not fields[-1]:
        fields.pop()
    return _PREFIX + ":".join([_NAMES[type(mark)], *fields])


def mark_in(labels: Iterable[str]) -> CallMark | None:
    """None if there is none that is well formed and of a known kind."""
    for label in labels:
        if label.startswith(_PREFIX):
            name, _, rest = label[len(_PREFIX) :].partition(":")
            return _parse(_KINDS[name], rest) if name in _KINDS else None
    return None


def _parse(kind: type[CallMark], rest: str) -> CallMark | None:
    """The last field takes the rest of the label, since a model's name may hold a colon."""
    defaults = kind._field_defaults.values()
    fields: list[int | str] = []
    for default, text in zip(defaults, rest.split(":", len(defaults) - 1), strict=False):
        if isinstance(default, str) or not text:
            fields.append(text or default)
        elif text.isascii() and text.isdigit() and len(text) <= _MOST_DIGITS:
            fields.append(int(text))
        else:
            return None
    return kind(*fields)  # type: ignore[arg-type]
