"""Taking one text out of all that a thread stores, and leaving the rest where it is."""

import html
import json
import re
from bisect import bisect_left
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

from _haymow_wire import calls, marks
from haymow._metering import as_guest
from haymow.errors import ConflictError
from haymow.host import ERASED, bare_mark, is_hidden
from haymow.messages import Message, Role, compact
from haymow.threads._format import dump_json, encode_message
from haymow.threads._journal import Journal, Page, RewrittenError
from haymow.threads._rows import ERASED_ROW, LENGTH_KEY, REQUEST_KEY, without_request_digest
from haymow.threads._stores import Change
from haymow_guest import has_thinking

_SHORTEST = 4
# The values of these keys say what an object is, or are base64, which `rewrite` has looked into.
_STRUCTURE = frozenset({"role", "type", "kind", "part_kind", "data", "mime_type", "policy"})


def _spellings(character: str) -> str:
    """A pattern for a character as it stands, and as JSON, a URL or HTML may escape it."""
    if character.isascii() and character.isalnum():
        return character
    units = character.encode("utf-16-be", "replace").hex(" ", 2).split()
    escaped = json.dumps(character, ensure_ascii=False)[1:-1].removeprefix("\\")
    coded = [
        "".join(rf"\\{{1,4}}u{unit}" for unit in units),  # More backslashes in JSON within JSON.
        "".join(f"%{byte:02x}" for byte in character.encode(errors="replace")),
        f"&#0*{ord(character)};|&#x0*{ord(character):x};",
    ]
    named = html.escape(character) if character in '&<>"' else "+" if character == " " else ""
    plain = [
        rf"\\{{1,7}}{re.escape(escaped or character)}",
        *map(re.escape, filter(None, (named, character))),
    ]
    return f"(?:(?i:{'|'.join(coded)})|{'|'.join(plain)})"


class Eraser:
    def __init__(self, text: str) -> None:
        if not isinstance(text, str) or len(text.strip()) < _SHORTEST:
            raise ValueError(
                f"The text to erase must be a string of {_SHORTEST} characters or more."
            )
        self._pattern = re.compile("".join(map(_spellings, text)))

    def text(self, text: str) -> str:
        return self._pattern.sub(ERASED, text)

    def data(self, value: Any, spared: frozenset[str] = frozenset()) -> Any:
        """Erase in any JSON. In a message, `spared` are the keys whose strings are structure."""
        if isinstance(value, str):
            return value if spared and marks.is_mark(value) else self.text(value)
        if isinstance(value, Mapping):
            # A tool's name is the program's, and a provider refuses one with brackets.
            is_tool = value.get("type") in ("tool_call", "tool_result", "tools")
            spared = spared | {"name"} if spared and is_tool else spared
            return {
                key if spared else self.text(key): item
                if key in spared and isinstance(item, str)
                else self.data(item, spared)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.data(item, spared) for item in value]
        is_number = type(value) in (int, float) and not spared
        return self.text(repr(value)) if is_number and self._pattern.search(repr(value)) else value

    def message(self, message: Message) -> Message:
        """`rewrite` reaches into escapes and files, and `data` into labels, ids and names."""
        ours = as_guest(message)
        rewritten = ours.rewrite(self.text)
        fields = compact(message) if rewritten is ours else json.loads(rewritten.to_json())
        erased = self.data(fields, _STRUCTURE)
        if rewritten is ours and dump_json(erased) == dump_json(fields):
            return message
        return Message.model_validate(erased | {"final": message.final})


class _Erasure:
    """A journal's rows from the first that has the text, as they are to be."""

    def __init__(self, eraser: Eraser, journal: Journal) -> None:
        self._eraser, self._journal = eraser, journal
        self.start: int | None = None
        self.rows: list[str] = []
        self.changed = self.added = 0
        self._is_resent = False  # Whether a client keeps the history too, and sends it again.
        self._added_at: list[int] = []  # The old positions of the rows that were given a mark.

    def take(self, page: Page) -> None:
        messages = self._journal.decode(page)
        self._is_resent |= any(row.startswith(f'"{REQUEST_KEY}') for row in page.rows)
        for position, row, message in zip(count(page.start), page.rows, messages):
            erased = self._eraser.message(message) if row[0] == "{" else message
            if erased is not message:
                self.changed += not is_hidden(message)
                self.start = position if self.start is None else self.start
            if self.start is None:
                continue
            erased = self._with_new_mark(erased, position, is_changed=erased is not message)
            self.rows.append(row if erased is message else encode_message(erased))
            # Thinking is bound to the old text. Each gets a mark, since a pop takes the later ones.
            # The first row gets one too, so that any fork with the gap knows of the erasure.
            has_thought = message.role is Role.ASSISTANT and has_thinking(as_guest(message))
            if has_thought or position == self.start:
                self._add(ERASED_ROW, position)
            if self._is_resent and message.role is Role.USER and erased is not message:
                self._add(encode_message(bare_mark(f"{LENGTH_KEY}{len(message.text)}")), position)

    def _add(self, row: str, after: int) -> None:
        self.rows.append(row)
        self._added_at.append(after)
        self.added += 1

    def moved(self, position: int) -> int:
        return position + bisect_left(self._added_at, position)

    def _with_new_mark(self, message: Message, position: int, *, is_changed: bool) -> Message:
        """Digests go, since one of a text that held a password could confirm a guess at it."""
        mark = calls.mark_in(message.labels)
        if isinstance(mark, calls.End):
            back = self.moved(position) - self.moved(position - mark.back)
            new: calls.CallMark = mark._replace(view="", back=back)
        elif is_changed and isinstance(mark, calls.Instructions | calls.Definitions):
            new = mark._replace(digest="")
        else:
            return without_request_digest(message)
        own = [label for label in message.labels if not marks.is_mark(label)]
        return message.model_copy(update={"labels": [*own, calls.label_of(new)]})


def erase(journal: Journal, text: str) -> int:
    """Return how many messages of the history changed. It runs no component."""
    eraser = Eraser(text)
    _erase_state(journal, eraser)
    while True:
        with suppress(RewrittenError):
            changed = _erase_rows(journal, eraser)
            journal.overwrite_removed()
            return changed


def _erase_state(journal: Journal, eraser: Eraser) -> None:
    while True:
        version, state = journal.read_state()
        if (erased := eraser.data(state)) == state:
            return
        with suppress(ConflictError):
            journal.write_state(dump_json(erased), version)
            return


class _NothingToEraseError(Exception):
    pass


def _erase_rows(journal: Journal, eraser: Eraser) -> int:
    """The store is locked only for the rows that come while the others are being searched."""
    seen = journal.read_to_end(0)
    erasure = _Erasure(eraser, journal)
    erasure.take(seen)
    is_tried = False

    def decide(page: Page) -> Change:
        nonlocal is_tried
        if is_tried or not page.follows(seen.cursor):
            raise RewrittenError
        is_tried, old = True, page.header
        erasure.take(page)
        labels, metadata = eraser.data(old.labels), eraser.data(old.metadata)
        if erasure.start is None and (labels, metadata) == (old.labels, old.metadata):
            raise _NothingToEraseError
        stacks = tuple((erasure.moved(start), stack) for start, stack in old.stacks)
        header = old.rewritten(labels, old.hidden + erasure.added + 1)
        header = replace(header, metadata=metadata, stacks=stacks)
        rows = [*erasure.rows, ERASED_ROW]
        keep = page.length if erasure.start is None else erasure.start
        return Change(header=header.encode(), keep=keep, rows=rows)

    with suppress(_NothingToEraseError):
        journal.update(seen.length, decide)
    return erasure.changed
