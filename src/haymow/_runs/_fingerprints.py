"""Recognising a message that is sent again, by its framework's name for it or by its content.

A chat front end sends back what its user saw, which is seldom the stored message. So the content's
hashes leave out ids, reasoning, `extra` and white space.
"""

import json
from collections.abc import Hashable, Iterable, Iterator, Mapping

from _haymow_wire.quirks import quirks_of
from haymow._frameworks import from_json
from haymow.messages import Blob, Link, Message, Opaque, Part, Resource, Role, Text

Fingerprint = tuple[int, ...]
"""The hashes of one text, call or result. Two fingerprints match if they share any hash."""


def name_of(message: Message) -> Hashable | None:
    """Return what identifies a message to the framework that wrote it, if anything does."""
    for key, fields in message.extra.items():
        if not isinstance(fields, Mapping):
            continue
        quirks = quirks_of(key)
        if quirks.id_field:
            return fields.get(quirks.id_field)
        if any(origin := tuple(map(fields.get, quirks.origin_fields))):
            return message.role, *origin
        if quirks.sender_field and message.role is Role.ASSISTANT:
            return fields.get(quirks.sender_field), said(message)
    return None


def said(message: Message) -> int | None:
    """The hash of a message's role, text and media, if it has any."""
    # A user's opaque part counts, since it may be an uploaded file. The model's opaque parts are
    # its provider's records, which a client does not send back.
    parts = [p for p in message.content if message.role is Role.USER or not isinstance(p, Opaque)]
    content = _content(parts)
    return hash((message.role, content)) if any(content) else None


def fingerprints(message: Message) -> Iterator[Fingerprint]:
    if (text := said(message)) is not None:
        yield (text,)
    for call in message.calls:
        # The id is left out, because few-shot examples that are built for each run get new ids.
        arguments = json.dumps(from_json(call.arguments.strip() or "{}"), sort_keys=True)
        yield (hash(("call", call.name, arguments)),)
    for result in message.results:
        by_content = hash(("result", _content(result.content), result.structured))
        yield (by_content, hash(("answers", result.call_id))) if result.call_id else (by_content,)


def _content(parts: Iterable[Part]) -> tuple[str, tuple[Hashable, ...]]:
    words: list[str] = []
    media: list[Hashable] = []
    for part in parts:
        match part:
            case Text():
                words += part.text.split()
            case Blob():
                media.append(part.data)
            case Link():
                media.append(part.uri)
            case Resource() | Opaque():
                media.append(part)
    return "".join(words), tuple(media)
