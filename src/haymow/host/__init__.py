"""Runs components. This is the only package that imports wasmtime."""

from haymow.host._budget import MemoryBudget
from haymow.host._buffers import strings_in
from haymow.host._cache import cache_entries, cache_folder, why_untrusted
from haymow.host._component import Component, stage_of
from haymow.host._context import Context, live_context_of
from haymow.host._grants import Grants, Limits, Mount, Mounts, grant
from haymow.host._runtime import (
    ComponentInstance,
    Inspection,
    LiveContext,
    MissingImportError,
    Program,
    Stage,
    TypeMismatchError,
    examine,
    program_for,
)
from haymow.host._sandbox import HostExhaustedError

__all__ = [
    "Component",
    "ComponentInstance",
    "Context",
    "Grants",
    "HostExhaustedError",
    "Inspection",
    "Limits",
    "LiveContext",
    "MemoryBudget",
    "MissingImportError",
    "Mount",
    "Mounts",
    "Program",
    "Stage",
    "TypeMismatchError",
    "cache_entries",
    "cache_folder",
    "examine",
    "grant",
    "live_context_of",
    "program_for",
    "stage_of",
    "strings_in",
    "why_untrusted",
]
