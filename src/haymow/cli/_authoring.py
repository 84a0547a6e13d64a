"""`haymow new` and `haymow build`."""

import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from _haymow_wire import VERSIONS
from haymow._builtins import BUILT_INS
from haymow._terminal import printable
from haymow.authoring import (
    LANGUAGES,
    NEWEST,
    TEMPLATES,
    Project,
    create_project,
    read_manifest,
    write_bindings,
)
from haymow.cli._exit import FAILED, MISUSED, fail
from haymow.errors import LoadError


def _say(text: str) -> None:
    click.echo(printable(text), err=True)


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--lang", type=click.Choice(list(LANGUAGES)), default="python", show_default=True)
@click.option(
    "--template",
    type=click.Choice(TEMPLATES),
    default=TEMPLATES[0],
    show_default=True,
    help="The policy to start with: it keeps all, keeps to a budget, or hides values.",
)
@click.option(
    "--wit",
    type=click.Choice(VERSIONS),
    default=NEWEST,
    show_default=True,
    help="The version of the interface.",
)
def new(folder: Path, lang: str, template: str, wit: str) -> None:
    """Start a component's project, with a policy and its tests."""
    create_project(folder, lang, wit, template)
    if lang == "go":
        try:
            write_bindings(read_manifest(folder))
        except LoadError as error:
            _say(f"{error}\nThen run `haymow build`. It writes the bindings that `go test` needs.")
    _say(f"Created {folder}. Edit {folder / LANGUAGES[lang]}, then:")
    name = shlex.quote(f"./{folder}" if str(folder) in BUILT_INS else str(folder))
    if lang == "js":
        _say(f"  npm install --prefix {name}")
    _say(f"  haymow build {name}\n  haymow test {name}")


@click.command()
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write it.  [default: DIR/dist/NAME.wasm]",
)
def build(folder: Path, output: Path | None) -> None:
    """Compile a project into a component, and print its path.

    Does nothing if nothing has changed.
    """
    manifest = read_manifest(folder)
    output = output or manifest.output
    if not _may_replace(output):
        fail(f"{output} exists and is not WebAssembly, so it was left alone.", MISUSED)
    began = time.monotonic()
    try:
        project = Project(manifest)
        if project.is_built(output):
            _say(f"{manifest.name} is up to date.")
        else:
            with _progress(f"Building {manifest.name} for interface {manifest.interface}"):
                project.build(output)
            megabytes, seconds = output.stat().st_size / 1e6, time.monotonic() - began
            _say(f"Built {manifest.name}: {megabytes:.1f} MB in {seconds:.0f} s.")
    except LoadError as error:
        fail(str(error), FAILED)
    click.echo(printable(str(output)))


def _may_replace(path: Path) -> bool:
    if not path.is_file():
        return not path.exists()
    with path.open("rb") as file:
        return path.suffix == ".wasm" or b"\0asm".startswith(file.read(4))


@contextmanager
def _progress(text: str) -> Iterator[None]:
    if not sys.stderr.isatty():
        _say(f"{text}...")
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True) as progress:
        # Keep the cursor visible: Ctrl-C ends this process at once, before rich could restore it.
        console.show_cursor()
        progress.add_task(text, total=None)
        yield
