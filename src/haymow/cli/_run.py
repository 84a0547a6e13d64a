"""`haymow run`: push a transcript into a component, and print its view."""

import sys
from contextlib import redirect_stdout

import click

from haymow.cli._conversation import print_conversation
from haymow.cli._exit import FAILED, fail
from haymow.cli._options import Settings, component_options
from haymow.cli._transcripts import (
    conversation_option,
    from_option,
    read_transcript,
    to_option,
    write_transcript,
)
from haymow.errors import ContextError


@click.command()
@click.argument("component")
@click.argument("file", required=False)
@from_option
@conversation_option
@to_option
@component_options
def run(
    component: str,
    file: str | None,
    from_format: str | None,
    conversation: int | None,
    to_format: str | None,
    settings: Settings,
) -> None:
    """Push a transcript into COMPONENT, and print its view.

    COMPONENT is a .wasm file, a registered name, or a built-in such as window. FILE, or else
    stdin, holds a JSON list of messages, a request body, JSON Lines, or an agent's log.

    A terminal is shown what the component kept, changed and dropped. A pipe gets the view as
    haymow's JSON, or in the format that --to names.

    \b
    echo '{"role": "user", "content": "Hi"}' | haymow run in-memory
    haymow run window chat.json --to anthropic
    """
    with redirect_stdout(sys.stderr):  # With no sandbox, a policy could write into the data.
        loaded = settings.load(component)
        transcript = read_transcript(file, from_format, conversation)
        with loaded.context() as context:
            try:
                context.extend(transcript.messages)
            except ContextError as error:
                fail(f"{transcript.where(error.accepted)}: {error}", FAILED)
            view = context.messages()
    to_format = to_format or ("text" if sys.stdout.isatty() else "haymow")
    if to_format == "text":
        print_conversation(view, pushed=transcript.messages)
    else:
        write_transcript(view, to_format, exact=transcript.is_unconverted(view, to_format))
