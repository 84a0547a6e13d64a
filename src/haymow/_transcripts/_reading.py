"""From a file's bytes to messages, each with the place that it came from."""

import re
from dataclasses import dataclass
from typing import Any

from haymow._conversion import ItemError, kind_of
from haymow._transcripts._formats import FORMATS
from haymow._transcripts._json_values import json_values
from haymow._transcripts._recognise import recognise
from haymow.errors import MessageError
from haymow.formats import anthropic
from haymow.messages import Message


@dataclass(frozen=True)
class Transcript:
    """What a file held."""

    messages: list[Message]
    name: str
    places: list[str]

    def where(self, index: int) -> str:
        """Name the place that one of the messages came from, for an error."""
        return f"{self.name}, {self.places[index]}"


def parse_transcript(data: bytes, name: str, format: str | None = None) -> Transcript:
    """Without a `format`, recognise it. A `MessageError` names the place and the cause."""
    try:
        body, items = _unwrap(list(json_values(data)))
        for _, item in items:
            if isinstance(item, dict) and isinstance(item.get("role"), str):
                item["role"] = item["role"].strip().lower()
        messages, places = _decode(body, items, format or recognise(body, items))
    except MessageError as error:
        joint = ", " if re.match(r"(line|message) \d", str(error)) else ": "
        raise MessageError(f"{name}{joint}{error}") from None
    return Transcript(messages, name, places)


def _unwrap(values: list[tuple[int, Any]]) -> tuple[dict[str, Any], list[tuple[str, Any]]]:
    """Return the request or response around the messages, if any, and each with its place."""
    if not values:
        raise MessageError('it is empty. A transcript can be {"role": "user", "content": "Hi"}.')
    held = [_messages_in(value) for _, value in values]
    if len(values) == 1 and held[0] is not None:
        body = values[0][1] if isinstance(values[0][1], dict) else {}
        return body, [(f"message {number}", item) for number, item in enumerate(held[0], 1)]
    for (line, _), messages in zip(values, held, strict=True):
        if messages is not None:
            raise MessageError(
                f"line {line}: this is a whole conversation, and the file holds more. "
                "Give one conversation, or one message to a line."
            )
    return {}, [(f"line {line}", value) for line, value in values]


def _messages_in(value: Any) -> list[Any] | None:
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    if "role" in value:
        return None
    if isinstance(value.get("choices"), list):
        return [c.get("message") if isinstance(c, dict) else c for c in value["choices"][:1]]
    if value.get("object") in ("response", "response.compaction"):
        key = "output"
    elif "messages" in value:
        key = "messages"
    elif "input" in value and "type" not in value:
        key = "input"
    else:
        return None
    messages = value.get(key)
    if key == "input" and isinstance(messages, str):
        return [{"role": "user", "content": messages}]
    if not isinstance(messages, list):
        raise MessageError(f'"{key}" must be a list, not {kind_of(messages)}.')
    return messages


def _decode(
    body: dict[str, Any], items: list[tuple[str, Any]], format: str
) -> tuple[list[Message], list[str]]:
    places, data = [place for place, _ in items], [item for _, item in items]
    system = {}
    if format == "anthropic":
        system = {"system": body["system"]} if "system" in body else {}
    elif body.get("system"):
        raise MessageError(f'{format} has no "system" beside the messages. Try --from anthropic.')
    if body.get("instructions") and "input" in body:
        places.insert(0, '"instructions"')
        data.insert(0, {"role": "system", "content": body["instructions"]})
    try:
        messages = FORMATS[format].decode({**system, "messages": data} if system else data)
    except ItemError as error:
        raise MessageError(f"{places[error.index]}: {error.cause}") from None
    if format == "anthropic":  # One of its turns may be several messages.
        counts = [len(anthropic.decode([item])) for item in data]
        places = [place for place, count in zip(places, counts, strict=True) for _ in range(count)]
        places[:0] = ['"system"'] * len(system)
    return messages, places
