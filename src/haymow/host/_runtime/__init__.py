"""From a binary or a policy to a running component: programs, instances, and stacks of them."""

import importlib
from typing import TYPE_CHECKING

from haymow.host._runtime._live_context import LiveContext
from haymow.host._runtime._policy import InProcessProgram
from haymow.host._runtime._protocol import Instance, NoCheckpointError, renumber
from haymow.host._runtime._reading import LastCall, Reading
from haymow.host._runtime._stage import Stage
from haymow.host._runtime._wiring import new_secret

if TYPE_CHECKING:
    from haymow.host._runtime._inspection import Inspection, examine
    from haymow.host._runtime._program import (
        MissingImportError,
        Program,
        TypeMismatchError,
        program_for,
    )
else:

    def __getattr__(name):
        # These modules import wasmtime, which a policy with no sandbox should not wait for.
        for module in ("_program", "_inspection") if name in __all__ else ():
            if found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "InProcessProgram",
    "Inspection",
    "Instance",
    "LastCall",
    "LiveContext",
    "MissingImportError",
    "NoCheckpointError",
    "Program",
    "Reading",
    "Stage",
    "TypeMismatchError",
    "examine",
    "new_secret",
    "program_for",
    "renumber",
]
