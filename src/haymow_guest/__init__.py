"""Write a context component in plain Python. Standard library only.

The same policy builds for every interface version, and runs under pytest with no build.
"""

from haymow_guest._budget import Budget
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
from haymow_guest._questions import Answer, ask, can_ask
from haymow_guest._redactor import Redactor
from haymow_guest._settings import setting
from haymow_guest._shorten import shorten
from haymow_guest._steps import Step, Steps
from haymow_guest._tokens import estimate_tokens

# isort: split
# For the host and the built-ins. Only what `__all__` lists is public.
from haymow_guest._context import marks_of as marks_of
from haymow_guest._files import File as File
from haymow_guest._hosting import (
    InProcess as InProcess,
    PolicyError as PolicyError,
    check_policy as check_policy,
    find_policy as find_policy,
)
from haymow_guest._providers import (
    has_fixed_shape as has_fixed_shape,
    has_thinking as has_thinking,
    without_thinking as without_thinking,
)

__all__ = [
    "Answer",
    "Blob",
    "Budget",
    "Context",
    "ErrorCode",
    "Filter",
    "Link",
    "Message",
    "Opaque",
    "Part",
    "Reasoning",
    "Redactor",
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
    "ask",
    "can_ask",
    "estimate_tokens",
    "reject",
    "setting",
    "shorten",
]
