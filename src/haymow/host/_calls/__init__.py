"""The two ways of calling a guest: through the bridge, and directly with wasmtime-py's values."""

from haymow.host._calls._bridged import BridgedCalls, CallsForChanges
from haymow.host._calls._direct import DirectCalls
from haymow.host._calls._protocol import Calls, Convert, RefusedError

__all__ = ["BridgedCalls", "Calls", "CallsForChanges", "Convert", "DirectCalls", "RefusedError"]
