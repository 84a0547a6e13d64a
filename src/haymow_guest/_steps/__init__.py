"""A conversation in steps, which can be evicted without breaking a provider's rules."""

from haymow_guest._steps._steps import Step, Steps

__all__ = ["Step", "Steps"]
