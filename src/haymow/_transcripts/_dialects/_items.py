"""What the translations share."""

import itertools
import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic import NonNegativeInt, TypeAdapter, ValidationError

from haymow._conversion import Json, expect, inside, member
from haymow.messages import Message, Tool

# Each JSON value with its place in the file, such as "line 3".
Items = list[tuple[str, Any]]

_DATETIME, _COUNT = TypeAdapter(datetime), TypeAdapter[int](NonNegativeInt)


class RecordedCall(NamedTuple):
    """What is known of one call of the model. A number that is not known is 0."""

    time: float = 0
    """In seconds since 1970."""
    input_tokens: int = 0
    """As the provider counted them, if the request held the whole history."""
    beside: tuple[tuple[Message, ...], tuple[Tool, ...]] | None = None
    """The instructions and the tools, if they were recorded for this very call."""


def seconds_of(time: Any) -> float:
    """Read a time, or return 0. One with no zone is taken as UTC, as only differences matter."""
    if not time:
        return 0
    try:
        moment = _DATETIME.validate_python(time)
    except ValidationError:
        return 0
    return max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), 0)


def count_of(holder: Any, key: str, otherwise: int = 0) -> int:
    """Read a whole number that is not negative. A data frame may have saved it as 7.0."""
    try:
        return _COUNT.validate_python(member(holder, key))
    except ValidationError:
        return otherwise


def records(items: Items) -> Iterator[tuple[str, Json]]:
    for place, item in items:
        with inside(place):
            expect(item, dict, "a record")
        yield place, item


def chat_call(name: Any, arguments: Any, id: Any = None) -> Json:
    if not isinstance(arguments, str):  # OpenAI takes them only as text.
        arguments = json.dumps({} if arguments is None else arguments, ensure_ascii=False)
    function = {"name": name, "arguments": arguments}
    return {"id": id, "type": "function", "function": function}


def with_call_ids(items: Items) -> Items:
    """Give ids to Chat calls that have none, and to their results, matched by name and order."""
    numbers = itertools.count(1)
    waiting: list[Json] = []
    for _, message in items:
        if message.get("role") == "assistant":
            waiting = list(message.get("tool_calls") or ())
            for call in waiting:
                call["id"] = call["id"] or f"call_{next(numbers)}"
        elif message.get("role") == "tool" and waiting:
            call = max(waiting, key=lambda call: _likelihood(call, message))
            waiting.remove(call)
            message["tool_call_id"] = message.get("tool_call_id") or call["id"]
    return items


def _likelihood(call: Json, result: Json) -> tuple[bool, bool]:
    return call["id"] == result.get("tool_call_id"), call["function"]["name"] == result.get("name")


def with_one_call_id(item: Any) -> Any:
    """SWE-agent's messages are OpenAI's, except that a result has its call's id in a list."""
    match item:
        case {"role": "tool", "tool_call_ids": [call_id], **rest} if "tool_call_id" not in rest:
            return {"role": "tool", "tool_call_id": call_id, **rest}
    return item
