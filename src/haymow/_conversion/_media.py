"""Images, sounds and files: as providers spell them, and what stands in where one cannot go."""

import base64
import re
from typing import Any

from _haymow_wire.values import to_base64
from haymow._conversion._editing import entry_of, with_entry
from haymow._conversion._extra import Extras
from haymow._conversion._report import EncodeReport
from haymow.messages import Blob, Link, Opaque, Part, Reasoning, Resource, Text, Tools

# The types of image that OpenAI and Anthropic both take.
IMAGES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
ANY_IMAGE = "image/*"
PDF = "application/pdf"
UNKNOWN = "application/octet-stream"

_AUDIO_TYPES = {"wav": "audio/wav", "mp3": "audio/mpeg"}
_ALIASES = {"image/jpg": "image/jpeg", "audio/mp3": "audio/mpeg", "audio/x-wav": "audio/wav"}
_SIGNATURES = {
    rb"\x89PNG\r\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
    rb"RIFF....WAVE": "audio/wav",
    rb"ID3|\xff[\xfb\xf3\xf2]": "audio/mpeg",
    rb"%PDF-": PDF,
    # Few providers take the rest. They are listed because they are often mislabelled.
    rb"BM....\0\0\0\0": "image/bmp",
    rb"II\*\0|MM\0\*": "image/tiff",
    rb"....ftyphei[cx]": "image/heic",
    rb"....ftypavif": "image/avif",
    rb"fLaC\0": "audio/flac",
    rb"OggS\0": "audio/ogg",
}
_SUFFIXES = {r"png|jpe?g|gif|webp": ANY_IMAGE, r"pdf": PDF}


def from_base64(text: object) -> bytes | None:
    """Return the bytes, if encoding them gives this very text again."""
    if not isinstance(text, str):
        return None
    try:
        data = base64.b64decode(text)
    except ValueError:
        return None
    return data if to_base64(data) == text else None


def from_url(url: str, mime_type: str = "") -> Blob | Link:
    header = re.match(r"data:([^,]*);base64,", url)
    if header and (data := from_base64(url[header.end() :])) is not None:
        return Blob(data=data, mime_type=header[1])
    return Link(uri=url, mime_type=mime_type)


def to_url(part: Blob | Link) -> str:
    if isinstance(part, Link):
        return part.uri
    return f"data:{part.mime_type};base64,{to_base64(part.data)}"


def from_file_data(text: str) -> tuple[Blob | Link, bool]:
    """Read OpenAI's `file_data`, and say whether it was bare base64 instead of a data URL."""
    data = from_base64(text)
    if data is None:
        return from_url(text), False
    return Blob(data=data, mime_type=_sniff(data)), True


def to_file_data(part: Blob | Link, bare: bool) -> str:
    return to_base64(part.data) if bare and isinstance(part, Blob) else to_url(part)


def audio_type(format: str) -> str:
    return _AUDIO_TYPES.get(format, f"audio/{format}")


def audio_format(mime_type: str) -> str:
    return "mp3" if mime_type == "audio/mpeg" else mime_type.removeprefix("audio/")


def is_image(part: Blob | Link) -> bool:
    if isinstance(part, Blob):
        return part.mime_type in IMAGES
    return is_web(part) and (part.mime_type in IMAGES or part.mime_type == ANY_IMAGE)


def is_web(link: Link) -> bool:
    return link.uri.startswith(("https://", "http://"))


def _sniff(data: bytes) -> str:
    found = (kind for start, kind in _SIGNATURES.items() if re.match(start, data, re.DOTALL))
    return next(found, UNKNOWN)


def _guess(uri: str) -> str:
    path = re.split(r"[?#]", uri, maxsplit=1)[0].lower()
    return next((kind for end, kind in _SUFFIXES.items() if re.search(rf"\.({end})$", path)), "")


def identified(part: Part) -> Part:
    """Return a resource as its body, and media with the type that a provider would call it."""
    if isinstance(part, Resource):
        if part.text is not None:
            return Text(text=part.text)
        if part.data is None:
            part = Link(uri=part.uri, name=part.name or part.title, mime_type=part.mime_type)
        else:
            part = Blob(data=part.data, mime_type=part.mime_type)
    if isinstance(part, Link) and isinstance(inline := from_url(part.uri), Blob):
        part = inline
    if not isinstance(part, Blob | Link):
        return part
    stated = part.mime_type.partition(";")[0].strip().lower()
    if stated in ("", UNKNOWN):
        # Hayride's blobs have no type at all.
        stated = _sniff(part.data) if isinstance(part, Blob) else _guess(part.uri)
    stated = _ALIASES.get(stated, stated)
    return part if stated == part.mime_type else part.model_copy(update={"mime_type": stated})


def with_true_type(part: Part, extras: Extras, report: EncodeReport) -> Part:
    """Return inline media under the type of its bytes, where they plainly say another."""
    if part.type not in ("blob", "link", "resource"):
        return part
    blob = identified(part)
    # Only known media types are corrected. A text file, say, may happen to start with "ID3".
    if not isinstance(blob, Blob) or blob.mime_type not in (ANY_IMAGE, *_SIGNATURES.values()):
        return part
    stated, entry = blob.mime_type, entry_of(part, extras)
    if isinstance(part, Blob) and entry.get("type") == "image" and part.mime_type in _ALIASES:
        stated = part.mime_type  # `encode` would send the alias, such as image/jpg, as it is.
    actual = _sniff(blob.data)
    if actual in (stated, UNKNOWN):
        return part
    report.changed(f"wrote {stated} content as {actual}, which is what its bytes are")
    corrected = Blob(data=blob.data, mime_type=actual)
    if entry and actual in IMAGES and stated.startswith("image/"):
        # It is still an image, so its block's other fields still apply.
        return with_entry(corrected, extras, _replaced(entry, stated, actual))
    return corrected


def _replaced(value: Any, old: str, new: str) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(item, old, new) for key, item in value.items()}
    return new if value == old else value


def stand_in(part: Part, place: str, report: EncodeReport) -> Text | None:
    """Return the text that replaces a part which the target cannot take here, if there is one."""
    if isinstance(part, Link) and not part.uri.startswith("data:"):
        report.changed(f"wrote a link in {place} as text")
        return Text(text=" ".join(filter(None, (part.name, part.uri, part.description))))
    if isinstance(part, Blob) and re.match(r"text/|application/(json|xml)$", part.mime_type):
        try:
            return Text(text=part.data.decode())
        except UnicodeDecodeError:
            pass
    if isinstance(part, Opaque):
        report.left_out_opaque(part)
    elif isinstance(part, Reasoning):
        report.left_out("reasoning")
    elif isinstance(part, Tools):
        report.left_out("tool definitions, which belong in the request's tools")
    else:
        report.left_out(f"{getattr(part, 'mime_type', '') or 'untyped'} content in {place}")
    return None
