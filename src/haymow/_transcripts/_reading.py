"""From one conversation's JSON to messages, each with the place that it came from."""

from dataclasses import dataclass, field, replace
from typing import Any

from _haymow_wire import marks
from haymow._conversion import Format, ItemError, kind_of, member
from haymow._transcripts._calls import listed_calls, stored_calls, timestamps_in, tools_in
from haymow._transcripts._dialects import (
    DIALECTS,
    Items,
    RecordedCall,
    dialect_of,
    with_one_call_id,
)
from haymow._transcripts._formats import FORMATS
from haymow._transcripts._layout import Conversation, numbered
from haymow._transcripts._recognise import MixedFormatsError, recognise
from haymow._transcripts._unsupported import refuse_unsupported
from haymow.errors import MessageError
from haymow.messages import Message, Tool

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
    instructions: int = 0
    """How many of the first messages stood beside the others, as a request's "system" does."""
    tools: tuple[Tool, ...] = ()
    calls: dict[int, RecordedCall] = field(default_factory=dict)
    """By the index of a message of the reply. Other messages may have their times here too."""
    inherited: int = 0
    """How many of the first messages were recorded in the conversation that this is a fork of."""

    def where(self, index: int) -> str:
        """Name the place that one of the messages came from, for an error."""
        return f"{self.name}, {self.places[index]}"

    def is_unconverted(self, view: list[Message], format: str) -> bool:
        """Whether writing this view in this format only gives the conversation back."""
        return view == self.messages and self.format in (format, "haymow", "jsonl")


def decode(conversation: Conversation, name: str, format: str | None, base: Items) -> Transcript:
    """Decode one conversation, after the records of its `base`. With no `format`, find that."""
    body, items = conversation.body, base + conversation.items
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
    said = [*timestamps_in(items), *listed_calls(body, items)]
    if log := DIALECTS.get(format):
        said += log.calls(body, items)
        items = [(place, log.resolve(body, item)) for place, item in items]
        body = body | log.request(body, conversation.outer, items)
        items, format = log.translate(items), log.into
    messages, places = _decode(body, items, format)
    own, earlier = {place for place, _ in items}, {place for place, _ in base}
    transcript = Transcript(
        messages,
        name,
        places,
        format,
        instructions=sum(place not in own for place in places),
        tools=tools_in(body),
        calls=_by_index(said, places),
        inherited=max((at for at, place in enumerate(places, 1) if place in earlier), default=0),
    )
    return _history_in(transcript)


def read_rows(rows: list[Message], name: str) -> Transcript:
    """Take a thread's rows, as `export_rows` gives them."""
    found = _history_in(Transcript(rows, name, [""] * len(rows)))
    return replace(found, places=[place for place, _ in numbered(found.messages)])


def _by_index(said: list[tuple[str, RecordedCall]], places: list[str]) -> dict[int, RecordedCall]:
    merged: dict[str, RecordedCall] = {}
    for place, call in said:
        known = merged.get(place, call)
        merged[place] = RecordedCall(
            call.time or known.time, call.input_tokens or known.input_tokens
        )
    return {at: merged[place] for at, place in enumerate(places) if place in merged}


def _history_in(file: Transcript) -> Transcript:
    """Take out an export's hidden rows, such as summaries and the records of calls."""
    labels = {label for message in file.messages for label in message.labels}
    if all(marks.escape(label) == label for label in labels):
        return file
    # Imported here, because the stores are slow to import and only an export needs them.
    from haymow.threads import history_of

    history = history_of(file.messages)
    places = [file.places[index] for index in history]
    calls = stored_calls(file.messages, history)
    return replace(file, messages=[*history.values()], places=places, exported=file, calls=calls)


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
