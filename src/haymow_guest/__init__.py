"""Write a context component in plain Python. Standard library only.

The same policy builds for every interface version, and runs under pytest with no build.
"""

from haymow_guest._context import Context, ErrorCode, Filter, Rejected, reject
from haymow_guest._message import Message, Role
from haymow_guest._parts import (
    Blob,
    Link,
    Opaque,
    Part,
    Reasoning,
    Resource,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Tools,
)
from haymow_guest._settings import setting
from haymow_guest._shorten import shorten
from haymow_guest._steps import Step, Steps
from haymow_guest._tokens import estimate_tokens

# isort: split
# For the host, to run a policy in its own process. Only what `__all__` lists is public.
from haymow_guest._hosting import (
    InProcess as InProcess,
    PolicyError as PolicyError,
    check_policy as check_policy,
    find_policy as find_policy,
)

__all__ = [
    "Blob",
    "Context",
    "ErrorCode",
    "Filter",
    "Link",
    "Message",
    "Opaque",
    "Part",
    "Reasoning",
    "Rejected",
    "Resource",
    "Role",
    "Step",
    "Steps",
    "Text",
    "Tool",
    "ToolCall",
    "ToolResult",
    "Tools",
    "estimate_tokens",
    "reject",
    "setting",
    "shorten",
]
