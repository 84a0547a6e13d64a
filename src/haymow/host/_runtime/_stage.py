"""A program with its grants, and the stage behind it if it is a filter."""

import hashlib
import json
import os
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from _haymow_wire.build import FORWARDING_VARIABLE
from haymow._wasm.description import Description
from haymow.errors import LoadError
from haymow.host._budget import host_budget
from haymow.host._buffers import to_messages
from haymow.host._grants import Grants
from haymow.host._runtime._live_context import LiveContext
from haymow.host._runtime._policy import InProcessProgram
from haymow.host._runtime._protocol import Convert, Instance
from haymow.host._runtime._stacking import InnerContexts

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
    can_forward: bool = False  # Whether it may leave a read to the host.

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

    def open(self) -> LiveContext:
        """Start a new, empty context."""
        return LiveContext(self.instantiate(partial(to_messages, version=self.program.version)))

    def instantiate(self, convert: Convert = list) -> Instance:
        """Start an instance with no context yet. By default its reads give WIT values."""
        # Each kind is imported here, so that neither waits for the other's modules.
        if isinstance(self.program, InProcessProgram):
            from haymow.host._runtime._in_process import InProcessInstance

            inner = self.inner.instantiate if self.inner else None
            return InProcessInstance(self.program, self.name, self.grants.env, inner, convert)
        return self._instantiate_in_sandbox(self.program, convert)

    def _instantiate_in_sandbox(self, program: "Program", convert: Convert) -> Instance:
        from haymow.host._runtime._instance import ComponentInstance
        from haymow.host._runtime._program import MiscountError

        began, grants, secret = time.monotonic(), self.grants, None
        if self.can_forward and program.inner_version == program.version:
            secret = os.urandom(16).hex()
            grants = replace(grants, env=grants.env | {FORWARDING_VARIABLE: secret})
        while True:
            inner = None
            if self.inner is not None and program.inner_version:
                budget = host_budget(grants.limits)
                inner = InnerContexts(self.inner.instantiate, program.inner_version, budget, secret)
            with suppress(MiscountError):
                spent = time.monotonic() - began
                return ComponentInstance(program, self.name, grants, inner, convert, spent)
