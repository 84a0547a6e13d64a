"""How a check is declared."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

from haymow.conformance._contract import Basis, Check, Level
from haymow.conformance._trial import CheckRun


@dataclass(frozen=True)
class Procedure:
    """A check and its code, which raises one of the contract's errors, or passes with a remark."""

    check: Check
    perform: Callable[[CheckRun], str | None]


def procedures_in(*modules: ModuleType) -> list[Procedure]:
    """Return the checks that these modules define, in order."""
    return [it for module in modules for it in vars(module).values() if isinstance(it, Procedure)]


def check(
    id: str, level: Level, requirement: str, reason: str, basis: Basis = "agents"
) -> Callable[[Callable[[CheckRun], str | None]], Procedure]:
    return lambda perform: Procedure(Check(id, level, basis, requirement, reason), perform)
