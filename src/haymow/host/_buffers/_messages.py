"""Converts between `Message` objects and WIT values, with a fast path for one plain text."""

from _haymow_wire import Fields, WitValue, has_final, lift, lower
from haymow.errors import MessageError
from haymow.messages import Message, Model, Text, text_message


def to_wit(message: Message, version: str) -> WitValue:
    content = message.content
    if len(content) == 1 and has_final(version):
        part = content[0]
        is_bare = not (part.extra or message.extra or message.labels) and message.principal is None
        if is_bare and type(part) is Text:
            return message.role._value_, (("text", part.text),), message.final
    return lower(_fields(message), version)


def _fields(model: Model) -> Fields:
    """Return a model's fields as `model_dump` does, but without copying large JSON values."""
    fields = dict(model.__dict__)
    for name in ("content", "tools"):
        if name in fields:
            fields[name] = list(map(_fields, fields[name]))
    return fields


def to_messages(raws: list[WitValue], version: str) -> list[Message]:
    if not has_final(version):
        return [_to_message(raw, version) for raw in raws]
    return [
        text_message(raw[0], raw[1][0][1], raw[2])
        if len(raw[1]) == 1 and raw[1][0][0] == "text"
        else _to_message(raw, version)
        for raw in raws
    ]


def _to_message(raw: WitValue, version: str) -> Message:
    try:
        return Message.model_validate(lift(raw, version))
    except MessageError:  # The component damaged an envelope.
        return Message.model_validate(lift(raw, version, envelopes=False))
