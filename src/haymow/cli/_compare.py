"""`haymow compare`: see what policies would cost and forget, on recorded conversations."""

import dataclasses
import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import click

from haymow._comparison import (
    Comparison,
    choose_prices,
    choose_tokenizer,
    component_policy,
    notes,
    of_thread,
    plotly_script,
    run_comparison,
    table,
)
from haymow._loading import load_each
from haymow._terminal import printable
from haymow._transcripts import Transcript, read_path
from haymow.cli._exit import MISUSED, fail
from haymow.cli._options import Settings, component_options, stack_named
from haymow.cli._transcripts import from_option, read_transcripts, warn
from haymow.errors import MessageError, ThreadNotFoundError
from haymow.threads import Threads, escape_name, open_store

# Splits --policy before each NAME=, because a path or a value may itself hold spaces.
_BEFORE_A_SETTING = re.compile(r"\s+(?=[A-Za-z_]\w*=)")
_WARNINGS_SHOWN = 10
_WIDEST_NOTE = 100


def _output(_ctx: object, _param: object, value: str | None) -> str | None:
    """Check an output path before the replay starts, since that may take minutes."""
    if value is None or value == "-":
        return value
    if not Path(value).parent.is_dir():
        raise click.BadParameter(f"There is no folder {str(Path(value).parent)!r} to write to.")
    # `--json a.json b.json` is an easy slip, as --json takes no value in other commands.
    with suppress(MessageError):
        if os.path.isfile(value) and next(read_path(value, skip=warn)).messages:
            raise click.BadParameter(f"{value!r} holds a transcript. Name a file to write to.")
    return value


@click.command()
@click.argument("paths", nargs=-1, metavar="PATH...", type=click.Path(exists=True, allow_dash=True))
@click.option(
    "--policy",
    "policies",
    multiple=True,
    required=True,
    metavar="COMPONENT",
    help="A component, perhaps with settings of its own: 'window MAX_TOKENS=4000'. Repeatable.",
)
@click.option("--store", metavar="STORE", help="Read the threads of an SQLite file or a URL.")
@click.option("--scope", help="Whose threads. By default, the empty scope.")
@from_option
@click.option(
    "--tokenizer",
    metavar="NAME",
    help="Count with a tokenizer of tiktoken's, such as o200k_base, instead of estimating.",
)
@click.option("--prices", metavar="MODEL", help="Use this model's prices, and show dollars.")
@click.option(
    "--cache-read",
    type=float,
    metavar="PRICE",
    help="For a cached token, where plain input is 1.  [default: 0.1]",
)
@click.option(
    "--cache-write", type=float, metavar="PRICE", help="For any other token.  [default: 1.25]"
)
@click.option(
    "--cache-ttl",
    type=float,
    metavar="SECONDS",
    help="How long an unused cache lasts, where calls have times. 0 is for ever.  [default: 300]",
)
@click.option(
    "--json",
    "json_file",
    type=click.Path(dir_okay=False, writable=True, allow_dash=True),
    callback=_output,
    metavar="FILE",
    help="Write the measures as JSON. With -, to stdout instead of the table.",
)
@click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True),
    callback=_output,
    metavar="FILE",
    help="Write a report that shows every request. It holds the conversations' text.",
)
@component_options
def compare(
    paths: tuple[str, ...],
    policies: tuple[str, ...],
    store: str | None,
    scope: str | None,
    from_format: str | None,
    tokenizer: str | None,
    prices: str | None,
    cache_read: float | None,
    cache_write: float | None,
    cache_ttl: float | None,
    json_file: str | None,
    html: str | None,
    settings: Settings,
) -> None:
    """Show what each policy would cost and forget.

    It replays recorded conversations, and calls no model. A PATH is a transcript, a file of many,
    an agent's log, a folder of these, or - for stdin.

    \b
    haymow compare logs/ --policy window --policy ./mine --env MAX_TOKENS=32000
    haymow compare --store agent.db --policy window --html report.html
    """
    if store is None and not paths:
        store = os.environ.get("HAYMOW_STORE")
    if not store and not paths:
        raise click.UsageError("Name a transcript file or a folder, - for stdin, or a --store.")
    if scope is not None and not store:
        raise click.UsageError("--scope needs --store.")
    if html == "-":
        raise click.UsageError("--html needs the name of a file.")
    _refuse_overwriting([*paths, store], json_file, html)
    try:
        escape_name(scope or "", "scope")
        chosen = choose_prices(prices, cache_read, cache_write, cache_ttl)
        counter = choose_tokenizer(tokenizer)
        if html is not None:
            plotly_script()  # A missing extra is reported before any policy is built.
    except (ValueError, ImportError) as error:
        fail(str(error), MISUSED)
    components = load_each(list(map(_stack_and_settings, policies)), **settings.keywords())
    loaded = [
        (it, component_policy(it, made)) for it, made in zip(policies, components, strict=True)
    ]
    skipped: list[str] = []

    def transcripts() -> Iterator[Transcript]:
        for path in paths:
            yield from read_transcripts(path, from_format, skipped.append)
        if store:
            yield from _stored(store, scope or "")

    try:
        with _progress() as progress:
            comparison = run_comparison(
                transcripts(),
                loaded,
                chosen,
                counter,
                skipped=skipped,
                html=html,
                progress=progress,
            )
    finally:
        _warn_of(skipped)
    if json_file is not None:
        with click.open_file(json_file, "w", encoding="utf-8") as file:
            print(json.dumps(dataclasses.asdict(comparison), indent=2), file=file)
    if json_file != "-":
        _print(comparison)


def _refuse_overwriting(inputs: list[str | None], *outputs: str | None) -> None:
    taken = {os.path.realpath(path) for path in inputs if path and path != "-"}
    for path in outputs:
        if path and path != "-":
            if os.path.realpath(path) in taken:
                raise click.UsageError(f"{path!r} is named twice. Name another file to write to.")
            taken.add(os.path.realpath(path))


def _stack_and_settings(policy: str) -> tuple[list[str], dict[str, str]]:
    source, *assignments = _BEFORE_A_SETTING.split(policy.strip())
    return stack_named(source), dict(assignment.split("=", 1) for assignment in assignments)


def _stored(location: str, scope: str) -> Iterator[Transcript]:
    with closing(open_store(location, create=False)) as store, Threads(store) as threads:
        info = None
        for info in threads.list(scope=scope):
            with suppress(ThreadNotFoundError):  # It was deleted since it was listed.
                yield of_thread(threads.open(info.id, scope=scope))
    if info is None:
        where = f"the scope {scope!r}" if scope else "the empty scope"
        raise ThreadNotFoundError(f"The store has no threads in {where}. Choose one with --scope.")


@contextmanager
def _progress() -> Iterator[Callable[[str, float], None]]:
    """Show progress within each conversation. Their total is unknown, as they are read lazily."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    counter = TextColumn("{task.fields[finished]:,} done")
    columns = (
        counter,
        TimeElapsedColumn(),
        BarColumn(20),
        TextColumn("{task.description}", markup=False),
    )
    is_hidden = not sys.stderr.isatty()
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=is_hidden) as bar:
        # The total is just over 1, because rich stops the clock of a task that reaches its total.
        task, finished = bar.add_task("", total=1.001, finished=0), 0

        def show(name: str, done: float) -> None:
            nonlocal finished
            finished += done == 1
            bar.update(task, description=_one_line(name), completed=done, finished=finished)

        yield show


def _warn_of(skipped: list[str]) -> None:
    for cause in skipped[:_WARNINGS_SHOWN]:
        warn(f"Skipped {cause}")
    if more := len(skipped[_WARNINGS_SHOWN:]):
        warn(f"Skipped {more:,} more. --json lists them all.")


def _print(comparison: Comparison) -> None:
    rows = [list(map(_one_line, row)) for row in table(comparison)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for number, (name, *cells) in enumerate(rows):
        line = "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        click.secho(line, bold=True if not number and not os.environ.get("NO_COLOR") else None)
    width = min(shutil.get_terminal_size().columns, _WIDEST_NOTE)
    click.echo()
    for note in notes(comparison):
        click.echo(textwrap.fill(printable(note), width))
    click.echo("\nWhat this cannot show:")
    for caveat in comparison.caveats:
        click.echo(textwrap.fill(caveat, width, initial_indent="- ", subsequent_indent="  "))


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")
