"""`haymow inspect`: what a binary is, and whether it can run here."""

import json

import click

from haymow._loading import read
from haymow._terminal import printable, size_text
from haymow.cli._exit import FAILED, MISUSED
from haymow.host import Inspection, examine


@click.command()
@click.argument("component")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def inspect(component: str, as_json: bool) -> None:
    """Show COMPONENT's version, imports, size and digest, and whether it can run here.

    None of its code runs. The exit code is 1 if it cannot run, and 2 if it is no component.
    """
    binary = read(component)
    report = examine(binary.data, binary.name)
    click.echo(_as_json(report) if as_json else _as_text(report))
    if report.problem:
        raise SystemExit(FAILED if report.is_component else MISUSED)


def _as_json(report: Inspection) -> str:
    fields = ("name", "version", "inner_version", "size", "sha256", "imports", "exports")
    values = {field: getattr(report, field) for field in fields}
    return json.dumps(
        {**values, "runnable": not report.problem, "problem": report.problem}, indent=2
    )


def _as_text(report: Inspection) -> str:
    verdict = "yes"
    if report.problem:
        verdict = f"no: {report.problem}"
    elif report.inner_version:
        verdict += ", as a filter: it needs --inner"
    elif not report.is_bridged:
        verdict += ", but slowly: it cannot go through the bridge"
    rows = {
        "component": [report.name],
        "version": [report.version or "unknown"],
        "size": [f"{size_text(report.size)} ({report.size:,} bytes)"],
        "sha256": [report.sha256],
        "runs here": [verdict],
        "exports": report.exports or ["nothing"],
        "imports": sorted(report.imports) or ["nothing"],
    }
    return "\n".join(
        f"{'' if index else label:11}{printable(value)}"
        for label, values in rows.items()
        for index, value in enumerate(values)
    )
