"""One message model for every interface version and every provider."""

from haymow.messages._message import (
    Message,
    MessageLike,
    Role,
    as_message,
    as_messages,
    text_message,
)
from haymow.messages._model import Model, compact
from haymow.messages._parts import (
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
from haymow.messages._usage import Usage

__all__ = [
    "Blob",
    "Link",
    "Message",
    "MessageLike",
    "Model",
    "Opaque",
    "Part",
    "Reasoning",
    "Resource",
    "Role",
    "Text",
    "Tool",
    "ToolCall",
    "ToolResult",
    "Tools",
    "Usage",
    "as_message",
    "as_messages",
    "compact",
    "text_message",
]
