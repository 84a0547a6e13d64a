"""The `--from` and `--to` options, and the files and streams that they apply to."""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import click

from haymow._conversion import FormatWarning
from haymow._terminal import printable
from haymow._transcripts import FORMATS, Transcript, format_transcript, parse_transcript
from haymow.cli._conversation import print_conversation
from haymow.messages import Message


class _FormatName(click.Choice[str]):
    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        return str(choice).lower().replace("-", "_")


from_option = click.option(
    "--from",
    "from_format",
    type=_FormatName(list(FORMATS)),
    metavar="FORMAT",
    help=f"The input's format, if it is not recognised: {', '.join(FORMATS)}.",
)
to_option = click.option(
    "--to",
    "to_format",
    type=_FormatName([*FORMATS, "text"]),
    metavar="FORMAT",
    help=f"The output's format: {', '.join(FORMATS)}, or text for people.",
)


def read_transcript(file: str | None, format: str | None = None) -> Transcript:
    """Read a file, or stdin for None or "-". A `MessageError` names the place and the cause."""
    if file is None or file == "-":
        if not sys.stdin or (file is None and sys.stdin.isatty()):
            raise click.UsageError("Name a transcript file, or pipe one in.")
        name, data = "stdin", sys.stdin.buffer.read()
    else:
        name, data = file, Path(file).read_bytes()
    return parse_transcript(data, name, format)


def write_transcript(messages: Sequence[Message], format: str, file: TextIO | None = None) -> None:
    """Write to a file, or stdout. What the format cannot carry is told on stderr."""
    if format == "text":
        print_conversation(messages, file=file)
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FormatWarning)
        text = format_transcript(messages, format)
    for warning in caught:
        click.echo(f"Warning: {printable(str(warning.message))}", err=True)
    click.echo(text, file=file, nl=False)
