"""`wrap` behind a port."""

from haymow._extras import needs_extra

with needs_extra("serve"):
    from haymow._serve._server import Settings, serve

__all__ = ["Settings", "serve"]
