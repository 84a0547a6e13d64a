"""The contract's types: profiles, checks, and the ways in which a check can end."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

from _haymow_wire import WitValue


class Profile(StrEnum):
    """What a component claims of its view. Each is looser than the one before."""

    LOSSLESS = "lossless"
    SUBSEQUENCE = "subsequence"
    REWRITE = "rewrite"


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNPROVOKED = "unprovoked"
    """The check ran, and the component never got into the situation that it is about."""
    SKIPPED = "skipped"
    """The check does not apply to this version or profile, or another failure is in its way."""
    ERROR = "error"
    """A fault of the suite or of the machine. It says nothing about the component."""


Level = Literal["MUST", "SHOULD"]
Basis = Literal["WIT", "agents"]


@dataclass(frozen=True)
class Check:
    """One clause of the contract.

    `basis` is "WIT" for what the interface itself demands, and "agents" for haymow's reading of
    how agents use it.
    """

    id: str
    level: Level
    basis: Basis
    requirement: str
    reason: str


class RecordedCall(NamedTuple):
    context: str
    method: Literal["new", "push", "messages", "drop"]
    messages: Sequence[WitValue] = ()
    is_refused: bool = False

    def singly(self) -> list["RecordedCall"]:
        """Split a push of several messages, of which only the last can have been refused."""
        accepted = [RecordedCall(self.context, "push", (raw,)) for raw in self.messages[:-1]]
        return [*accepted, self._replace(messages=self.messages[-1:])]


@dataclass(eq=False)
class BreachError(Exception):
    """The component broke the contract. `CheckRun.trial` adds the calls and stderr."""

    problem: str
    diff: list[str] = field(default_factory=list)
    calls: list[str] = field(default_factory=list)
    stderr: str = ""
    # These are all the calls, of which `calls` may show only some.
    script: Sequence[RecordedCall] = ()


class ViewError(BreachError):
    """`Trial.verify` found fault with a view."""


class ProfileError(ViewError):
    """The view is not what the profile claims. A looser profile may allow it."""


class CrashError(BreachError):
    """The component trapped, or ran out of memory."""


class HangError(BreachError):
    """The component ran out of time."""


class BrokenErrorResourceError(BreachError):
    """The component refused, and then trapped when it was asked why."""


class UnprovokedError(Exception):
    """See `Outcome.UNPROVOKED`."""


class TooLargeError(UnprovokedError):
    """The limits do not let the suite send a message."""


class SkippedError(Exception):
    """See `Outcome.SKIPPED`."""
