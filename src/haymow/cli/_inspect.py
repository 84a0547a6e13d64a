"""`haymow inspect`: what a binary is, and whether it can run here."""

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import click

from haymow._loading import read
from haymow._terminal import printable, size_text
from haymow._wasm.description import Claims, Description, Setting, as_json
from haymow.cli._exit import FAILED, MISUSED
from haymow.cli._options import stack_named
from haymow.host import Inspection, examine


@click.command()
@click.argument("component")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def inspect(component: str, as_json: bool) -> None:
    """Show COMPONENT's version, settings, imports and digest, and whether it can run here.

    A stack, as in redact,window, gets a report for each stage. None of its code runs. The exit
    code is 1 if it cannot run, and 2 if it is no component.
    """
    reports = [examine(it.data, it.name) for it in map(read, stack_named(component))]
    for outer, inner in pairwise(reports):
        if not outer.problem and not outer.inner_version:
            outer.problem = f"It is no filter, so it cannot stand in front of {inner.name}."
    if as_json:
        values = list(map(_as_json, reports))
        click.echo(json.dumps(values if len(values) > 1 else values[0], indent=2))
    else:
        click.echo("\n\n".join(_as_text(it, is_last=it is reports[-1]) for it in reports))
    if any(report.problem for report in reports):
        raise SystemExit(FAILED if all(report.is_component for report in reports) else MISUSED)


def _as_json(report: Inspection) -> dict[str, Any]:
    fields = ("name", "version", "inner_version", "size", "sha256", "imports", "exports")
    return {field: getattr(report, field) for field in fields} | {
        "runnable": not report.problem,
        "problem": report.problem,
        "description": report.description and as_json(report.description),
    }


def _as_text(report: Inspection, *, is_last: bool) -> str:
    verdict = "yes"
    if report.problem:
        verdict = f"no: {report.problem}"
    elif report.inner_version:
        verdict += ", as a filter" + ": it needs a component behind it" * is_last
    elif not report.is_bridged:
        verdict += ", but slowly: it cannot go through the bridge"
    rows: dict[str, Sequence[str]] = {
        "component": [report.name],
        "version": [report.version or "unknown"],
        "size": [f"{size_text(report.size)} ({report.size:,} bytes)"],
        "sha256": [report.sha256],
        "runs here": [verdict],
        **(_description_rows(report.description) if report.description else {}),
        "exports": report.exports or ["nothing"],
        "imports": sorted(report.imports) or ["nothing"],
    }
    # A line break in a stranger's text could forge a row.
    return "\n".join(
        f"{'' if index else label:11}" + printable(value).replace("\n", "\\n")
        for label, values in rows.items()
        for index, value in enumerate(values)
    )


def _description_rows(description: Description) -> dict[str, Sequence[str]]:
    settings = [line for it in description.settings.values() for line in _setting_lines(it)]
    if not description.complete:
        settings.append("perhaps others, which it does not list" if settings else "not listed")
    return {
        "project": [f"{description.name} {description.version or ''}".strip()],
        "profile": [description.profile or "not stated"],
        "claims": list(_claim_lines(description.claims)),
        "settings": settings or ["none"],
    }


def _setting_lines(setting: Setting) -> Iterator[str]:
    usage = "required" if setting.required else "optional"
    if setting.default is not None:
        usage = f"default {json.dumps(setting.default, ensure_ascii=False)}"
    yield f"{setting.name} ({setting.type}, {usage})"
    if setting.help:
        yield f"  {' '.join(setting.help.split())}"


def _claim_lines(claims: Claims) -> Iterator[str]:
    if claims.max_tokens:
        yield f"max-tokens: {claims.max_tokens}"
    for text in claims.never_contains:
        yield f"never-contains: {json.dumps(text, ensure_ascii=False)}"
