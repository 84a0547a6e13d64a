"""A change to what the model has yet to read changes the view.

A policy may cut a long text, so not every change has to show. But one that shows after an unrelated
message must also show after a message that it nearly repeats.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from haymow.conformance._checks._procedure import check
from haymow.conformance._checks.agents._rules import completed
from haymow.conformance._contract import BreachError, TooLargeError
from haymow.conformance._conversations import (
    PICTURE,
    SHORT,
    Batch,
    Dialogue,
    Kind,
    RefusalError,
    View,
    Writer,
    transcript,
)
from haymow.conformance._notation import show_message
from haymow.conformance._samples import prose
from haymow.conformance._trial import CheckRun, Trial
from haymow.messages import Message

# A line as it was, as it is now, and an unrelated one.
_EDITS = {
    "a word": ("the gate is open", "the gate is shut", "a heron flew by."),
    "a digit": ("12 bales are left", "13 bales are left", "a heron flew by.."),
    "a letter's case": ("open notes.txt", "open Notes.txt", "a heron flew.."),
    "an indent": ("if dry:\n  bale()", "if dry:\nbale()", "a heron flew by."),
    "the order of lines": ("cut\nturn\nbale", "turn\ncut\nbale", "a heron flew."),
}
_PLACES = {"start": 0.0, "middle": 0.5, "end": 1.0}


class _Case(NamedTuple):
    what: str
    fields: list[dict[str, Any]]  # Those of the old message, the new one, and an unrelated one.
    must_show: bool = False


def _cases(writer: Writer) -> Iterator[_Case]:
    sizes = sorted({SHORT // 4, min(2000, writer.longest), writer.longest})
    for size, (place, share) in product(sizes, _PLACES.items()):
        for edit in dict.fromkeys(["a word", writer.deal("edit", list(_EDITS)[1:])]):
            at = int(size * share)
            texts = [prose(size), prose(size), prose(size, 5000).replace("a", "u")]
            contents = [
                {"content": f"{text[:at]}\n{line}\n{text[at:]}".strip()}
                for text, line in zip(texts, _EDITS[edit], strict=True)
            ]
            what = f"{edit} at the {place} of {size:,} characters"
            yield _Case(what, contents, must_show=edit == "a word" and size < SHORT)
    text = prose(min(2000, writer.longest))
    other: dict[str, Any] = {"content": text.replace("a", "u")}
    picture = PICTURE.model_copy(update={"data": PICTURE.data + b"\0"})
    was, now, _ = _EDITS["a word"]
    pairs: dict[str, list[dict[str, Any]]] = {
        "whether the call failed": [{"content": text, "is_error": it} for it in (False, True)],
        "structured content": [{"content": (), "structured": {"a": it}} for it in (was, now)],
        "structured content beside a text": [
            {"content": text, "structured": {"a": it}} for it in (was, now)
        ],
        "a second text": [{"content": [text, it]} for it in (was, now)],
        "an image": [{"content": [text, it]} for it in (PICTURE, picture)],
    }
    for what, pair in pairs.items():
        yield _Case(what, [*pair, other])


def _conversations(writer: Writer, case: _Case) -> Iterator[tuple[str, list[list[Batch]]]]:
    """Each has the old or the new message last, after the old one and after an unrelated one."""
    opening, request, answer = writer.instructions(), writer.request(), writer.answer()
    first, again = (writer.call(name="run").model_copy(update={"arguments": "{}"}) for _ in "ab")
    old, new, unrelated = case.fields

    def returned(between: list[Batch], before: Any, last: Any) -> list[Batch]:
        earlier, latest = writer.round(first, **before), writer.round(again, **last)
        return [opening, request, earlier, *between, latest]

    def asked(before: Any, last: Any) -> list[Batch]:
        earlier, latest = (Message(role="user", **fields) for fields in (before, last))
        return [
            opening,
            writer.batch(Kind.REQUEST, earlier),
            answer,
            writer.batch(Kind.REQUEST, latest),
        ]

    ways: list[tuple[str, Callable[[Any, Any], list[Batch]]]] = [
        ("result", partial(returned, between)) for between in ([], [answer, writer.request()])
    ]
    if old.keys() == new.keys() == {"content"}:
        ways.append(("request", asked))
    for name, make in ways:
        yield name, [make(before, last) for before in (old, unrelated) for last in (old, new)]


def _view(run: CheckRun, trial: Trial, batches: list[Batch]) -> View:
    dialogue = Dialogue(run, trial)
    view = dialogue.play(batches)
    dialogue.drop()
    return view


@check(
    "view.changes",
    "MUST",
    "agents",
    "A change to the newest request or result changes the view, even if it nearly repeats another.",
    "A model that is shown a stale result, or told that nothing changed, acts on what is not so.",
)
def changes(run: CheckRun) -> None:
    writer = completed(run).writer()
    with run.trial() as trial:
        for case in _cases(writer):
            for name, (same, changed, *apart) in _conversations(writer, case):
                with suppress(RefusalError, TooLargeError):
                    view = _view(run, trial, changed)
                    if view.raws != _view(run, trial, same).raws:
                        continue
                    old, new = (_view(run, trial, batches).raws for batches in apart)
                    if case.must_show or old != new:
                        pushed = show_message(changed[-1].messages[-1])
                        raise BreachError(
                            f"The newest {name} differs from the one before in {case.what}, and"
                            " the view is the same as if it did not.",
                            [f"- {pushed}", *view.around(len(view.raws) - 1)],
                            transcript(changed),
                        )
