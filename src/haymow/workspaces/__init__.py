"""Blueprints for one kind of task. Each instance has a thread and a typed memory of its own."""

from haymow.workspaces._instance import Instance
from haymow.workspaces._validation import WorkspaceError
from haymow.workspaces._workspace import Workspace

# isort: split
# For haymow's other packages. Only what `__all__` lists is public.
from haymow.workspaces._handlers import (
    POSITIONAL as POSITIONAL,
    Handler as Handler,
    make_handler as make_handler,
    parameters_of as parameters_of,
    type_hint as type_hint,
    unwrapped as unwrapped,
)
from haymow.workspaces._instance import (
    definition_of as definition_of,
    thread_as_opened as thread_as_opened,
)
from haymow.workspaces._validation import explain_invalid as explain_invalid

__all__ = ["Instance", "Workspace", "WorkspaceError"]
