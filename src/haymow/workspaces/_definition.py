"""What a workspace declares, which it shares with all its instances."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from haymow.workspaces._handlers import Handler
from haymow.workspaces._inputs import Input


@dataclass(frozen=True, eq=False)
class Definition:
    """A workspace's actions, outputs and inputs. Decorators may add more even after an `open`."""

    type: str
    render: Callable[[Any], str] | None
    actions: dict[str, Handler] = field(default_factory=dict)
    outputs: dict[str, Handler] = field(default_factory=dict)
    inputs: dict[str, Input] = field(default_factory=dict)
