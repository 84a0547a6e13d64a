"""A built policy's side of `haymow:checkpoint/state`. No pickle is ever loaded outside a guest."""

from haymow_guest._checkpoints._exports import ExportedState
from haymow_guest._checkpoints._module_state import ModuleState

__all__ = ["ExportedState", "ModuleState"]
