"""`haymow test`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from haymow._wasm.description import PROFILES
from haymow.cli._exit import FAILED
from haymow.cli._options import Settings, component_options, stack_named

if TYPE_CHECKING:
    from haymow.conformance import Check

_STDOUT = Path("-")
_FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
_COLOURS = {"pass": "green", "FAIL": "red", "ERROR": "magenta", "warn": "yellow"}


@click.command()
@click.argument("component", required=False)
@click.option(
    "--profile",
    type=click.Choice(PROFILES),
    help="What it claims of its view.  [default: its description's, or lossless]",
)
@click.option("--strict", is_flag=True, help="Fail on a SHOULD too.")
@click.option(
    "--max-tokens",
    type=click.IntRange(min=1),
    metavar="N",
    help="Claim that no view is larger.  [default: its description's]",
)
@click.option(
    "--never-contains",
    multiple=True,
    metavar="TEXT",
    help="Claim that no view has this text. Repeatable.  [default: its description's]",
)
@click.option(
    "--waive",
    multiple=True,
    metavar="CHECK=REASON",
    help="A SHOULD that it breaks on purpose. Repeatable.",
)
@click.option(
    "--conversations",
    multiple=True,
    type=click.Path(exists=True),
    help="Also play the transcripts in this file or folder. Repeatable.",
)
@click.option(
    "--only",
    multiple=True,
    metavar="CHECK",
    help="Run just this check, group or pattern. Repeatable.",
)
@click.option("--list", "listing", is_flag=True, help="List the checks, and run none.")
@click.option("--json", "json_file", type=_FILE, help="Write the report as JSON; - is stdout.")
@click.option("--junit", "junit_file", type=_FILE, help="Write it as JUnit XML; - is stdout.")
@click.option("--seed", type=int, default=0, show_default=True, help="For the random input.")
@component_options
def test(
    component: str | None,
    profile: str | None,
    strict: bool,
    max_tokens: int | None,
    never_contains: tuple[str, ...],
    waive: tuple[str, ...],
    conversations: tuple[str, ...],
    only: tuple[str, ...],
    listing: bool,
    json_file: Path | None,
    junit_file: Path | None,
    seed: int,
    settings: Settings,
) -> None:
    """Check that a component will work under an agent.

    COMPONENT is a .wasm file, a project's folder, a built-in, a registered name, or a stack of
    them, as in redact,window. A filter is tested in front of in-memory, unless another follows.

    Exits with 0 if it passes, 1 if a check fails, and 2 if it is no component at all.
    """
    # `haymow --help` imports this module, and should not wait for the suite.
    from haymow.conformance import Suite, report_ending, report_heading, report_row, select_checks

    try:
        chosen = select_checks([pattern for patterns in only for pattern in patterns.split(",")])
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--only") from None
    if listing:
        _list(chosen)
        return
    if component is None:
        raise click.UsageError("Name the COMPONENT to test, or pass --list.")
    if json_file and json_file == junit_file:
        raise click.UsageError("--json and --junit need different files.")
    stack = stack_named(component)
    try:
        suite = Suite(
            stack,
            profile=profile,
            strict=strict,
            seed=seed,
            max_tokens=max_tokens,
            never_contains=never_contains,
            waive={id: reason for id, _, reason in (it.partition("=") for it in waive)},
            conversations=conversations,
            **settings.keywords(),
        )
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    for path in (json_file, junit_file):
        if path and path != _STDOUT:
            # Write it now, so a bad path fails early and a killed run leaves no stale report.
            _write(path, "")

    def say(text: str) -> None:
        click.echo(text, err=_STDOUT in (json_file, junit_file))

    say(report_heading(suite.report(())))
    results = []
    for check in suite.plan(chosen):
        results.append(suite.perform(check))
        say(report_row(results[-1], strict, _paint))
    report = suite.report(results)
    if json_file:
        _write(json_file, report.to_json())
    if junit_file:
        _write(junit_file, report.to_junit())
    say("\n".join(report_ending(report, _paint)))
    if not report.ok:
        raise SystemExit(FAILED)


def _list(checks: "list[Check]") -> None:
    for check in checks:
        click.echo(f"{check.id:<20}  {check.level:<6}  {check.basis:<6}  {check.requirement}")


def _paint(text: str, label: str) -> str:
    return click.style(text, fg=_COLOURS.get(label), dim=label not in _COLOURS)


def _write(path: Path, text: str) -> None:
    if path == _STDOUT:
        click.echo(text, nl=False)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
