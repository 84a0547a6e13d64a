"""Runs components. This is the only package that imports wasmtime."""

import importlib
from typing import TYPE_CHECKING

from haymow.host._budget import MemoryBudget
from haymow.host._buffers import strings_in, to_messages, to_wit
from haymow.host._component import Component, asking, stage_of
from haymow.host._context import Context, check_key
from haymow.host._grants import Env, Grants, Limits, Mount, Mounts, grant
from haymow.host._marks import ERASED, bare_mark, call_mark, escaped, is_hidden, shown, unmarked
from haymow.host._model_calls import (
    AsyncCall,
    Call,
    CallRecord,
    Instructions,
    Request,
    Reveal,
    Revealer,
    RevealRules,
    begin_call,
    read_for,
    record_of,
)
from haymow.host._questions import (
    Answerer,
    Model,
    Question,
    answer_message,
    check_model,
    questions_in,
)
from haymow.host._runtime import (
    InProcessProgram,
    Instance,
    LiveContext,
    NoCheckpointError,
    Reading,
    Stage,
    new_secret,
    renumber,
)

if TYPE_CHECKING:
    from haymow.host._cache import cache_entries, cache_folder, why_untrusted
    from haymow.host._runtime import (
        Inspection,
        MissingImportError,
        Program,
        TypeMismatchError,
        examine,
        program_for,
    )
    from haymow.host._sandbox import (
        HostExhaustedError,
        MovedClock,
        guest_date_ns,
        guest_monotonic_ns,
    )
else:

    def __getattr__(name):
        # These names need wasmtime, which a policy with no sandbox should not wait for.
        for module in ("_runtime", "_cache", "_sandbox") if name in __all__ else ():
            if found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "ERASED",
    "Answerer",
    "AsyncCall",
    "Call",
    "CallRecord",
    "Component",
    "Context",
    "Env",
    "Grants",
    "HostExhaustedError",
    "InProcessProgram",
    "Inspection",
    "Instance",
    "Instructions",
    "Limits",
    "LiveContext",
    "MemoryBudget",
    "MissingImportError",
    "Model",
    "Mount",
    "Mounts",
    "MovedClock",
    "NoCheckpointError",
    "Program",
    "Question",
    "Reading",
    "Request",
    "Reveal",
    "RevealRules",
    "Revealer",
    "Stage",
    "TypeMismatchError",
    "answer_message",
    "asking",
    "bare_mark",
    "begin_call",
    "cache_entries",
    "cache_folder",
    "call_mark",
    "check_key",
    "check_model",
    "escaped",
    "examine",
    "grant",
    "guest_date_ns",
    "guest_monotonic_ns",
    "is_hidden",
    "new_secret",
    "program_for",
    "questions_in",
    "read_for",
    "record_of",
    "renumber",
    "shown",
    "stage_of",
    "strings_in",
    "to_messages",
    "to_wit",
    "unmarked",
    "why_untrusted",
]
