"""A Python policy that is ready to run in this process."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from haymow_guest import Context


class PolicyCode(Protocol):
    """One instance's copy of a policy's code."""

    def load(self) -> "type[Context]": ...

    def unload(self) -> None: ...


@dataclass(frozen=True, eq=False)
class InProcessProgram:
    """Takes the place of a compiled `Program`. `copy` is called once for each instance."""

    sha256: str
    version: str
    inner_version: str | None
    copy: Callable[[], PolicyCode]
