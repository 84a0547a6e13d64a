"""A conversation in steps, which can be evicted without breaking a provider's rules."""

from haymow_guest._steps._steps import Step, Steps
from haymow_guest._steps._thinking import BoundThinking

__all__ = ["BoundThinking", "Step", "Steps"]
