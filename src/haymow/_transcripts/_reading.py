"""From one conversation's JSON to messages, each with the place that it came from."""

from dataclasses import dataclass, replace
from typing import Any

from _haymow_wire import marks
from haymow._conversion import Format, ItemError, kind_of, member
from haymow._transcripts._dialects import DIALECTS, Items, dialect_of, with_one_call_id
from haymow._transcripts._formats import FORMATS
from haymow._transcripts._recognise import MixedFormatsError, recognise
from haymow._transcripts._unsupported import refuse_unsupported
from haymow.errors import MessageError
from haymow.messages import Message

READABLE = (*FORMATS, *DIALECTS)


@dataclass(frozen=True)
class Transcript:
    """One conversation, and where it was found."""

    messages: list[Message]
    name: str
    places: list[str]
    format: str = "haymow"
    """The format that it was decoded as."""
    exported: "Transcript | None" = None
    """The rows as `threads export` wrote them, answers included, if they are not the messages."""

    def where(self, index: int) -> str:
        """Name the place that one of the messages came from, for an error."""
        return f"{self.name}, {self.places[index]}"

    def is_unconverted(self, view: list[Message], format: str) -> bool:
        """Whether writing this view in this format only gives the conversation back."""
        return view == self.messages and self.format in (format, "haymow", "jsonl")


def decode(body: dict[str, Any], items: Items, name: str, format: str | None) -> Transcript:
    """Decode one conversation. Without a `format`, it is recognised."""
    dialect = dialect_of(items)
    if not dialect:
        refuse_unsupported(body, items)
    if format is None:
        format = dialect or _recognise(body, items)
    # Any other format would misread a log or a dump. Only Ollama's messages are valid Chat too.
    elif dialect not in (None, format, "ollama"):
        raise MessageError(f"its format is {dialect}, not {format}. Leave out --from.")
    elif not (format in FORMATS and FORMATS[format].is_request):
        _refuse_losing_system(body, items, format)
    if format in DIALECTS:
        items, format = DIALECTS[format].translate(items), DIALECTS[format].into
    messages, places = _decode(body, items, format)
    return _history_in(Transcript(messages, name, places, format))


def _history_in(file: Transcript) -> Transcript:
    """Take out an export's stored answers, such as summaries, which are not part of the history."""
    labels = {label for message in file.messages for label in message.labels}
    if all(marks.escape(label) == label for label in labels):
        return file
    # Imported here, because the stores are slow to import and only an export needs them.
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


def _refuse_losing_system(body: dict[str, Any], items: Items, format: str) -> None:
    """Refuse a `--from` that has no place for the instructions of another format's request."""
    for name, other in FORMATS.items():
        key = other.system_key
        if other.is_request and key and body.get(key) and _fits(body, items) == name:
            raise MessageError(f'{format} has no "{key}" beside the messages. Try --from {name}.')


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


def _decode(body: dict[str, Any], items: Items, name: str) -> tuple[list[Message], list[str]]:
    """Return the messages, and the place of each."""
    format = FORMATS[name]
    try:
        if format.is_request:
            return _decode_request(body, items, format)
        prompts = _prompts(body, name)
        data = [with_one_call_id(item) if name == "openai_chat" else item for _, item in items]
        messages = format.decode(data)
    except ItemError as error:
        raise MessageError(f"{items[error.index][0]}: {error.cause}") from None
    opening = [Message.system(prompt) for _, prompt in prompts]
    return opening + messages, [place for place, _ in prompts + items]


def _prompts(body: dict[str, Any], format: str) -> Items:
    """Return the instructions beside the messages. Data sets of any format put them in "system"."""
    others = (it.system_key for it in FORMATS.values() if it.messages_key in body)
    keys = dict.fromkeys(("system", *filter(None, others)))
    found = [(f'"{key}"', body[key]) for key in keys if body.get(key)]
    for place, prompt in found:
        if not isinstance(prompt, str):
            raise MessageError(f"{place} must be a string in {format}, not {kind_of(prompt)}.")
    return found


def _decode_request(
    body: dict[str, Any], items: Items, format: Format
) -> tuple[list[Message], list[str]]:
    key = format.system_key
    # Gemini's SDK takes the instructions in `config`, and data sets put them in "system".
    stated = (body.get(key), member(body.get("config"), key), body.get("system")) if key else ()
    system = next(({key: prompt} for prompt in stated if prompt is not None), {})
    messages = format.decode({**system, format.messages_key: [item for _, item in items]})
    # One turn may be several messages.
    places = [place for place, item in items for _ in format.decode([item])]
    return messages, [f'"{key}"'] * len(system) + places
