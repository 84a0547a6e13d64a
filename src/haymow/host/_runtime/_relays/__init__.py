"""Instances that stand between the stages of a stack, to pass marks to and from the host."""

from haymow.host._runtime._relays._finding import FindingRelay
from haymow.host._runtime._relays._passing import (
    HiddenValuesRelay,
    PolicyRelay,
    Relay,
    Report,
    restore_state,
    with_state,
)
from haymow.host._runtime._relays._stepping import StepsRelay

__all__ = [
    "FindingRelay",
    "HiddenValuesRelay",
    "PolicyRelay",
    "Relay",
    "Report",
    "StepsRelay",
    "restore_state",
    "with_state",
]
