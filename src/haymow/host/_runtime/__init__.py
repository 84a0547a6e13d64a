"""From a binary to a running component: programs, instances, and stacks of them."""

from haymow.host._runtime._inspection import Inspection, examine
from haymow.host._runtime._instance import ComponentInstance
from haymow.host._runtime._live_context import LiveContext
from haymow.host._runtime._program import (
    MissingImportError,
    Program,
    TypeMismatchError,
    program_for,
)
from haymow.host._runtime._stage import Stage

__all__ = [
    "ComponentInstance",
    "Inspection",
    "LiveContext",
    "MissingImportError",
    "Program",
    "Stage",
    "TypeMismatchError",
    "examine",
    "program_for",
]
