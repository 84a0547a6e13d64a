"""What holds a guest to its limits: the store, the watchdog, WASI, its output, and its traps."""

from haymow.host._sandbox._callbacks import own_time
from haymow.host._sandbox._clock import MovedClock, guest_date_ns, guest_monotonic_ns
from haymow.host._sandbox._store import Sandbox
from haymow.host._sandbox._traps import HostExhaustedError, cause_of
from haymow.host._sandbox._wasi import Functions, wasi_linker
from haymow.host._sandbox._watchdog import NEVER

__all__ = [
    "NEVER",
    "Functions",
    "HostExhaustedError",
    "MovedClock",
    "Sandbox",
    "cause_of",
    "guest_date_ns",
    "guest_monotonic_ns",
    "own_time",
    "wasi_linker",
]
