"""A compiled program with its grants, and the stage behind it if it is a filter."""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from haymow.errors import LoadError
from haymow.host._budget import host_budget
from haymow.host._buffers import to_messages
from haymow.host._calls import Convert
from haymow.host._grants import Grants
from haymow.host._runtime._instance import ComponentInstance
from haymow.host._runtime._live_context import LiveContext
from haymow.host._runtime._program import MiscountError, Program
from haymow.host._runtime._stacking import InnerContexts


@dataclass(frozen=True, eq=False)
class Stage:
    """One component of a stack. A `Component` is the public face of the outermost."""

    program: Program
    name: str
    grants: Grants
    inner: "Stage | None" = None

    def __post_init__(self) -> None:
        if self.program.inner_version and self.inner is None:
            raise LoadError(
                f"{self.name} is a filter: it imports hayride:ai/context. Name the component behind"
                ' it, as in inner="window", or --inner window on the command line.'
            )
        if self.inner is not None and not self.program.inner_version:
            raise LoadError(
                f"{self.name} does not import hayride:ai/context, so it would never use its inner"
                f" component {self.inner.name}. Leave that out."
            )

    @property
    def has_writable_mount(self) -> bool:
        """Whether this stage, or one behind it, may change the host's files."""
        writable = any(mount.writable for mount in self.grants.mounts.values())
        return writable or (self.inner is not None and self.inner.has_writable_mount)

    def open(self) -> LiveContext:
        """Start a new, empty context."""
        return LiveContext(self.instantiate(partial(to_messages, version=self.program.version)))

    def instantiate(self, convert: Convert = list) -> ComponentInstance:
        """Start an instance with no context yet. By default its reads give WIT values."""
        began = time.monotonic()
        while True:
            inner = None
            if self.inner is not None and self.program.inner_version:
                budget = host_budget(self.grants.limits)
                inner = InnerContexts(self.inner.instantiate, self.program.inner_version, budget)
            with suppress(MiscountError):
                spent = time.monotonic() - began
                return ComponentInstance(
                    self.program, self.name, self.grants, inner, convert, spent
                )
