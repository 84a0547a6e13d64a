"""An author's own conversation as batches. Nothing is added to it, so it has no tags."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count

from haymow.conformance._conversations._batches import Batch, Kind, Origin, id_of, text_in
from haymow.messages import Message, Part, Role, Text


def batches_of(messages: Sequence[Message]) -> list[Batch]:
    uses = Counter((part.type, _key(part)) for it in messages for part in it.content)
    batches, places, turn = [], count(), 0
    for number, (kind, group) in enumerate(_groups(messages)):
        turn += kind in (Kind.REQUEST, Kind.INSTRUCTIONS)
        origins = []
        for message, place in zip(group, places, strict=False):
            for part in message.content:
                key = _key(part) if uses[part.type, _key(part)] == 1 else None
                origins.append(Origin(None, key, part, message, number, place, len(text_in(part))))
        size = sum([origin.size for origin in origins])
        batches.append(Batch(kind, number, turn, tuple(group), tuple(origins), size))
    return batches


def _key(part: Part) -> str | None:
    return part.text if type(part) is Text else id_of(part)


def _groups(messages: Sequence[Message]) -> Iterator[tuple[Kind, list[Message]]]:
    """Split wherever an agent could read its view. Calls that are open at the end are left out."""
    group: list[Message] = []
    for message, following in zip(messages, [*messages[1:], None], strict=False):
        group.append(message)
        kind = _kind(message)
        if following and _kind(following) is kind:
            continue
        awaits_results = any(it.calls for it in group) or (
            following and _kind(following) is Kind.ROUND
        )
        if kind is not Kind.ANSWER or not awaits_results:
            yield kind, group
            group = []


def _kind(message: Message) -> Kind:
    """The kind of a batch that ends in this message."""
    if message.results or message.role is Role.TOOL:
        return Kind.ROUND
    if message.role is Role.SYSTEM or {part.type for part in message.content} == {"tools"}:
        return Kind.INSTRUCTIONS
    return Kind.REQUEST if message.role is Role.USER else Kind.ANSWER
