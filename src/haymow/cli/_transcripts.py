"""The `--from` and `--to` options, and the files and streams that they apply to."""

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import TextIO

import click

from haymow._conversion import FormatWarning
from haymow._terminal import printable
from haymow._transcripts import (
    FORMATS,
    READABLE,
    Transcript,
    format_transcript,
    read_path,
    read_stream,
)
from haymow.cli._conversation import print_conversation
from haymow.errors import MessageError
from haymow.messages import Message


class _FormatName(click.Choice[str]):
    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        return str(choice).lower().replace("-", "_")


from_option = click.option(
    "--from",
    "from_format",
    type=_FormatName(READABLE),
    metavar="FORMAT",
    help=f"The input's format, if it is not recognised: {', '.join(READABLE)}.",
)
conversation_option = click.option(
    "--conversation",
    type=click.IntRange(min=1),
    metavar="N",
    help="Which one to read, from 1, where a file or folder holds several.",
)
to_option = click.option(
    "--to",
    "to_format",
    type=_FormatName([*FORMATS, "text"]),
    metavar="FORMAT",
    help=f"The output's format: {', '.join(FORMATS)}, or text for people.",
)


def warn(text: str) -> None:
    click.echo(f"Warning: {printable(text)}", err=True)


def read_transcripts(
    file: str | None, format: str | None, skip: Callable[[str], None], *, expect_one: bool = False
) -> Iterator[Transcript]:
    """Read a file, a folder, or stdin for None or "-"."""
    if file is not None and file != "-":
        return read_path(file, format, skip=skip, expect_one=expect_one)
    if not sys.stdin or (file is None and sys.stdin.isatty()):
        raise click.UsageError("Name a transcript file, or pipe one in.")
    return read_stream(sys.stdin.buffer, "stdin", format, expect_one=expect_one)


def read_transcript(
    file: str | None, format: str | None = None, conversation: int | None = None
) -> Transcript:
    """Read the only conversation, or the one with this number. An error names place and cause."""
    name = "stdin" if file in (None, "-") else file
    found = read_transcripts(
        file, format, lambda cause: warn(f"Skipped {cause}"), expect_one=conversation is None
    )
    if conversation is None:
        first = next(found)
        if next(found, None):
            raise MessageError(
                f"{first.name}: this is a whole conversation, and {name} holds more. "
                "Choose one with --conversation N, which counts from 1."
            )
        return first
    count = 0
    for count, transcript in enumerate(found, 1):
        if count == conversation:
            return transcript
    raise MessageError(f"{name} has no conversation {conversation:,}: it holds {count:,}.")


def write_transcript(
    messages: Sequence[Message], format: str, file: TextIO | None = None, *, exact: bool
) -> None:
    """Write to a file, or stdout. Repairs and losses are reported on stderr."""
    if format == "text":
        print_conversation(messages, file=file)
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FormatWarning)
        text = format_transcript(messages, format, exact=exact)
    for warning in caught:
        warn(str(warning.message))
    click.echo(text, file=file, nl=False)
