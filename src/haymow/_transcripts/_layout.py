"""Finding the conversations in a file: in lists, on lines, or under keys."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import Any, NamedTuple, NoReturn

from haymow._conversion import inside, need
from haymow._transcripts._dialects import Items, split_log
from haymow._transcripts._formats import PROVIDERS
from haymow._transcripts._json_values import JsonReader
from haymow._transcripts._size import within_limit
from haymow._transcripts._spelling import respell
from haymow._transcripts._unsupported import refuse_unrecognised, refuse_unsupported
from haymow.errors import MessageError

# If a record has several lists of messages, the first of these keys that it has is read.
_KEYS = (
    *("history", "traj", "conversations", "conversation", "chat_history"),
    *("simulations", "samples"),  # These are tau2-bench's and Inspect's lists of conversations.
)
# Beside one of these, a string under "input" is a data set's question and no request.
_ANSWERS = {"instruction", "output", "response", "answer", "target", "completion"}
_CARRIERS = {"content", "data", "kwargs", "message", "payload", "call_id"}
_DEEPEST = 4
# A file is given up after so many values in a row that yield nothing, since it may have millions.
MOST_IN_VAIN = 1000
# Every message, and nearly every record of a log, has one of these.
_SIGNS_OF_A_RECORD = {"role", "type", "from", "parts", "record_type", *_CARRIERS}


class Conversation(NamedTuple):
    """A conversation that is not decoded yet. `place` is empty if the file holds no other."""

    place: str
    body: dict[str, Any]
    items: Items
    outer: dict[str, Any] = {}  # noqa: RUF012
    """The object that holds this conversation among others, if there is one."""


def conversations_in(reader: JsonReader) -> Iterator[Conversation]:
    if not reader.peek():
        raise MessageError('it is empty. A transcript can be {"role": "user", "content": "Hi"}.')
    is_first = True
    while opening := reader.peek():
        line = f"line {reader.line}"
        if opening == "[":
            yield from _in_list(reader, line, is_first)
        else:
            value = reader.value()
            if isinstance(value, dict) and len(value) > MOST_IN_VAIN:
                raise MessageError(f"{line}: an object with {len(value):,} keys is no transcript.")
            value = respell(value)
            place = "" if is_first and not reader.peek() else line
            found = _held(value, place)
            if found is None and is_first:
                yield from _on_lines(reader, (line, value))
            else:
                yield from found or _refuse(value, line)
        is_first, reader.bytes_read = False, 0


def _in_list(reader: JsonReader, line: str, is_first: bool) -> Iterator[Conversation]:
    elements = map(respell, reader.elements())
    head = list(itertools.islice(elements, 1))
    if not head or _held(head[0], "") is None:
        items = _messages(itertools.chain(head, elements), "" if is_first else line)
        yield from _sessions("" if is_first and not reader.peek() else line, items)
        return
    for number, element in enumerate(itertools.chain(head, elements), 1):
        place = _within("" if is_first else line, f"item {number}")
        yield from _held(element, place) or _refuse(element, place)
        reader.bytes_read = 0


def _on_lines(reader: JsonReader, first: tuple[str, Any]) -> Iterator[Conversation]:
    """The rest of the file is messages, or the records of a log."""

    def rest() -> Iterator[tuple[str, Any]]:
        while reader.peek():
            line, value = f"line {reader.line}", respell(reader.value())
            if not (isinstance(value, dict) and "type" in value) and _held(value, line):
                raise MessageError(
                    f"{line}: this is a whole conversation, but {first[0]} is not. "
                    "Give one conversation to a line, or one message to a line."
                )
            yield line, value

    with within_limit(reader.file) as reader.file:
        items = _records(itertools.chain([first], rest()), "")
    yield from _sessions("", items)


def _messages(values: Iterable[Any], place: str) -> Items:
    return _records(((f"message {n}", value) for n, value in enumerate(values, 1)), place)


def _records(items: Iterable[tuple[str, Any]], place: str) -> Items:
    """Collect the items. A long run that can be neither messages nor records is refused."""
    found: Items = []
    in_vain = 0
    for item in items:
        found.append(item)
        is_record = isinstance(item[1], dict) and not _SIGNS_OF_A_RECORD.isdisjoint(item[1])
        if (in_vain := 0 if is_record else in_vain + 1) == MOST_IN_VAIN:
            inner, value = found[-in_vain]
            refuse_unrecognised(_within(place, inner), value)
    return found


def _sessions(place: str, items: Items) -> Iterator[Conversation]:
    sessions = split_log(items)
    for session in sessions:
        yield Conversation(_within(place, session[0][0]) if sessions[1:] else place, {}, session)


def _held(value: Any, place: str, depth: int = 0) -> list[Conversation] | None:
    """Return the conversations that a value holds, or None if it could be one of their messages."""
    if isinstance(value, list):
        return _from_list(value, place, {}, depth)
    if not isinstance(value, dict) or ("role" in value and "messages" not in value):
        return None
    if (messages := _provider_messages(value, place)) is not None:
        return _from_list(messages, place, value, depth)
    keys = [key for key, item in value.items() if _leads_to_messages(item, depth)]
    keys = [key for key in _KEYS if key in keys][:1] or ([] if "type" in value else keys)
    if len(keys) > 1:
        raise MessageError(
            f'{place}{": " * bool(place)}both "{keys[0]}" and "{keys[1]}" hold messages. '
            'Keep one, or name it "messages".'
        )
    if keys and isinstance(inner := value[keys[0]], list):
        return _from_list(inner, place, value, depth)
    if keys:
        return _held(respell(inner), place, depth + 1)
    if "type" not in value and any(value.get(key) == [] for key in _KEYS):
        return [Conversation(place, value, [])]  # As tau-bench records a run that crashed.
    is_request = "type" not in value and value.keys().isdisjoint(_ANSWERS)
    if is_request and isinstance(value.get("input"), str):
        return _from_list([{"role": "user", "content": value["input"]}], place, value, depth)
    return None


def _provider_messages(body: dict[str, Any], place: str) -> list[Any] | None:
    """Return the messages of a request or a response, or None if the object is neither."""
    with inside(place) if place else nullcontext():
        found = (format.find_messages(body) for format in PROVIDERS.values())
        messages = next((messages for messages in found if messages is not None), None)
        if messages is None and "messages" in body:
            return need(body, "messages", list)
    if messages is None and "done" in body and "message" in body:  # Ollama's response.
        messages = [body["message"]]
    if messages is not None:
        refuse_unsupported(body, [])
    return messages


def _from_list(
    values: list[Any], place: str, body: dict[str, Any], depth: int
) -> list[Conversation]:
    if not values or _is_messages(values) or not _leads_to_messages(respell(values[0]), depth):
        return [Conversation(place, body, _messages(map(respell, values), place))]
    found: list[Conversation] = []
    empty = 0
    for number, value in enumerate(map(respell, values), 1):
        inner = _within(place, f"item {number}")
        found += _held(value, inner, depth + 1) or _refuse(value, inner)
        empty = 0 if found[-1].items else empty + 1
        if empty > MOST_IN_VAIN:
            break  # `read_stream` gives the file up at the last of these.
    return [it._replace(outer=body) for it in found]


def _is_messages(value: Any) -> bool:
    first = respell(value[0], 1) if isinstance(value, list) and value else None
    if not isinstance(first, dict) or "messages" in first:
        return False
    is_typed = "type" in first and not _CARRIERS.isdisjoint(first)
    return "role" in first or is_typed or {"from", "value"} <= first.keys()


def _leads_to_messages(value: Any, depth: int) -> bool:
    if _is_messages(value):
        return True
    if depth >= _DEEPEST or not isinstance(value, dict | list):
        return False
    if isinstance(value, list):
        return any(_leads_to_messages(first, depth + 1) for first in value[:1])
    members = itertools.islice(value.values(), MOST_IN_VAIN)
    return "role" not in value and any(_leads_to_messages(it, depth + 1) for it in members)


def numbered(values: Iterable[Any]) -> Items:
    return [(f"message {number}", value) for number, value in enumerate(values, 1)]


def _within(outer: str, inner: str) -> str:
    return f"{outer}, {inner}" if outer else inner


def _refuse(value: Any, place: str) -> NoReturn:
    if _is_messages([value]):
        raise MessageError(
            f"{place}: this is one message, among whole conversations. Give one kind or the other."
        )
    refuse_unrecognised(place, value)
