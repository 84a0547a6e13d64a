"""How a message says that some of it is missing, and where the rest can be found."""

from _haymow_wire.refs import ref_at


def shortened(position: int, tokens: int | None = None) -> str:
    size = f" from {tokens:,} tokens" if tokens else ""
    return f"[Shortened{size}. ref: {ref_at(position)}]"


def cleared(position: int) -> str:
    return f"[Cleared. ref: {ref_at(position)}]"
