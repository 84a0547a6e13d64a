"""Loads a component, and runs checks on it one at a time."""

import dataclasses
import logging
import os
import time
import traceback
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from haymow._loading import Found, Stack, assemble, load, resolve
from haymow._terminal import printable
from haymow._transcripts import read_path
from haymow._wasm import Binary
from haymow.conformance._advice import advice_for, language_of
from haymow.conformance._checks import CHECKS, NEED_SANDBOX, PROCEDURES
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
from haymow.conformance._promises import claims_of, given_claims, given_waivers, waivers_of
from haymow.conformance._reporting import Report, Result, command
from haymow.conformance._scripts import reduced
from haymow.conformance._trial import CheckRun
from haymow.host import Component, Env, Limits, Mounts, Program, Stage, grant, stage_of

_Path = str | os.PathLike[str]
_logger = logging.getLogger("haymow")

_PERFORM = {procedure.check: procedure.perform for procedure in PROCEDURES}
_DEFAULT_INNER = "in-memory"


def run(
    source: Stack,
    *,
    profile: Profile | str | None = None,
    only: str | Iterable[str] = (),
    strict: bool = False,
    seed: int = 0,
    env: Env | None = None,
    mounts: Mounts | None = None,
    limits: Limits | None = None,
    sha256: str | Sequence[str | None] | None = None,
    inner: Stack | None = None,
    sandbox: bool = True,
    max_tokens: int | None = None,
    never_contains: str | Iterable[str] = (),
    waive: Mapping[str, str] | None = None,
    conversations: _Path | Iterable[_Path] = (),
) -> Report:
    """Hold a component to the contract. A component that breaks it gives a report, not an error.

    Args:
        source: Whatever `haymow.load` takes. So are `env`, `mounts`, `limits` and `sha256`.
        profile: What the component claims. By default the loosest that a stage's description
            names, else "lossless".
        only: Ids of checks, their groups such as "content", or patterns such as "*.dropped".
        strict: Whether a failed SHOULD makes the report fail.
        seed: Decides the random checks' input.
        inner: The component behind a filter. By default "in-memory".
        sandbox: False runs Python source in this process, and skips the checks that need a build.
        max_tokens: A claim that no view is larger, in place of the description's.
        never_contains: A claim that no view has these texts, in place of the description's.
        waive: Reasons, by the id of a SHOULD that the component breaks on purpose.
        conversations: Files or folders of transcripts, to play besides the generated ones.

    Raises:
        LoadError: The source is missing, does not build, or is no component at all.
        ValueError: There is no such profile or check, or a claim or a waiver is not valid.
        MessageError: A file of `conversations` is no transcript.
    """
    options = {name: value for name, value in locals().items() if name != "only"}
    chosen, suite = select_checks(only), Suite(**options)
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
    """A component that is loaded and ready to be checked. The arguments are those of `run`."""

    def __init__(
        self,
        source: Stack,
        *,
        profile: Profile | str | None = None,
        strict: bool = False,
        seed: int = 0,
        env: Env | None = None,
        mounts: Mounts | None = None,
        limits: Limits | None = None,
        sha256: str | Sequence[str | None] | None = None,
        inner: Stack | None = None,
        sandbox: bool = True,
        max_tokens: int | None = None,
        never_contains: str | Iterable[str] = (),
        waive: Mapping[str, str] | None = None,
        conversations: _Path | Iterable[_Path] = (),
    ) -> None:
        if isinstance(conversations, str | os.PathLike):
            conversations = [conversations]
        self._paths = [os.fspath(path) for path in conversations]
        self._logs = [
            (transcript.name, transcript.messages)
            for path in self._paths
            for transcript in read_path(path, skip=partial(_logger.warning, "Skipped %s"))
        ]
        self._given = given_claims(max_tokens, never_contains)
        self._given_waivers = given_waivers(waive or {}, CHECKS)
        chosen = _profile(profile) if profile else None
        self.strict, self.seed = strict, seed
        grants = grant(env, mounts, limits)
        found = resolve(source, sha256, grants, sandbox=sandbox)
        self.name, self._sha256 = found[0].code.name, found[0].code.sha256
        self._language = language_of(found[0])
        links = [link(item.code) if isinstance(item.code, Binary) else None for item in found]
        failure = next((linked for linked in links if isinstance(linked, LinkFailure)), None)
        if inner is None and not failure and _needs_inner(found[-1], links[-1]):
            inner = _DEFAULT_INNER
        if inner is not None and not isinstance(inner, Component):
            inner = load(inner, limits=limits, sandbox=sandbox)
        behind = stage_of(inner) if inner else None
        last = resolve(inner, None, grants, sandbox=sandbox) if inner else []
        self._subject: Stage | LinkFailure = failure or assemble(found + last, grants)
        self._command = partial(command, [item.spelling for item in found], grants, behind)
        stages = self._subject.stack if isinstance(self._subject, Stage) else []
        self._is_sandboxed = all(stage.is_sandboxed for stage in stages[:1])
        self.profile = chosen or _claimed_by(stages)
        self._inner = ", ".join(stage.name for stage in stages[1:]) or None
        self._claims = claims_of(stages, len(found), self.profile, self._given)
        self._waivers = waivers_of(stages, CHECKS) | self._given_waivers
        self._planned = {check.id for check in CHECKS}
        self._shared: dict[type, Any] = {}

    def plan(self, chosen: list[Check]) -> list[Check]:
        """Return the chosen checks, plus the one that reports a link failure if there was one."""
        self._planned = {check.id for check in chosen}
        needed = self._subject.check if isinstance(self._subject, LinkFailure) else None
        return [check for check in CHECKS if check in chosen or check is needed]

    def report(self, results: Iterable[Result]) -> Report:
        return Report(
            component=self.name,
            sha256=self._sha256,
            version=None
            if isinstance(self._subject, LinkFailure)
            else self._subject.program.version,
            inner=self._inner,
            profile=self.profile,
            strict=self.strict,
            seed=self.seed,
            sandbox=self._is_sandboxed,
            results=tuple(results),
        )

    def perform(self, check: Check) -> Result:
        began = time.perf_counter()
        result = self._attempt(check, self.profile)
        flags = ["--only", check.id, "--profile", self.profile, "--seed", str(self.seed)]
        flags += ["--strict"] * self.strict + ["--no-sandbox"] * (not self._is_sandboxed)
        flags += [f"--max-tokens={self._given.max_tokens}"] * bool(self._given.max_tokens)
        flags += [f"--never-contains={text}" for text in self._given.never_contains]
        flags += [f"--conversations={path}" for path in self._paths]
        has_failed = result.outcome is Outcome.FAILED
        waiver = self._waivers.get(check.id, "") if has_failed else ""
        return dataclasses.replace(
            result,
            waiver=printable(" ".join(waiver.split())),
            advice=advice_for(check.id, self._language) if has_failed else "",
            command=self._command(*flags),
            seconds=round(time.perf_counter() - began, 3),
        )

    def _attempt(self, check: Check, profile: Profile) -> Result:
        if isinstance(self._subject, LinkFailure):
            return _unlinked(check, self._subject)
        if check in NEED_SANDBOX and not self._subject.is_sandboxed:
            return Result(check=check, outcome=Outcome.SKIPPED, message="It needs the sandbox.")
        if check not in _PERFORM:  # This is an `interface` check, which linking has already passed.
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
        run = CheckRun(
            self._subject,
            profile,
            self.seed,
            claims=self._claims,
            planned=self._planned,
            shared=self._shared,
            logs=self._logs,
            wants_example=profile is self.profile,
        )
        try:
            return _PERFORM[check](run)
        except BreachError as error:
            breach = error  # Reducing in this block would chain it to the policy's own traceback.
        raise reduced(run, breach)

    def _loosen(self, check: Check, profile: Profile) -> Profile | None:
        """Return the strictest looser profile under which the check does not fail, or None.

        The check is run again, because the first wrong view may hide a crash that no profile
        allows.
        """
        looser = Profile.SUBSEQUENCE if profile is Profile.LOSSLESS else Profile.REWRITE
        result = self._attempt(check, looser)
        return result.would_pass if result.outcome in (Outcome.FAILED, Outcome.ERROR) else looser


def _needs_inner(last: Found, linked: Program | LinkFailure | None) -> bool:
    if isinstance(last.code, Binary | Stage):
        return isinstance(linked, Program) and bool(linked.inner_version)
    return bool(last.code.program.inner_version)


def _unlinked(check: Check, failure: LinkFailure) -> Result:
    if check is failure.check:
        return Result(check=check, outcome=Outcome.FAILED, message=failure.problem)
    if check in failure.passed:
        return Result(check=check, outcome=Outcome.PASSED)
    return Result(check=check, outcome=Outcome.SKIPPED, message=f"{failure.check.id} failed.")


def _profile(name: str) -> Profile:
    try:
        return Profile(name)
    except ValueError:
        raise ValueError(f"{name!r} is no profile. Choose from {', '.join(Profile)}.") from None


def _claimed_by(stages: list[Stage]) -> Profile:
    """Return the loosest profile that any stage claims, or `lossless` if none claims one."""
    claimed = [stage.description.profile for stage in stages if stage.description]
    return next((it for it in reversed(Profile) if it in claimed), Profile.LOSSLESS)
