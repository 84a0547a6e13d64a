"""What a run found."""

from dataclasses import dataclass

from haymow.conformance._checks import ADVISORY
from haymow.conformance._contract import Check, Outcome, Profile


@dataclass(frozen=True, kw_only=True)
class Result:
    """How one check ended. Whatever came from the guest is safe to print."""

    check: Check
    outcome: Outcome
    message: str = ""
    calls: tuple[str, ...] = ()
    """The calls that led to a failure."""
    diff: tuple[str, ...] = ()
    """Lines that start with "-" for expected, "+" for actual, and "?" for where they differ."""
    stderr: str = ""
    """The end of what the guest printed. For the outcome "error", the suite's own traceback."""
    would_pass: Profile | None = None
    """For a failure, the strictest profile under which this check does not fail."""
    command: str = ""
    """The command line that repeats this check."""
    seconds: float = 0.0
    advice: str = ""
    """For a failure, what to do about it."""
    waiver: str = ""
    """For a failed SHOULD that is waived, the reason that was given."""

    def __str__(self) -> str:
        lines = [self.message or self.outcome]
        if self.would_pass:
            lines.append(f"The profile {self.would_pass} allows this.")
        if self.advice:
            lines.append(f"To fix it: {self.advice}")
        blocks = {
            "Calls": self.calls,
            "View (- expected, + actual)": self.diff,
            "Traceback" if self.outcome is Outcome.ERROR else "Its stderr": (
                self.stderr.split("\n") if self.stderr else ()
            ),
            "To repeat": [self.command] * (self.outcome in (Outcome.FAILED, Outcome.ERROR)),
        }
        for title, block in blocks.items():
            if block:
                lines += ["", f"{title}:", *(f"  {line}" for line in block)]
        return "\n".join(lines)


def is_fatal(result: Result, *, strict: bool) -> bool:
    if result.outcome is Outcome.FAILED:
        is_excused = bool(result.waiver) or result.check in ADVISORY
        return result.check.level == "MUST" or (strict and not is_excused)
    return result.outcome is Outcome.ERROR


@dataclass(frozen=True, kw_only=True)
class Findings:
    """A report's data and verdict, which each of its formats is written from."""

    component: str
    sha256: str
    version: str | None
    """The interface version, or None if the component cannot be linked."""
    inner: str | None
    profile: Profile
    strict: bool
    seed: int
    sandbox: bool = True
    results: tuple[Result, ...]

    @property
    def failures(self) -> tuple[Result, ...]:
        """Each failed MUST, each fault of the suite, and if strict each SHOULD not excused."""
        return tuple(result for result in self.results if is_fatal(result, strict=self.strict))

    @property
    def ok(self) -> bool:
        return not self.failures

    @property
    def would_pass(self) -> Profile | None:
        """If it failed, the strictest profile under which it would not have."""
        needed = [result.would_pass for result in self.failures]
        if not needed or None in needed:
            return None
        return next(profile for profile in reversed(Profile) if profile in needed)
