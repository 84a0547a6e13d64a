"""Implements `haymow:checkpoint/state` in a built policy. Only a guest ever loads a pickle."""

from haymow_guest._checkpoints._exports import ExportedState
from haymow_guest._checkpoints._module_state import ModuleState

__all__ = ["ExportedState", "ModuleState"]
