"""Run WebAssembly context components as native Python objects."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from haymow._comparison import Comparison, Measures, compare
    from haymow._loading import load
    from haymow._wrap import wrap
    from haymow.errors import (
        BusyError,
        ClosedError,
        ConflictError,
        ContextError,
        ErrorCode,
        HaymowError,
        LimitError,
        LoadError,
        MessageError,
        MessageNotFoundError,
        PushError,
        StoreError,
        ThreadNotFoundError,
        TrapError,
        UnexpectedMessageTypeError,
        WithheldError,
    )
    from haymow.host import AsyncCall, Call, CallRecord, Component, Context, Limits, Mount
    from haymow.messages import (
        Blob,
        Link,
        Message,
        Opaque,
        Part,
        Reasoning,
        Resource,
        Role,
        Text,
        Tool,
        ToolCall,
        ToolResult,
        Tools,
        Usage,
    )
    from haymow.threads import (
        AsyncThread,
        AsyncThreads,
        CallbackStore,
        Store,
        Thread,
        ThreadInfo,
        Threads,
        recall_tool,
    )
else:
    _PACKAGES = ("adapters", "conformance", "formats", "threads", "turns", "workspaces")
    # Where the names of `__all__` come from, lowest layer first.
    _LAYERS = ("errors", "messages", "host", "_loading", "threads", "_wrap", "_comparison")

    def __getattr__(name):
        # Nothing is imported until it is used. So a program waits only for what it needs, and the
        # build hook can import `haymow.authoring` where wasmtime and pydantic are not installed.
        if name in _PACKAGES or name in _LAYERS:
            return importlib.import_module(f"haymow.{name}")
        for layer in _LAYERS if name in __all__ else ():
            module = importlib.import_module(f"haymow.{layer}")
            if name in module.__all__:
                return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module 'haymow' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})


__all__ = [
    "AsyncCall",
    "AsyncThread",
    "AsyncThreads",
    "Blob",
    "BusyError",
    "Call",
    "CallRecord",
    "CallbackStore",
    "ClosedError",
    "Comparison",
    "Component",
    "ConflictError",
    "Context",
    "ContextError",
    "ErrorCode",
    "HaymowError",
    "LimitError",
    "Limits",
    "Link",
    "LoadError",
    "Measures",
    "Message",
    "MessageError",
    "MessageNotFoundError",
    "Mount",
    "Opaque",
    "Part",
    "PushError",
    "Reasoning",
    "Resource",
    "Role",
    "Store",
    "StoreError",
    "Text",
    "Thread",
    "ThreadInfo",
    "ThreadNotFoundError",
    "Threads",
    "Tool",
    "ToolCall",
    "ToolResult",
    "Tools",
    "TrapError",
    "UnexpectedMessageTypeError",
    "Usage",
    "WithheldError",
    "compare",
    "load",
    "recall_tool",
    "wrap",
]
