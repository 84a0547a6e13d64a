"""A change to what the model has yet to read changes the view.

A policy may cut a text if it says so, and then not every change has to show. But one that shows
after an unrelated message must also show after a message that it nearly repeats.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any

from haymow.conformance._checks._procedure import check
from haymow.conformance._checks.agents._rules import completed
from haymow.conformance._checks.agents.view import has_note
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
    text_in,
    transcript,
)
from haymow.conformance._notation import show_message
from haymow.conformance._samples import prose
from haymow.conformance._trial import CheckRun, Trial
from haymow.messages import Blob, Message, Resource, ToolResult

# A line as it was, and as it is now.
_EDITS = {
    "a word": ("the gate is open", "the gate is shut"),
    "a digit": ("12 bales are left", "13 bales are left"),
    "a sign": ("the balance is -40", "the balance is 40"),
    "a link's query": ("see https://example.com/?page=1", "see https://example.com/?page=2"),
    "a line break": ("cut\nbale", "cut bale"),
    "a letter of another script": ("it is \u5e72", "it is \u6e7f"),
    "an accent": ("er ist sch\u00f6n", "er ist schon"),
    "an emoji": ("the build is \U0001f7e2", "the build is \U0001f534"),
    "an escape": ('print("cut\\nbale")', 'print("cut\nbale")'),
    "the order of lines": ("cut\nturn\nbale", "turn\ncut\nbale"),
    "how often a line comes": ("bale\nbale", "bale\nbale\nbale"),
    "a letter's case": ("open notes.txt", "open Notes.txt"),
    "an indent": (
        "if dry:\n  if hot:\n    turn()\n    bale()",
        "if dry:\n  if hot:\n    turn()\n  bale()",
    ),
}
_PLACES = {"start": 0.0, "middle": 0.5, "end": 1.0}
# A policy may even these out without a word, if it always does.
_BESIDE = "structured content beside a text"
_TRIFLES = {"request": "a letter's case", "result": _BESIDE}

# What differs, and the fields of the old message and of the new one.
_Case = tuple[str, list[dict[str, Any]]]


def _cases(writer: Writer) -> Iterator[_Case]:
    sizes = sorted({SHORT // 4, min(2000, writer.longest), writer.longest})
    ends = sizes[0], sizes[-1]
    others = [(size, writer.deal("place", list(_PLACES)), it) for it in _EDITS for size in ends]
    for size, place, edit in dict.fromkeys([*product(sizes, _PLACES, ["a word"]), *others]):
        text, at = prose(size), int(size * _PLACES[place])
        pair = [{"content": f"{text[:at]}\n{it}\n{text[at:]}".strip()} for it in _EDITS[edit]]
        yield f"{edit} at the {place} of {size:,} characters", pair
    text, words = prose(min(2000, writer.longest)), _EDITS["a word"]
    line, rows = " ".join(text.split()), [*range(writer.longest // 20)]
    data: dict[str, list[Any]] = {
        "a field": [{"gate": it} for it in words],
        "a field that is zero": [{"left": 0, "dry": True}, {"dry": True}],
        "the middle of a long array": [{"rows": [*rows, it, *rows]} for it in words],
        "a deep field": [json.loads('{"in": ' * 9 + f'"{it}"' + "}" * 9) for it in words],
    }
    for what, values in data.items():
        yield f"{what} of JSON", [{"content": json.dumps(it)} for it in values]
        yield f"{what} of structured content", [{"content": (), "structured": it} for it in values]
    yield _BESIDE, [{"content": text, "structured": {"gate": it}} for it in words]
    yield "whether the call failed", [{"content": text, "is_error": it} for it in (False, True)]
    yield "the end of a long line", [{"content": f"{line} {it}"} for it in words]
    photos = [PICTURE.model_copy(update={"data": PICTURE.data * 500 + it}) for it in (b"a", b"b")]
    parts: dict[str, Sequence[object]] = {
        "a second text": words,
        "the end of a large image": photos,
        "a sound's type": [Blob(data=b"RIFF", mime_type=f"audio/{it}") for it in ("wav", "mpeg")],
        "a resource": [Resource(uri="file:///gate.md", text=it) for it in words],
    }
    for what, values_of_part in parts.items():
        yield what, [{"content": [text, it]} for it in values_of_part]


def _conversations(writer: Writer, case: _Case) -> Iterator[tuple[str, list[list[Batch]]]]:
    """Each has the old or the new message last, after the old one and after an unrelated one."""
    opening, request, answer = writer.instructions(), writer.request(), writer.answer()
    first, again = (writer.call(name="run").model_copy(update={"arguments": "{}"}) for _ in "ab")
    old, new = case[1]
    # It is of the same size, so that a budget treats it alike.
    unrelated = {"content": text_in(ToolResult(**old))[::-1]}

    def returned(between: list[Batch], before: Any, last: Any) -> list[Batch]:
        earlier, latest = writer.round(first, **before), writer.round(again, **last)
        return [opening, request, earlier, *between, latest]

    def asked(before: Any, last: Any) -> list[Batch]:
        earlier, latest = (
            writer.batch(Kind.REQUEST, Message(role="user", **it)) for it in (before, last)
        )
        return [opening, earlier, answer, latest]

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
    trial.drop(dialogue.context)
    return view


def _has_a_note(view: View) -> bool:
    shown = [part for it in view.since(view.newest) for part in it.message.content]
    return has_note([origin.part for origin in view.newest.origins], shown)


@check(
    "view.changes",
    "MUST",
    "A change to the newest request or result shows, unless that part is said to be cut.",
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
                    if old != new or not (case[0].startswith(_TRIFLES[name]) or _has_a_note(view)):
                        pushed = show_message(changed[-1].messages[-1])
                        raise BreachError(
                            f"The newest {name} differs from the one before in {case[0]}, and"
                            " the view is the same as if it did not.",
                            [f"- {pushed}", *view.around(len(view.raws) - 1)],
                            transcript(changed),
                        )
