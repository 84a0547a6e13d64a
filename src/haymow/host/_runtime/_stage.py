"""A program with its grants, and the stage behind it if it is a filter."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from _haymow_wire import marks
from _haymow_wire.assistance import FIND_VARIABLE, STEPS_VARIABLE
from _haymow_wire.build import SHORTCUTS_VARIABLE
from haymow._wasm.description import Description
from haymow.errors import LoadError
from haymow.host._budget import host_budget
from haymow.host._buffers import to_messages
from haymow.host._grants import Grants
from haymow.host._runtime._live_context import LiveContext
from haymow.host._runtime._policy import InProcessProgram
from haymow.host._runtime._protocol import Convert, Instance, Start
from haymow.host._runtime._relays import FindingRelay, StepsRelay
from haymow.host._runtime._stacking import InnerContexts
from haymow.host._runtime._wiring import Wiring, new_secret

if TYPE_CHECKING:
    from haymow.host._runtime._program import Program


@dataclass(frozen=True, eq=False)
class Stage:
    """One component of a stack. A `Component` is the public face of the outermost."""

    program: "Program | InProcessProgram"
    name: str
    grants: Grants
    inner: "Stage | None" = None
    description: Description | None = None
    spelling: str = "COMPONENT.wasm"  # What the command line calls it.
    has_shortcuts: bool = False  # See `_haymow_wire.build`.

    def __post_init__(self) -> None:
        if self.program.inner_version and self.inner is None:
            raise LoadError(
                f"{self.name} is a filter: it imports hayride:ai/context. Name the component behind"
                ' it, as in [FILTER, "window"], or FILTER,window on the command line.'
            )
        if self.inner is not None and not self.program.inner_version:
            raise LoadError(
                f"{self.name} does not import hayride:ai/context, so it would never use its inner"
                f" component {self.inner.name}. Only a filter can stand in front of another."
            )

    @property
    def sha256(self) -> str:
        return self.program.sha256

    @property
    def is_sandboxed(self) -> bool:
        return not isinstance(self.program, InProcessProgram)

    @property
    def stack(self) -> "list[Stage]":
        """This stage and those behind it, outermost first."""
        return [self, *(self.inner.stack if self.inner else ())]

    @property
    def stack_name(self) -> str:
        """What errors call the whole stack, as in "redact,compact"."""
        return ",".join(stage.name for stage in self.stack)

    @cached_property
    def identity(self) -> str:
        """A hex digest of each stage's code, settings and grants. Their names are no part of it.

        It is the same in every process, so things can be stored under it.
        """
        grants, limits = self.grants, self.grants.limits
        facts = (
            self.program.sha256,
            grants.env,
            {path: (os.fspath(it.host_path), it.writable) for path, it in grants.mounts.items()},
            (float(limits.timeout), limits.memory, limits.message_size),
            self.inner and self.inner.identity,
        )
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()

    @property
    def has_writable_mount(self) -> bool:
        """Whether this stage, or one behind it, may change the host's files."""
        return any(mount.writable for stage in self.stack for mount in stage.grants.mounts.values())

    @cached_property
    def has_checkpoints(self) -> bool:
        """Whether every stage offers them. A mounted file may change what a replay would give."""
        return all(
            not isinstance(stage.program, InProcessProgram)
            and stage.program.has_checkpoints
            and not stage.grants.mounts
            for stage in self.stack
        )

    @cached_property
    def view_identity(self) -> str:
        """Like `identity`, but shorter, and only of what decides a view: code and settings."""
        facts = [(stage.sha256, stage.settings) for stage in self.stack]
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:12]

    @cached_property
    def redactors_identity(self) -> str:
        """A short digest of the redactors' names and settings, or "" if the stack has none."""
        facts = [(stage.project_name, stage.settings) for stage in self.stack if stage.is_redactor]
        text = json.dumps(facts, sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:8] if facts else ""

    @property
    def settings(self) -> dict[str, str]:
        return {name: it for name, it in self.grants.env.items() if name != marks.VARIABLE}

    @property
    def project_name(self) -> str:
        """The name that it gives itself, which outlasts a rebuild and a move."""
        return (self.description and self.description.name) or self.name

    @property
    def is_redactor(self) -> bool:
        return self.inner is not None and self.asks_for("hidden", "find")

    @property
    def takes_calls(self) -> bool:
        """Whether the last stage of the stack does."""
        return self.stack[-1].asks_for("calls", "steps")

    def asks_for(self, *kinds: str) -> bool:
        """Whether its description lists any of these kinds of marks."""
        return self.description is not None and not set(kinds).isdisjoint(self.description.marks)

    def open(self, secret: str | None = None) -> LiveContext:
        """Start a new, empty context. Its placeholders follow from `secret`, or a new one."""
        wiring = self._wiring(secret or new_secret(), for_calls=True)
        instance = self._start(wiring, 0, partial(to_messages, version=self.program.version))
        return LiveContext(instance, wiring, self.redactors_identity, takes_calls=self.takes_calls)

    def instantiate(self, convert: Convert = list) -> Instance:
        """Start an instance for tests: it has no context yet, and the same placeholders each time.

        By default its reads give WIT values.
        """
        return self._start(self._wiring("", for_calls=False), 0, convert)

    def _wiring(self, secret: str, *, for_calls: bool) -> Wiring:
        redactors = {at: it.project_name for at, it in enumerate(self.stack) if it.is_redactor}
        return Wiring(redactors, secret, for_calls=for_calls)

    def _start(self, wiring: Wiring, depth: int, convert: Convert) -> Instance:
        if self.inner is None:
            return wiring.start_policy(self._start_own, convert, takes_calls=self.takes_calls)
        inner = partial(self.inner._start, wiring, depth + 1)  # noqa: SLF001
        memory = self.grants.limits.memory
        return wiring.start_filter(depth, self._start_own, inner, convert, memory)

    def _start_own(self, env: dict[str, str], inner: Start | None, convert: Convert) -> Instance:
        if inner is not None and self.asks_for("find"):
            grants = self._granted(env | {FIND_VARIABLE: marks.VERSION})
            return FindingRelay(partial(self._start_bare, grants, convert=convert), inner, grants)
        if inner is None and self.description and self.asks_for("steps"):
            grants = self._granted(env | {STEPS_VARIABLE: marks.VERSION})
            start = partial(self._start_bare, grants, None)
            return StepsRelay(start, convert, self.description, grants)
        return self._start_bare(self._granted(env), inner, convert)

    def _granted(self, env: dict[str, str]) -> Grants:
        return replace(self.grants, env=self.grants.env | env)

    def _start_bare(self, grants: Grants, inner: Start | None, convert: Convert) -> Instance:
        # Each kind is imported here, so that neither waits for the other's modules.
        if isinstance(self.program, InProcessProgram):
            from haymow.host._runtime._in_process import InProcessInstance

            return InProcessInstance(self.program, self.name, grants.env, inner, convert)
        return self._start_in_sandbox(self.program, grants, inner, convert)

    def _start_in_sandbox(
        self, program: "Program", grants: Grants, start_inner: Start | None, convert: Convert
    ) -> Instance:
        from haymow.host._runtime._instance import ComponentInstance
        from haymow.host._runtime._program import MiscountError
        from haymow.host._sandbox import own_time

        began, secret = own_time(), None
        if self.has_shortcuts and program.inner_version in (None, program.version):
            secret = os.urandom(16).hex()
            grants = replace(grants, env=grants.env | {SHORTCUTS_VARIABLE: secret})
        while True:
            inner = None
            if start_inner is not None and program.inner_version:
                budget = host_budget(grants.limits)
                inner = InnerContexts(start_inner, program.inner_version, budget, secret)
            with suppress(MiscountError):
                spent = own_time() - began
                return ComponentInstance(program, self.name, grants, inner, convert, spent, secret)
