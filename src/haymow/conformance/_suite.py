"""Loads a component, and runs checks on it one at a time."""

import dataclasses
import os
import time
import traceback
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path

from haymow._builtins import BUILT_INS
from haymow._loading import Source, check_digest, load, read
from haymow._terminal import printable
from haymow.authoring import declared_profile
from haymow.conformance._checks import CHECKS, PROCEDURES
from haymow.conformance._checks.interface import LinkFailure, link
from haymow.conformance._contract import (
    BreachError,
    Check,
    Outcome,
    Profile,
    ProfileError,
    SkippedError,
    UnprovokedError,
)
from haymow.conformance._profiles import looser_than
from haymow.conformance._reduction import reduced
from haymow.conformance._reporting import Report, Result, command
from haymow.conformance._trial import CheckRun
from haymow.host import Component, Limits, Mounts, Stage, grant, stage_of

_PERFORM = {procedure.check: procedure.perform for procedure in PROCEDURES}
_DEFAULT_INNER = "in-memory"


def run(
    source: Source,
    *,
    profile: Profile | str | None = None,
    only: str | Iterable[str] = (),
    strict: bool = False,
    seed: int = 0,
    env: Mapping[str, str] | None = None,
    mounts: Mounts | None = None,
    limits: Limits | None = None,
    sha256: str | None = None,
    inner: Source | Component | None = None,
) -> Report:
    """Hold a component to the contract. A component that breaks it gives a report, not an error.

    Args:
        source: Whatever `haymow.load` takes. So are `env`, `mounts`, `limits` and `sha256`.
        profile: What the component claims. By default what its project declares, else "lossless".
        only: Ids of checks, their groups such as "content", or patterns such as "*.dropped".
        strict: Whether a failed SHOULD makes the report fail.
        seed: Decides the random checks' input.
        inner: The component behind a filter. By default "in-memory".

    Raises:
        LoadError: The source is missing, does not build, or is no component at all.
        ValueError: There is no such profile or check.
    """
    chosen = select_checks(only)
    suite = Suite(
        source,
        profile=profile,
        strict=strict,
        seed=seed,
        env=env,
        mounts=mounts,
        limits=limits,
        sha256=sha256,
        inner=inner,
    )
    return suite.report(map(suite.perform, suite.plan(chosen)))


def select_checks(only: str | Iterable[str]) -> list[Check]:
    patterns = [only] if isinstance(only, str) else list(only)
    ids = [check.id for check in CHECKS]
    chosen = set() if patterns else set(ids)
    for pattern in patterns:
        found = {id for id in ids if fnmatchcase(id, pattern) or id.startswith(f"{pattern}.")}
        if not found:
            near = [id for id in ids if id.endswith(f".{pattern}")] or get_close_matches(
                pattern, ids
            )
            guess = f" Did you mean {near[0]}?" if near else ""
            raise ValueError(f"No check matches {pattern!r}.{guess} `haymow test --list` has all.")
        chosen |= found
    return [check for check in CHECKS if check.id in chosen]


class Suite:
    """The arguments are those of `run`."""

    def __init__(
        self,
        source: Source,
        *,
        profile: Profile | str | None = None,
        strict: bool = False,
        seed: int = 0,
        env: Mapping[str, str] | None = None,
        mounts: Mounts | None = None,
        limits: Limits | None = None,
        sha256: str | None = None,
        inner: Source | Component | None = None,
    ) -> None:
        self.profile = _profile(profile or _claimed_by(source))
        self.strict, self.seed = strict, seed
        self._grants = grant(env, mounts, limits)
        binary = read(source)
        if sha256 is not None:
            check_digest(binary, sha256)
        self.name, self._sha256 = binary.name, binary.sha256
        self._spelled = binary.name if isinstance(source, str | os.PathLike) else "COMPONENT.wasm"
        self._subject: Stage | LinkFailure
        linked = link(binary)
        if inner is None and not isinstance(linked, LinkFailure) and linked.inner_version:
            inner = _DEFAULT_INNER
        if inner is not None and not isinstance(inner, Component):
            inner = load(inner, limits=limits)
        self._inner = stage_of(inner) if inner else None
        if isinstance(linked, LinkFailure):
            self._subject = linked
        else:
            self._subject = Stage(linked, binary.name, self._grants, self._inner)

    def plan(self, chosen: list[Check]) -> list[Check]:
        """A component that cannot be linked must fail, whichever checks were asked for."""
        needed = self._subject.check if isinstance(self._subject, LinkFailure) else None
        return [check for check in CHECKS if check in chosen or check is needed]

    def report(self, results: Iterable[Result]) -> Report:
        return Report(
            component=self.name,
            sha256=self._sha256,
            version=None
            if isinstance(self._subject, LinkFailure)
            else self._subject.program.version,
            inner=self._inner.name if self._inner else None,
            profile=self.profile,
            strict=self.strict,
            seed=self.seed,
            results=tuple(results),
        )

    def perform(self, check: Check) -> Result:
        began = time.perf_counter()
        result = self._attempt(check, self.profile)
        flags = ["--only", check.id, "--profile", self.profile, "--seed", str(self.seed)]
        flags += ["--strict"] * self.strict
        return dataclasses.replace(
            result,
            command=command(self._spelled, self._grants, self._inner, *flags),
            seconds=round(time.perf_counter() - began, 3),
        )

    def _attempt(self, check: Check, profile: Profile) -> Result:
        if isinstance(self._subject, LinkFailure):
            return _unlinked(check, self._subject)
        if check not in _PERFORM:  # One of the interface's, which linking has passed.
            return Result(check=check, outcome=Outcome.PASSED)
        try:
            remark = self._run_check(check, profile)
        except BreachError as breach:
            return Result(
                check=check,
                outcome=Outcome.FAILED,
                message=breach.problem,
                calls=tuple(breach.calls),
                diff=tuple(breach.diff),
                stderr=breach.stderr,
                would_pass=self._loosen(check, profile) if type(breach) is ProfileError else None,
            )
        except UnprovokedError as why:
            return Result(check=check, outcome=Outcome.UNPROVOKED, message=str(why))
        except SkippedError as why:
            return Result(check=check, outcome=Outcome.SKIPPED, message=str(why))
        except Exception as error:
            return Result(
                check=check,
                outcome=Outcome.ERROR,
                message=printable(
                    f"The suite itself failed, which says nothing about {self.name}:"
                    f" {type(error).__name__}: {error}"
                ),
                stderr=printable(traceback.format_exc().rstrip()),
            )
        return Result(check=check, outcome=Outcome.PASSED, message=remark or "")

    def _run_check(self, check: Check, profile: Profile) -> str | None:
        assert isinstance(self._subject, Stage)
        run = CheckRun(self._subject, profile, self.seed, wants_example=profile is self.profile)
        try:
            return _PERFORM[check](run)
        except BreachError as breach:
            raise reduced(run, breach) from None

    def _loosen(self, check: Check, profile: Profile) -> Profile | None:
        """Run it again: the first wrong view may hide a crash that no profile allows."""
        looser = looser_than(profile)[0]
        result = self._attempt(check, looser)
        return result.would_pass if result.outcome in (Outcome.FAILED, Outcome.ERROR) else looser


def _unlinked(check: Check, failure: LinkFailure) -> Result:
    if check is failure.check:
        return Result(check=check, outcome=Outcome.FAILED, message=failure.problem)
    if check in failure.passed:
        return Result(check=check, outcome=Outcome.PASSED)
    return Result(check=check, outcome=Outcome.SKIPPED, message=f"{failure.check.id} failed.")


def _profile(name: str | None) -> Profile:
    try:
        return Profile(name or Profile.LOSSLESS)
    except ValueError:
        raise ValueError(f"{name!r} is no profile. Choose from {', '.join(Profile)}.") from None


def _claimed_by(source: Source) -> str | None:
    if not isinstance(source, str | os.PathLike) or source in BUILT_INS:
        return None
    folder = os.path.expanduser(source)
    return declared_profile(Path(folder)) if os.path.isdir(folder) else None
