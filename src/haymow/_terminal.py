"""Text for a terminal: other people's made safe to print, and sizes for people to read."""

import re

# Controls but tab and newline, the marks that reorder a line, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out each character that could steer a terminal or forge a line of a log."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def size_text(size: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >= 1 << shift:
            return f"{size / (1 << shift):.4g} {unit}"
    return f"{size} bytes"
