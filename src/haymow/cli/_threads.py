"""`haymow threads`: look into a store, and move conversations in and out of it."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import click

from haymow._terminal import printable
from haymow._transcripts import Transcript
from haymow.cli._conversation import print_conversation
from haymow.cli._exit import FAILED, MISUSED, fail
from haymow.cli._options import Settings, component_options
from haymow.cli._transcripts import (
    conversation_option,
    from_option,
    read_transcript,
    to_option,
    write_transcript,
)
from haymow.errors import ContextError, ThreadNotFoundError
from haymow.host import Component, Limits
from haymow.messages import Message
from haymow.threads import (
    Thread,
    ThreadInfo,
    Threads,
    describe_thread,
    escape_name,
    import_thread,
    open_store,
    view_of,
)


def _name(_ctx: object, param: click.Parameter, value: str) -> str:
    try:
        escape_name(value, str(param.name))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if param.name == "id" and not value:
        raise click.BadParameter("A thread's id cannot be empty.")
    return value


def _location(_ctx: object, _param: object, value: str) -> str:
    if value == ":memory:":
        raise click.BadParameter(":memory: keeps nothing once the command ends. Name a file.")
    return value


_id_argument = click.argument("id", callback=_name)


def _store_options(command: Callable[..., None]) -> Callable[..., None]:
    scope = click.option(
        "--scope", default="", callback=_name, help="Whose threads. By default, the empty scope."
    )
    store = click.option(
        "--store",
        required=True,
        callback=_location,
        envvar="HAYMOW_STORE",
        show_envvar=True,
        metavar="STORE",
        help="An SQLite file, or a postgresql:// URL.",
    )
    return store(scope(command))


@contextmanager
def _opened(
    location: str, *, component: Component | str = "in-memory", create: bool = False
) -> Iterator[Threads]:
    """Only `import` may create a store, so that a misspelt path leaves no file behind."""
    with (
        closing(open_store(location, create=create)) as store,
        Threads(store, component=component) as opened,
    ):
        yield opened


def _not_found(id: str, scope: str) -> ThreadNotFoundError:
    return ThreadNotFoundError(
        f"The store has no {describe_thread(scope, id)}. Check --scope, "
        "and see `haymow threads list`."
    )


def _find(opened: Threads, id: str, scope: str) -> Thread:
    try:
        return opened.open(id, scope=scope)
    except ThreadNotFoundError:
        raise _not_found(id, scope) from None


def _history_and_view(
    store: str, id: str, scope: str, component: str | None, settings: Settings
) -> tuple[list[Message], list[Message] | None]:
    if component is None and settings != Settings({}, {}, Limits(), None, None, {}):
        raise click.UsageError("Settings for a component need --component.")
    with _opened(store) as opened:
        thread = _find(opened, id, scope)
        history = thread.history()
        if component is None:
            return history, None
        # Not `thread.messages()`: another writer may have added to the history since it was read.
        return history, view_of(settings.load(component), history, describe_thread(scope, id))


@click.group()
def threads() -> None:
    """List, read, import, export and delete stored threads."""


@threads.command("list")
@_store_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object to a line.")
def list_threads(store: str, scope: str, as_json: bool) -> None:
    """List the threads of one scope, the last created first."""
    listed = 0
    with _opened(store) as opened:
        for listed, info in enumerate(opened.list(scope=scope), 1):
            if as_json:
                click.echo(json.dumps(_as_json(info)))
                continue
            if listed == 1:
                click.echo(f"{'UPDATED':16}  {'MESSAGES':>8}  ID")
            updated = f"{info.updated_at.astimezone():%Y-%m-%d %H:%M}"
            id = printable(info.id).replace("\n", "\\n")
            click.echo(f"{updated}  {info.length:8,}  {id}")
    if not listed:
        where = f"the scope {scope!r}" if scope else "the empty scope"
        click.echo(f"No threads in {where}. Choose another with --scope.", err=True)


def _as_json(info: ThreadInfo) -> dict[str, Any]:
    return {
        "id": info.id,
        "scope": info.scope,
        "revision": info.revision,
        "length": info.length,
        "metadata": info.metadata,
        "created_at": info.created_at.isoformat(),
        "updated_at": info.updated_at.isoformat(),
    }


@threads.command()
@_id_argument
@_store_options
@click.option(
    "--component", metavar="COMPONENT", help="Mark what its view keeps, changes and drops."
)
@component_options
def show(id: str, store: str, scope: str, component: str | None, settings: Settings) -> None:
    """Print a thread's history for people to read."""
    history, view = _history_and_view(store, id, scope, component, settings)
    if view is not None:
        print_conversation(view, pushed=history)
    elif history:
        print_conversation(history)
    else:
        click.echo(f"The {describe_thread(scope, id)} has no messages.", err=True)


@threads.command()
@_id_argument
@_store_options
@to_option
@click.option("--component", metavar="COMPONENT", help="Write its view instead of the history.")
@component_options
def export(
    id: str,
    store: str,
    scope: str,
    to_format: str | None,
    component: str | None,
    settings: Settings,
) -> None:
    """Write a thread's history to stdout, as it was before any redaction.

    The default format, haymow, loses nothing of a message.
    """
    history, view = _history_and_view(store, id, scope, component, settings)
    write_transcript(history if view is None else view, to_format or "haymow")


@threads.command("import")
@_id_argument
@click.argument("file", required=False)
@_store_options
@from_option
@conversation_option
@click.option("--append", is_flag=True, help="If the thread exists, add to its history.")
@click.option("--replace", is_flag=True, help="If the thread exists, swap its history.")
@click.option(
    "--component",
    default="in-memory",
    show_default=True,
    metavar="COMPONENT",
    help="The component that must accept the messages.",
)
@component_options
def import_command(
    id: str,
    file: str | None,
    store: str,
    scope: str,
    from_format: str | None,
    conversation: int | None,
    append: bool,
    replace: bool,
    component: str,
    settings: Settings,
) -> None:
    """Store the transcript in FILE, or else stdin, as the thread ID: all of it, or none."""
    if append and replace:
        raise click.UsageError("Choose --append or --replace, not both.")
    transcript = read_transcript(file, from_format, conversation)
    name = describe_thread(scope, id)
    with _opened(store, component=settings.load(component), create=True) as opened:
        with _naming_refusals(transcript):
            is_new = import_thread(opened, id, scope, transcript.messages)
        if not is_new:
            if not (append or replace):
                fail(f"The {name} exists. Use --append, --replace or another id.", MISUSED)
            thread = _find(opened, id, scope)
            if append:
                thread.messages()  # A refusal of a stored message is not the file's fault.
            with _naming_refusals(transcript):
                (thread.extend if append else thread.replace)(transcript.messages)
    count = len(transcript.messages)
    click.echo(f"Stored {count:,} message{'s' * (count != 1)} in {name}.", err=True)


@contextmanager
def _naming_refusals(transcript: Transcript) -> Iterator[None]:
    try:
        yield
    except ContextError as error:
        fail(f"{transcript.where(error.accepted)}: {error}", FAILED)


@threads.command()
@_id_argument
@_store_options
def delete(id: str, store: str, scope: str) -> None:
    """Remove a thread for good."""
    with _opened(store) as opened:
        try:
            opened.delete(id, scope=scope)
        except ThreadNotFoundError:
            raise _not_found(id, scope) from None
    click.echo(f"Deleted {describe_thread(scope, id)}.", err=True)
