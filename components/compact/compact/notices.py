"""The notices that say what was cut from a message, and where the rest can be found."""

from _haymow_wire.refs import ref_at

RECALL = "recall"


def shortened(position: int, tokens: int | None = None, *, has_recall: bool = False) -> str:
    size = f" from {tokens:,} tokens" if tokens else ""
    hint = f" The {RECALL} tool has the rest." if has_recall else ""
    return f"[Shortened{size}.{hint} ref: {ref_at(position)}]"


def cleared(position: int) -> str:
    return f"[Cleared. ref: {ref_at(position)}]"
