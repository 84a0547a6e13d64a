"""OpenAI's Responses."""

from copy import deepcopy
from functools import partial

from haymow._wrap._protocols._json import Json, index_at, object_at, objects, text_at
from haymow._wrap._protocols._protocol import Protocol
from haymow._wrap._protocols._revealing import reveal_arguments, reveal_free_text, reveal_text
from haymow._wrap._protocols._stream import Event, Stream
from haymow.errors import MessageError
from haymow.formats import openai_responses
from haymow.host import Call
from haymow.messages import Message, Text

_TEXT_DELTAS = ("response.output_text.delta", "response.refusal.delta")
_ARGUMENTS = {"function_call": "arguments", "custom_tool_call": "input"}


class Responses(Protocol):
    format = openai_responses
    messages_key = "input"
    text_type = "input_text"
    remote_fields = ("previous_response_id", "conversation")
    unfiltered_fields = ("prompt",)
    schema_paths = (("text", "format", "schema"),)

    def check(self, *, keeps_everything: bool) -> None:
        super().check(keeps_everything=keeps_everything)
        for item in objects(self.body.get("input")):
            if item.get("type") == "item_reference" or item.keys() == {"id"}:
                raise MessageError(
                    "An item_reference stands for history at the provider, where the policy "
                    "cannot reach it. Send the item itself, as clients do with store=false."
                )
        if self.body.get("background"):
            raise MessageError(
                "With background, the reply is fetched later, and would neither be stored nor get "
                "its hidden values back. Stream the response instead."
            )

    def items(self) -> object:
        items = self.body.get("input") or []
        return [{"role": "user", "content": items}] if isinstance(items, str) else items

    def instructions(self) -> list[Message]:
        text = self.body.get("instructions") or ""
        if not isinstance(text, str):
            raise MessageError('The request\'s "instructions" must be a string.')
        return [Message.system(text)] if text else []

    def is_instruction(self, message: Message) -> bool:
        is_text = all(isinstance(part, Text) for part in message.content)
        return is_text and super().is_instruction(message)

    def with_messages(self, messages: list[Message]) -> Json:
        body = self.body
        if body.get("instructions"):
            body, messages = body | {"instructions": messages[0].text}, messages[1:]
        return body | {"input": openai_responses.encode(messages)}

    def reply_in(self, response: Json) -> list[Message] | None:
        if not isinstance(response.get("output"), list) or response.get("error"):
            return None
        return openai_responses.decode(response["output"])

    def reveal(self, response: Json, call: Call) -> bool:
        return any([_reveal_item(it, call) for it in objects(response.get("output"))])  # noqa: C419

    def stream(self, call: Call) -> Stream:
        return _Stream(call)


def _reveal_part(part: Json, call: Call) -> bool:
    if part.get("type") == "reasoning_text":
        return False
    return reveal_text(part, "text", call) | reveal_text(part, "refusal", call)


def _reveal_item(item: Json, call: Call) -> bool:
    kind = item.get("type")
    if kind == "message":
        return any([_reveal_part(it, call) for it in objects(item.get("content"))])  # noqa: C419
    if kind == "function_call":
        return reveal_arguments(item, "arguments", item.get("name"), call)
    if kind == "custom_tool_call":
        return reveal_free_text(item, "input", item.get("name"), call)
    if not item.get("call_id"):
        return False
    written = openai_responses.decode([item])
    if (revealed := call.revealed(written)) == written:
        return False
    item.update(openai_responses.encode(revealed, exact=True)[0])
    return True


def _more_text(like: Event, text: str) -> Event:
    return Event(like.data | {"delta": text}, name=like.name)


class _Stream(Stream):
    error_name = "error"

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._response: Json | None = None
        self._items: dict[int, Json] = {}

    def take(self, event: Event) -> list[Event]:
        data, kind = event.data, text_at(event.data, "type")
        item = object_at(data, "item")
        if kind == "response.output_item.done":
            self._items[index_at(data, "output_index")] = deepcopy(item)
        if kind in _TEXT_DELTAS:
            id = index_at(data, "output_index"), index_at(data, "content_index")
            self.pass_text(event, data, "delta", id, partial(_more_text, event))
        elif kind in ("response.output_text.done", "response.refusal.done"):
            event.raw = None if _reveal_part(data, self.call) else event.raw
            return [*self.rest_of_text(), event]
        elif kind == "response.content_part.done":
            event.raw = None if _reveal_part(object_at(data, "part"), self.call) else event.raw
        elif item.get("type") == "message":
            event.raw = None if _reveal_item(item, self.call) else event.raw
        elif item.get("call_id") or item.get("type") in tuple(_ARGUMENTS):
            event.must_wait = self.has_calls = True
        elif kind in ("response.completed", "response.incomplete"):
            self._response = deepcopy(object_at(data, "response"))
            event.must_wait = self.has_ended = True
        elif kind in ("error", "response.failed") or data.get("error"):
            self.error = data
            event.must_wait = self.has_ended = True
        return [event]

    def response(self) -> Json | None:
        if self._response is None or self._response.get("output"):
            return self._response
        # Some servers leave the output out of the last event.
        return self._response | {"output": [self._items[at] for at in sorted(self._items)]}

    def error_event(self, error: Json) -> Event:
        # OpenAI's SDK raises for the nested form, and other clients read the flat one.
        return super().error_event(error["error"] | error)

    def revealed(self, held: list[Event]) -> list[Event]:
        output = objects(deepcopy(self._response or {}).get("output"))
        items = dict(enumerate(output)) | deepcopy(self._items)
        changed = {
            at: item
            for at, item in items.items()
            if item.get("call_id") and _reveal_item(item, self.call)
        }
        given = set[int]()
        for event in held:
            data, at = event.data, index_at(event.data, "output_index")
            kind = text_at(data, "type")
            if "response" in data:
                output = objects(object_at(data, "response").get("output"))
                if any([_reveal_item(item, self.call) for item in output]):  # noqa: C419
                    event.raw = None
            elif "output_index" in data and at in changed:
                event.raw = None
                _respell(data, kind, changed[at], is_first=at not in given)
                given |= {at} if kind.endswith(".delta") else set()
        return held


def _respell(data: Json, kind: str, item: Json, *, is_first: bool) -> None:
    """Make one of a call's events agree with the item, whose values have been put back.

    The first piece of the arguments gets all of them. Other kinds of calls are read from the
    finished item, so their pieces are only emptied.
    """
    key = _ARGUMENTS.get(text_at(item, "type"))
    if kind == "response.output_item.done":
        data["item"] = item
    elif kind.endswith(".delta"):
        data["delta"] = item[key] if key and is_first else ""
    elif kind.endswith(".done") and key:
        data[key] = item[key]
    elif key and object_at(data, "item").get(key):
        data["item"][key] = item[key]
