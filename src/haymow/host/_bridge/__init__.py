"""The WebAssembly that is generated around a guest, to trade flat buffers with the host."""

from haymow.host._bridge._arena import ARENA_FULL, SCRATCH
from haymow.host._bridge._caller import NEW, REFUSED, SLICE_SECONDS
from haymow.host._bridge._proxy import PROXY_BASE, PROXY_IMPORT
from haymow.host._bridge._wrapping import BRIDGE_EXPORT, MODULE_IMPORT, wrapping

__all__ = [
    "ARENA_FULL",
    "BRIDGE_EXPORT",
    "MODULE_IMPORT",
    "NEW",
    "PROXY_BASE",
    "PROXY_IMPORT",
    "REFUSED",
    "SCRATCH",
    "SLICE_SECONDS",
    "wrapping",
]
