"""What was sent at each call, and whether a replay can show it again."""

import warnings
from array import array
from collections.abc import Iterator
from typing import NamedTuple

from _haymow_wire import calls
from haymow.errors import LoadError
from haymow.host import CallRecord, Component, record_of, shown, stage_of
from haymow.messages import Message
from haymow.threads._checksums import ViewChecksums
from haymow.threads._format import BARE_MARK, load_json
from haymow.threads._journal import Journal
from haymow.threads._replay import earlier_view
from haymow.threads._rows import is_hidden_row, rows_upto, writer_of

RESHAPED = "-"  # The checksum of a call whose messages were not the thread's view.


class StoredCall(NamedTuple):
    record: CallRecord
    rows: int  # How many rows its request was made from.
    view: str


def stored_calls(journal: Journal) -> Iterator[StoredCall]:
    before = calls.End()
    messages = array("q", [0])  # For each number of rows, how many of them are in the history.
    for position, row in enumerate(journal.rows()):
        is_hidden = is_hidden_row(row)
        messages.append(messages[-1] + (not is_hidden))
        if is_hidden and isinstance(end := _mark_of(row), calls.End):
            if not end.stack:
                end = end._replace(stack=before.stack, model=before.model)
            rows = max(position - end.back, 0)
            yield StoredCall(record_of(end, before, messages[rows]), rows, end.view)
            before = end


def _mark_of(row: str) -> calls.CallMark | None:
    try:
        return calls.mark_in([load_json(row)]) if row.startswith(BARE_MARK) else None
    except ValueError:
        return None  # Whoever needs the row reports the damage.


class Audit(NamedTuple):
    view: list[Message]
    doubt: str  # Why this may not be what the model saw, if it may not.
    is_other_stack: bool


def audit(journal: Journal, component: Component, at: int) -> Audit:
    """Replay the first `at` messages, and compare with what is recorded of that moment."""
    rows, length = rows_upto(journal.rows(), at)
    if length < at:
        raise ValueError(f"There is no view at {at:,}: {journal} has {length:,} messages.")
    made = [it for it in stored_calls(journal) if it.record.at == at]
    call = next((it for it in reversed(made) if it.view != RESHAPED), made[-1] if made else None)
    if (marked := earlier_view(component, journal, call.rows if call else rows)) is None:
        raise ValueError(f"There is no view at {at:,}: {journal} has just been shortened.")
    view = shown(marked)
    if call and call.view == ViewChecksums().of(view):
        return Audit(view, "", False)
    spans = journal.read().header.stacks
    served = call.record.stack if call else next((it for n, it in spans[::-1] if n <= rows), None)
    name = f"{stage_of(component).stack_name} ({component.identity})"
    if served and served != component.identity:
        cause = f"that was served by the stack {served}, and {name} has other code or settings"
        return Audit(view, cause, True)
    if call:
        cause = "its text was erased since, or the component's views depend on more than its pushes"
        return Audit(
            view, "the caller chose other messages" if call.view == RESHAPED else cause, False
        )
    is_unknown = not served and (spans or writer_of(component))
    return Audit(view, "the thread does not say which stack served it" if is_unknown else "", False)


def view_then(journal: Journal, component: Component, at: int) -> list[Message]:
    view, doubt, is_other_stack = audit(journal, component, at)
    if is_other_stack:
        raise LoadError(
            f"What the model saw of {journal} at {at:,} cannot be shown: {doubt}. Open the thread"
            f" with that stack. For what today's would show, use fork(upto={at}).messages()."
        )
    if doubt:
        warnings.warn(
            f"This may not be what the model saw of {journal} at {at:,}: {doubt}.", stacklevel=3
        )
    return view
