"""Files inside messages: data URIs, and the bytes that a model would read as text."""

import base64
import binascii
import codecs
import re
from typing import NamedTuple

_DATA_URI = re.compile(r"data:([^,]{0,200});base64,", re.IGNORECASE)
_TEXT_TYPE = re.compile(
    r"\s*(text/|message/|[^;]*[/+.-](json|jsonl|ndjson|xml|ya?ml|toml|csv|sql|sh|javascript)\b)",
    re.IGNORECASE,
)
_MEDIA_TYPE = re.compile(r"\s*(image|audio|video)/", re.IGNORECASE)
_WIDE = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class File(NamedTuple):
    data: bytes
    mime_type: str = ""

    @property
    def is_pdf(self) -> bool:
        return self.data.startswith(b"%PDF-") or self.mime_type == "application/pdf"

    def read(self) -> tuple[str, str] | None:
        """Its text, and the encoding that gives these bytes again. None for any other file."""
        says_text = bool(_TEXT_TYPE.match(self.mime_type))
        if not says_text and (self.is_pdf or _MEDIA_TYPE.match(self.mime_type)):
            return None
        encoding = _WIDE.get(self.data[:2], "utf-8")
        try:
            text = self.data.decode(encoding)
        except UnicodeDecodeError:
            return (self.data.decode("latin-1"), "latin-1") if says_text else None
        return (text, encoding) if says_text or "\0" not in text else None


def from_base64(text: str, mime_type: str = "") -> File | None:
    try:
        return File(base64.b64decode(text + "==", b"-_"), mime_type)
    except (binascii.Error, ValueError):
        return None


def from_data_uri(uri: str) -> File | None:
    header = _DATA_URI.match(uri)
    return from_base64(uri[header.end() :], header[1]) if header else None
