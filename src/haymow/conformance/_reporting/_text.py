"""A report as plain text, in pieces, so that the command line can print as it goes."""

from collections import Counter
from collections.abc import Callable, Iterator
from textwrap import indent

from haymow.conformance._checks import NEED_SANDBOX
from haymow.conformance._contract import Outcome, Profile
from haymow.conformance._reporting._findings import Findings, Result, is_fatal

# Takes a text and the label of its outcome.
Paint = Callable[[str, str], str]
_PLAIN: Paint = "{0}".format

_TALLIES = {
    "pass": "passed",
    "FAIL": "failed",
    "warn": "SHOULD not met",
    "waived": "waived",
    "unprovoked": "not provoked",
    "skip": "skipped",
    "ERROR": "hit a fault of the suite",
}


def _label(result: Result, strict: bool) -> str:
    if result.waiver:
        return "waived"
    if result.outcome is Outcome.FAILED:
        return "FAIL" if is_fatal(result, strict=strict) else "warn"
    labels = {Outcome.PASSED: "pass", Outcome.SKIPPED: "skip", Outcome.ERROR: "ERROR"}
    return labels.get(result.outcome, "unprovoked")


def report_heading(report: Findings) -> str:
    facts = [
        report.version and f"interface {report.version}",
        report.inner and f"in front of {report.inner}",
        None if report.sandbox else "no sandbox",
        f"profile {report.profile}",
        f"seed {report.seed}",
    ]
    return f"{report.component}: {', '.join(filter(None, facts))}\n"


def report_row(result: Result, strict: bool, paint: Paint = _PLAIN) -> str:
    label = _label(result, strict)
    remark = result.waiver if result.outcome in (Outcome.FAILED, Outcome.ERROR) else result.message
    return f"  {paint(f'{label:<10}', label)}  {result.check.id:<20}  {remark}".rstrip()


def report_ending(report: Findings, paint: Paint = _PLAIN) -> Iterator[str]:
    """Each failure in full, and then the verdict."""
    for result in report.results:
        if result.outcome in (Outcome.FAILED, Outcome.ERROR) and not result.waiver:
            label, check = _label(result, report.strict), result.check
            yield ""
            yield paint(f"{label} {check.id} ({check.level})", label) + f": {check.requirement}"
            yield indent(f"Why: {check.reason}\n\n{result}", "  ")
    counts = Counter(_label(result, report.strict) for result in report.results)
    tally = ", ".join(
        f"{counts[label]} {words}" for label, words in _TALLIES.items() if counts[label]
    )
    yield ""
    yield paint(f"{tally}.", "pass" if report.ok else "FAIL")
    unmade = [it.check.id for it in report.results if it.check in NEED_SANDBOX]
    if unmade and not report.sandbox:
        yield (
            f"Without the sandbox it could not check {', '.join(unmade)}, nor that the policy"
            " builds and keeps to the limits. Test it once with the sandbox."
        )
    if report.would_pass:
        yield (
            f"It fails the profile {report.profile}, but would pass {report.would_pass}."
            f" If that is what it means to do, test it with --profile {report.would_pass}."
        )
    elif report.ok and report.profile is Profile.REWRITE:
        yield "Under rewrite, the suite cannot tell whether a changed text is right: test that too."


def as_text(report: Findings) -> str:
    rows = [report_row(result, report.strict) for result in report.results]
    return "\n".join([report_heading(report), *rows, *report_ending(report)])
