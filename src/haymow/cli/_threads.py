"""`haymow threads`: look into a store, and move conversations in and out of it."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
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
    warn,
    write_transcript,
)
from haymow.errors import ContextError, ThreadNotFoundError
from haymow.host import CallRecord, Component, Limits
from haymow.messages import Message
from haymow.threads import (
    Thread,
    ThreadInfo,
    Threads,
    audit_of,
    describe_thread,
    escape_name,
    export_rows,
    import_rows,
    import_thread,
    open_store,
    purge_each,
)

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _name(_ctx: object, param: click.Parameter, value: str | None) -> str | None:
    if value is None:
        return None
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


def _age(_ctx: object, _param: object, value: str | None) -> timedelta | None:
    if value is None:
        return None
    found = re.fullmatch(r"([0-9]{1,8}(?:\.[0-9]+)?) ?([smhdw])", value.strip())
    if not found:
        raise click.BadParameter(
            f"{value!r} is not an age. Give a number and a unit, as in 90d: "
            f"{', '.join(f'{letter} for {unit}' for letter, unit in _UNITS.items())}."
        )
    return timedelta(**{_UNITS[found[2]]: float(found[1])})


_id_argument = click.argument("id", callback=_name)

_store_option = click.option(
    "--store",
    required=True,
    callback=_location,
    envvar="HAYMOW_STORE",
    show_envvar=True,
    metavar="STORE",
    help="An SQLite file, or a postgresql:// URL.",
)


def _store_options(command: Callable[..., None]) -> Callable[..., None]:
    scope = click.option(
        "--scope", default="", callback=_name, help="Whose threads. By default, the empty scope."
    )
    return _store_option(scope(command))


def _one_line(name: str) -> str:
    return printable(name).replace("\n", "\\n").replace("\t", "\\t")


@contextmanager
def _opened(
    location: str, *, component: Component | None = None, create: bool = False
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


@contextmanager
def _reading(
    store: str, id: str, scope: str, component: str | None, settings: Settings
) -> Iterator[Thread]:
    """The thread, seen through `component` if there is one."""
    if component is None and settings != Settings({}, {}, Limits(), None, None, {}):
        raise click.UsageError("Settings for a component need --component.")
    with _opened(store) as opened:
        thread = _find(opened, id, scope)
        if component is not None:
            thread = opened.open(id, scope=scope, component=settings.load(component))
        yield thread


def _history_at(thread: Thread, at: int | None) -> list[Message]:
    history = thread.history()
    if at is not None and at > len(history):
        name = describe_thread(thread.scope, thread.id)
        fail(f"--at {at} is past the end: the {name} has {len(history):,} messages.", MISUSED)
    return history[:at]


def _view_at(thread: Thread, at: int, *, is_past: bool) -> list[Message]:
    """Even the present has an `at`, since another writer may add to the history meanwhile."""
    audit = audit_of(thread, at)
    if is_past and audit.doubt:
        warn(f"This may not be what the model saw: {audit.doubt}.")
    return audit.view


def _print_calls(records: list[CallRecord]) -> None:
    if not records:
        click.echo("No model call is recorded in this thread.", err=True)
        return
    row = "{:>6}  {:19}  {:>9}  {:>6}  {:>7}  {:>5}  {:12}  {}"
    click.echo(row.format("AT", "TIME", "INPUT", "CACHED", "OUTPUT", "EDITS", "STACK", "MODEL"))
    for it in records:
        counts, model = ["-"] * 3, ""
        if usage := it.usage:
            share = usage.cached_tokens / max(usage.input_tokens, 1)
            counts = [f"{usage.input_tokens:,}", f"{share:.0%}", f"{usage.output_tokens:,}"]
            model = usage.model or ""
        time = f"{it.time.astimezone():%Y-%m-%d %H:%M:%S}"
        click.echo(_one_line(row.format(it.at, time, *counts, it.edits, it.stack, model).rstrip()))


_at_option = click.option(
    "--at", type=click.IntRange(0), metavar="N", help="As it was after its first N messages."
)


@click.group()
def threads() -> None:
    """List, read, import, export, erase in and delete stored threads."""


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
            click.echo(f"{updated}  {info.length:8,}  {_one_line(info.id)}")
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
        "parent": info.parent,
    }


@threads.command()
@_store_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON string to a line.")
def scopes(store: str, as_json: bool) -> None:
    """List the scopes that have a thread. The empty scope is an empty line."""
    with _opened(store) as opened:
        for scope in opened.scopes():
            click.echo(json.dumps(scope) if as_json else _one_line(scope))


@threads.command()
@_id_argument
@_store_options
@click.option(
    "--component", metavar="COMPONENT", help="Mark what its view keeps, changes and drops."
)
@_at_option
@click.option("--calls", is_flag=True, help="List its model calls instead, with their tokens.")
@component_options
def show(
    id: str,
    store: str,
    scope: str,
    component: str | None,
    at: int | None,
    calls: bool,
    settings: Settings,
) -> None:
    """Print a thread's history for people to read."""
    with _reading(store, id, scope, component, settings) as thread:
        if calls:
            _print_calls([it for it in thread.calls() if at is None or it.at < at])
            return
        history = _history_at(thread, at)
        view = None if component is None else _view_at(thread, len(history), is_past=at is not None)
    if view is not None:
        print_conversation(view, pushed=history)
    elif history:
        print_conversation(history)
    else:
        when = "has no messages" if at is None else "had no messages yet"
        click.echo(f"The {describe_thread(scope, id)} {when}.", err=True)


@threads.command()
@_id_argument
@_store_options
@to_option
@click.option("--component", metavar="COMPONENT", help="Write its view instead of the history.")
@_at_option
@component_options
def export(
    id: str,
    store: str,
    scope: str,
    to_format: str | None,
    component: str | None,
    at: int | None,
    settings: Settings,
) -> None:
    """Write a thread's history to stdout, as it was before any redaction.

    The default format, haymow, loses nothing of a message, and has the stored summaries too.
    """
    with _reading(store, id, scope, component, settings) as thread:
        messages = _history_at(thread, at)
        if component is not None:
            messages = _view_at(thread, len(messages), is_past=at is not None)
        elif to_format in (None, "haymow", "jsonl"):
            messages = export_rows(thread, len(messages))
    write_transcript(messages, to_format or "haymow", exact=component is None)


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
    rows, name = transcript.exported or transcript, describe_thread(scope, id)
    with _opened(store, component=settings.load(component), create=True) as opened:
        with _naming_refusals(rows):
            is_new = import_thread(opened, id, scope, rows.messages)
        if not is_new:
            if not (append or replace):
                fail(f"The {name} exists. Use --append, --replace or another id.", MISUSED)
            thread = _find(opened, id, scope)
            if append:
                thread.messages()  # A refusal of a stored message is not the file's fault.
                # An answer stands for all that came before it, so none joins another history.
                with _naming_refusals(transcript):
                    thread.extend(transcript.messages)
            else:
                with _naming_refusals(rows):
                    import_rows(thread, rows.messages)
    count = len(transcript.messages)
    click.echo(f"Stored {count:,} message{'s' * (count != 1)} in {name}.", err=True)


@contextmanager
def _naming_refusals(transcript: Transcript) -> Iterator[None]:
    try:
        yield
    except ContextError as error:
        fail(f"{transcript.where(error.accepted)}: {error}", FAILED)


@threads.command()
@click.argument("id", required=False, callback=_name)
@_store_options
def erase(id: str | None, store: str, scope: str) -> None:
    """Take a text, such as a password, out of a thread, or with no ID out of all in the scope.

    The text is asked for, or read from stdin, so that it stays out of the shell's history.
    """
    with _opened(store) as opened:
        thread = None if id is None else _find(opened, id, scope)
        if sys.stdin.isatty():
            text = click.prompt("The text to erase", hide_input=True, err=True)
        else:
            data = sys.stdin.buffer.read()
            text = data.decode(json.detect_encoding(data), "replace").rstrip("\r\n")
        try:
            count = thread.erase(text) if thread else opened.erase(text, scope=scope)
        except ValueError as error:
            fail(str(error), MISUSED)
        if id is None and not count and any(other != scope for other in opened.scopes()):
            fail(
                f"No message in the scope {scope!r} has that text. Other scopes were not searched: "
                "`haymow threads scopes` lists them, and --scope names one.",
                FAILED,
            )
    name = f"the scope {scope!r}" if id is None else describe_thread(scope, id)
    click.echo(f"Erased it from {count:,} message{'s' * (count != 1)} of {name}.", err=True)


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


@threads.command()
@_store_option
@click.option("--scope", callback=_name, help="Only this scope's threads. By default, any scope's.")
@click.option(
    "--older-than",
    callback=_age,
    metavar="AGE",
    help="Only those last written longer ago than this, such as 90d or 12h.",
)
@click.option("--dry-run", is_flag=True, help="Print the scope and id of each, and delete nothing.")
def purge(store: str, scope: str | None, older_than: timedelta | None, dry_run: bool) -> None:
    """Remove a scope's threads, or old ones, for good. If it is interrupted, run it again."""
    if scope is None and older_than is None:
        raise click.UsageError("Choose the threads with --scope, --older-than or both.")
    count = 0
    with _opened(store) as opened:
        for name in purge_each(opened, scope, older_than, dry_run=dry_run):
            count += 1
            if dry_run:
                click.echo("\t".join(map(_one_line, name)))
    verb = "Would delete" if dry_run else "Deleted"
    click.echo(f"{verb} {count:,} thread{'s' * (count != 1)}.", err=True)


@threads.command()
@_store_option
@click.option("--dry-run", is_flag=True, help="Print the SQL, and change nothing.")
def migrate(store: str, dry_run: bool) -> None:
    """Add the tables that an older store lacks, for programs whose role cannot."""
    with closing(open_store(store, create=False)) as opened:
        pending = opened.pending_migration()
        if not pending:
            click.echo(f"{opened.name} is up to date.", err=True)
        elif dry_run:
            for statements in pending:
                click.echo(";\n".join(["BEGIN", *statements, "COMMIT;"]))
        else:
            opened.migrate()
            click.echo(f"Migrated {opened.name}.", err=True)
