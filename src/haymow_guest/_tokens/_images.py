"""What an image costs, by the size in pixels that its header states."""

import base64
import re
import struct
from collections.abc import Callable

# Claude counts a token for each patch, after it has scaled the image down to these limits. Other
# providers count about as much or less for a screenshot.
_PATCH = 28
_LONGEST_EDGE = 2576
_MOST = 4784
_LEAST = 85  # OpenAI's models that count by tiles charge this for any image.

# A data URI's header if there is one, and then the base64 of one of the four signatures.
_ENCODED = re.compile(r"((?i:data:[^,]{0,200};base64,))?(?=iVBORw|[/_]9j[/_]|R0lGOD|UklGR)")
_MOST_SEGMENTS = 500
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}  # The JPEG markers that state a size.

_Read = Callable[[int, int], bytes]


def image_tokens(image: bytes | str) -> int | None:
    """Take a file, its base64 or its data URI. Return None unless it is PNG, JPEG, GIF or WebP."""
    if isinstance(image, bytes):
        return _tokens(lambda at, size: image[at : at + size])
    if not (header := _ENCODED.match(image)):
        return None

    def read(at: int, size: int) -> bytes:
        """Decode only the groups of four characters that hold these bytes."""
        start = header.end() + at // 3 * 4
        text = image[start : start + (size // 3 + 2) * 4]
        return base64.b64decode(text + "==", b"-_")[at % 3 : at % 3 + size]

    return _tokens(read)


def longest_edge(image: bytes) -> int:
    """In pixels, or 0 if the header does not say."""
    try:
        return max(_size(lambda at, size: image[at : at + size]))
    except struct.error:
        return 0


def _tokens(read: _Read) -> int | None:
    try:
        width, height = _size(read)
    except (struct.error, ValueError):  # The header is cut short, or is not base64.
        return None
    if not (width and height):
        return None
    longest = max(width, height, _LONGEST_EDGE)
    across, down = (-(-side * _LONGEST_EDGE // (longest * _PATCH)) for side in (width, height))
    return max(_LEAST, min(across * down, _MOST))


def _size(read: _Read) -> tuple[int, ...]:
    head = read(0, 30)
    if head.startswith(b"\x89PNG\r\n\x1a\n") and head[12:16] == b"IHDR":
        return struct.unpack_from(">II", head, 16)
    # A text may start with this signature too, but has no zero byte so early.
    if head.startswith((b"GIF87a", b"GIF89a")) and b"\0" in head:
        return struct.unpack_from("<HH", head, 6)
    if head.startswith(b"RIFF") and head[8:12] == b"WEBP":
        return _webp_size(head)
    return _jpeg_size(read) if head.startswith(b"\xff\xd8") else (0, 0)


def _webp_size(head: bytes) -> tuple[int, ...]:
    kind = head[12:16]
    if kind == b"VP8 " and head[23:26] == b"\x9d\x01\x2a":
        return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", head, 26))
    if kind == b"VP8L" and head[20:21] == b"\x2f":
        (bits,) = struct.unpack_from("<I", head, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    if kind == b"VP8X":
        sides = struct.unpack_from("3s3s", head, 24)
        return tuple(int.from_bytes(side, "little") + 1 for side in sides)
    return 0, 0


def _jpeg_size(read: _Read) -> tuple[int, ...]:
    """Step from segment to segment, so that the size of a thumbnail inside one is passed over."""
    at = 2
    for _ in range(_MOST_SEGMENTS):
        start, marker, length, height, width = struct.unpack(">BBHxHH", read(at, 9))
        if start != 0xFF:
            break
        if marker in _FRAMES:
            return width, height
        at += 1 if marker == 0xFF else 2 + length  # A marker may be padded with 0xFF.
    return 0, 0
