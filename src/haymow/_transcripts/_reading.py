"""From one conversation's JSON to messages, each with the place that it came from."""

from dataclasses import dataclass, replace
from typing import Any

from _haymow_wire import marks
from haymow._conversion import ItemError, kind_of
from haymow._transcripts._dialects import DIALECTS, Items, dialect_of, with_one_call_id
from haymow._transcripts._formats import FORMATS
from haymow._transcripts._recognise import MixedFormatsError, recognise
from haymow._transcripts._unsupported import refuse_unsupported
from haymow.errors import MessageError
from haymow.formats import anthropic
from haymow.messages import Message

READABLE = (*FORMATS, *DIALECTS)


@dataclass(frozen=True)
class Transcript:
    """One conversation, and where it was found."""

    messages: list[Message]
    name: str
    places: list[str]
    format: str = "haymow"
    """The one that it was decoded as."""
    exported: "Transcript | None" = None
    """The rows as `threads export` wrote them, answers included, if they are not the messages."""

    def where(self, index: int) -> str:
        """Name the place that one of the messages came from, for an error."""
        return f"{self.name}, {self.places[index]}"


def decode(body: dict[str, Any], items: Items, name: str, format: str | None) -> Transcript:
    """Without a `format`, recognise it."""
    dialect = dialect_of(items)
    if not dialect:
        refuse_unsupported(body, items)
    if format is None:
        format = dialect or _recognise(body, items)
    # Every format would misread a log or a dump, but Ollama's messages are OpenAI's too.
    elif dialect not in (None, format, "ollama"):
        raise MessageError(f"its format is {dialect}, not {format}. Leave out --from.")
    elif format != "anthropic" and body.get("system") and _fits(body, items) == "anthropic":
        raise MessageError(f'{format} has no "system" beside the messages. Try --from anthropic.')
    if format in DIALECTS:
        items, format = DIALECTS[format].translate(items), DIALECTS[format].into
    messages, places = _decode(body, items, format)
    return _history_in(Transcript(messages, name, places, format))


def _history_in(file: Transcript) -> Transcript:
    """An export has the answers to its policy's questions, which nobody said."""
    labels = {label for message in file.messages for label in message.labels}
    if all(marks.escape(label) == label for label in labels):
        return file
    # Imported here, so that no other file waits for the stores.
    from haymow.threads import history_of

    history = history_of(file.messages)
    places = [file.places[index] for index in history]
    return replace(file, messages=[*history.values()], places=places, exported=file)


def _recognise(body: dict[str, Any], items: Items) -> str:
    try:
        return recognise(body, items)
    except MixedFormatsError as error:
        if able := [format for format in error.formats if _can_read(body, items, format)]:
            advice = f"Name the format with --from. It can be read as {' or '.join(able)}."
        else:
            advice = "Neither can read all of it, so write its messages in one format."
        raise MessageError(f"{error} {advice}") from None


def _fits(body: dict[str, Any], items: Items) -> str | None:
    try:
        format = recognise(body, items)
    except MessageError:
        return None
    return format if _can_read(body, items, format) else None


def _can_read(body: dict[str, Any], items: Items, format: str) -> bool:
    try:
        _decode(body, items, format)
    except MessageError:
        return False
    return True


def _decode(body: dict[str, Any], items: Items, format: str) -> tuple[list[Message], list[str]]:
    if format == "anthropic":
        return _decode_anthropic(body, items)
    prompts = ("system", "instructions") if "input" in body else ("system",)
    found = [(f'"{key}"', body[key]) for key in prompts if body.get(key)]
    for place, prompt in found:
        if not isinstance(prompt, str):
            raise MessageError(f"{place} must be a string in {format}, not {kind_of(prompt)}.")
    data = [with_one_call_id(item) if format == "openai_chat" else item for _, item in items]
    try:
        messages = FORMATS[format].decode(data)
    except ItemError as error:
        raise MessageError(f"{items[error.index][0]}: {error.cause}") from None
    opening = [Message.system(prompt) for _, prompt in found]
    return opening + messages, [place for place, _ in found + items]


def _decode_anthropic(body: dict[str, Any], items: Items) -> tuple[list[Message], list[str]]:
    system = {"system": body["system"]} if body.get("system") is not None else {}
    try:
        messages = anthropic.decode({**system, "messages": [item for _, item in items]})
    except ItemError as error:
        raise MessageError(f"{items[error.index][0]}: {error.cause}") from None
    # One of its turns may be several messages.
    places = [place for place, item in items for _ in anthropic.decode([item])]
    return messages, ['"system"'] * len(system) + places
