"""A conversation as people read it, and what a policy made of it."""

import itertools
import os
import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import Any, TextIO

import click

from haymow._terminal import printable
from haymow._transcripts import DiffEntry, Fate, changes, describe
from haymow.messages import Message

# A sign and a word as well as a colour, so that it can be read in a pipe and with any palette.
_STYLES: dict[Fate, tuple[str, dict[str, Any]]] = {
    "kept": (" ", {"dim": True}),
    "changed": ("~", {"fg": "yellow"}),
    "dropped": ("-", {"fg": "red"}),
    "added": ("+", {"fg": "green"}),
}
_COLUMN = 11
_DROPPED_AT_EACH_END = 3
_GLIMPSE = 72


def print_conversation(
    messages: Sequence[Message],
    *,
    pushed: Sequence[Message] | None = None,
    file: TextIO | None = None,
) -> None:
    """Print the messages. Given what was `pushed`, show what was kept, changed and dropped."""
    printer = _Printer(file or sys.stdout, shows_fates=pushed is not None)
    if pushed is None:
        for message in messages:
            printer.row(None, message.role, describe(message))
        return
    found = changes(pushed, messages)
    for fate, group in itertools.groupby(found, lambda change: change.fate):
        if fate == "dropped":
            _print_dropped(printer, list(group))
            continue
        for change in group:
            lines = describe(change.message)
            printer.row(fate, change.message.role, lines)
            if change.was is not None:
                printer.row(None, "was", _difference(describe(change.was), lines), dim=True)
    counts = Counter(change.fate for change in found)
    tally = ", ".join(f"{counts[fate]:,} {fate}" for fate in _STYLES if counts[fate])
    printer.line(f"\n{len(pushed):,} in, {len(messages):,} out{': ' if tally else ''}{tally}.")


def _print_dropped(printer: "_Printer", dropped: list[DiffEntry]) -> None:
    hidden = range(_DROPPED_AT_EACH_END, len(dropped) - _DROPPED_AT_EACH_END)
    for index, change in enumerate(dropped):
        if len(hidden) < 2 or index not in hidden:
            text = " ".join(describe(change.message))
            glimpse = text if len(text) <= _GLIMPSE else f"{text[: _GLIMPSE - 3]}..."
            printer.row("dropped", change.message.role, [glimpse], dim=True)
        elif index == hidden.start:
            printer.row("dropped", "...", [f"{len(hidden):,} more"], dim=True)


def _difference(was: list[str], now: list[str]) -> list[str]:
    if was == now:
        return ["(the same, but for fields that are not shown here)"]
    remaining = set(now)
    return [line for line in was if line not in remaining] or was


class _Printer:
    def __init__(self, file: TextIO, *, shows_fates: bool) -> None:
        self._file = file
        self._shows_fates = shows_fates
        terminal = file.isatty()
        self._colour = terminal and not os.environ.get("NO_COLOR")
        margin = _COLUMN * (2 if shows_fates else 1)
        self._width = max(shutil.get_terminal_size().columns - margin, 20) if terminal else None

    def line(self, text: str) -> None:
        click.echo(text, file=self._file, color=self._colour)

    def row(self, fate: Fate | None, label: str, lines: list[str], *, dim: bool = False) -> None:
        """Print one row. Its later lines are indented, so that none can pass for another row."""
        head = " " * _COLUMN if self._shows_fates else ""
        indent = head + " " * _COLUMN
        if fate:
            sign, style = _STYLES[fate]
            head = click.style(f"{sign} {fate}".ljust(_COLUMN), **style)
        head += click.style(label.ljust(_COLUMN), bold=not dim, dim=dim)
        for line in lines:
            for piece in self._wrap(printable(line)):
                self.line(head + (click.style(piece, dim=True) if dim else piece))
                head = indent

    def _wrap(self, line: str) -> list[str]:
        if self._width is None or len(line) <= self._width:
            return [line]
        # textwrap takes quadratic time over one long word, such as base64.
        step = self._width * 100
        chunks = (line[start : start + step] for start in range(0, len(line), step))
        return [piece for chunk in chunks for piece in textwrap.wrap(chunk, self._width)] or [""]
