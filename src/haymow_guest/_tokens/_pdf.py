"""Counts a PDF's pages, without parsing it."""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

_PAGE = re.compile(rb"/Type\s*+/Page(?![A-Za-z0-9])")
_OBJECT_STREAM = re.compile(rb"/ObjStm.{0,400}?stream\r?\n", re.DOTALL)
_MOST_STREAMS = 2000
_MOST_INFLATED = 32 << 20
_BYTES_PER_PAGE = 50_000  # for a file that is encrypted or damaged


def count_pages(data: bytes) -> int:
    pages = sum(len(_PAGE.findall(objects)) for objects in (data, *_object_streams(data)))
    return pages or len(data) // _BYTES_PER_PAGE + 1


def _object_streams(data: bytes) -> Iterator[bytes]:
    """Since PDF 1.5 the pages' dictionaries may be compressed."""
    room, end = _MOST_INFLATED, 0
    for found in islice(_OBJECT_STREAM.finditer(data), _MOST_STREAMS):
        if found.start() < end:
            continue
        if room <= 0 or (end := data.find(b"endstream", found.end())) < 0:
            return
        with suppress(zlib.error):
            objects = zlib.decompressobj().decompress(data[found.end() : end], room)
            room -= len(objects)
            yield objects
