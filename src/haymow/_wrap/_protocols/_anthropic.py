"""Anthropic's Messages."""

import json
from copy import deepcopy
from functools import partial

from haymow._wrap._protocols._breakpoints import Breakpoint, may_have_breakpoints, with_breakpoint
from haymow._wrap._protocols._json import Json, dump, index_at, object_at, objects, text_at, without
from haymow._wrap._protocols._protocol import Protocol
from haymow._wrap._protocols._revealing import reveal_arguments, reveal_text
from haymow._wrap._protocols._stream import Event, Stream
from haymow.formats import anthropic
from haymow.host import Call
from haymow.messages import Message

_EPHEMERAL = {"type": "ephemeral"}


class Anthropic(Protocol):
    format = anthropic
    schema_paths = (("output_config", "format", "schema"), ("output_format", "schema"))

    def instructions(self) -> list[Message]:
        system = self.body.get("system")
        return anthropic.decode({"system": system, "messages": []}) if system else []

    def is_instruction(self, message: Message) -> bool:
        return False

    def with_messages(self, messages: list[Message]) -> Json:
        return without(self.body, "system") | anthropic.encode(messages)

    def with_caching(self, body: Json) -> Json:
        others = {key: self.body.get(key) for key in ("system", "tools")}
        has_own = any(item.breakpoints for item in self._items) or self.body.get("cache_control")
        if has_own or may_have_breakpoints(dump(others)):
            return body
        if not self.path.lower().endswith("rawpredict"):
            return body | {"cache_control": _EPHEMERAL}
        # Vertex AI gets the older form, a breakpoint on the last block.
        *earlier, last = body["messages"]
        at_end = Breakpoint(
            (("content", len(last.get("content", ""))),), "cache_control", _EPHEMERAL
        )
        return body | {"messages": [*earlier, with_breakpoint(last, at_end)]}

    def reply_in(self, response: Json) -> list[Message] | None:
        if not isinstance(response.get("content"), list):
            return None
        return anthropic.decode([{"role": "assistant", "content": response["content"]}])

    def reveal(self, response: Json, call: Call) -> bool:
        blocks = objects(response.get("content"))
        changes = [reveal_text(it, "text", call) for it in blocks if it.get("type") == "text"]
        return any([*changes, *(_reveal_call(it, call) for it in _to_run(blocks))])

    def stream(self, call: Call) -> Stream:
        return _Stream(call)


def _to_run(blocks: list[Json]) -> list[Json]:
    """The calls that the client runs. Those before a `fallback` are of a model that declined."""
    start = max((at for at, it in enumerate(blocks) if it.get("type") == "fallback"), default=0)
    return [block for block in blocks[start:] if block.get("type") == "tool_use"]


def _reveal_call(block: Json, call: Call) -> bool:
    return reveal_arguments(block, "input", block.get("name"), call)


def _delta(index: int, kind: str, key: str, text: str) -> Event:
    data = {"type": "content_block_delta", "index": index, "delta": {"type": kind, key: text}}
    return Event(data, name="content_block_delta")


class _Stream(Stream):
    error_name = "error"

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._inputs: dict[int, str] = {}

    def take(self, event: Event) -> list[Event]:
        data, index = event.data, index_at(event.data)
        make = partial(_delta, index, "text_delta", "text")
        match data.get("type") or event.name:
            case "message_start":
                self._message = deepcopy(object_at(data, "message"))
                given = objects(object_at(data, "message").get("content"))
                event.must_wait = self.has_calls = bool(_to_run(given))
            case "content_block_start":
                block = object_at(data, "content_block")
                self._blocks[index] = deepcopy(block)
                if block.get("type") == "tool_use":
                    event.must_wait = self.has_calls = True
                elif block.get("type") == "text":
                    self.pass_text(event, block, "text", index, make)
            case "content_block_delta":
                self._add(index, delta := object_at(data, "delta"))
                self.pass_text(event, delta, "text", index, make)
            case "content_block_stop":
                return [*self.rest_of_text(), event]
            case "message_delta":
                counts = {k: v for k, v in object_at(data, "usage").items() if v is not None}
                self._message["usage"] = object_at(self._message, "usage") | counts
            case "message_stop":
                event.must_wait = self.has_ended = True
            case "error":
                self.error = data
                event.must_wait = self.has_ended = True
        return [event]

    def _add(self, index: int, delta: Json) -> None:
        block = self._blocks.setdefault(index, {})
        for key, value in delta.items():
            if key == "partial_json":
                self._inputs[index] = self._inputs.get(index, "") + text_at(delta, key)
            elif key == "citation":
                block["citations"] = [*objects(block.get("citations")), value]
            elif key != "type" and value is not None:
                block[key] = text_at(block, key) + value if isinstance(value, str) else value

    def response(self) -> Json | None:
        if not self.has_ended:
            return None
        for index, text in self._inputs.items():
            try:
                self._blocks[index]["input"] = json.loads(text) if text else {}
            except ValueError:  # `max_tokens` cut the call short.
                self._blocks[index]["input"] = {"INVALID_JSON": text}
        given = objects(self._message.get("content"))
        return self._message | {"content": [*given, *self._blocks.values()]}

    def revealed(self, held: list[Event]) -> list[Event]:
        to_run = _to_run(list(self._blocks.values()))
        inputs = {}
        for index, block in self._blocks.items():
            whole = {"input": self._inputs.get(index), "name": block.get("name")}
            if block in to_run and _reveal_call(whole, self.call):
                inputs[index] = str(whole["input"])
        for event in held:
            data = event.data
            given = [object_at(data, "content_block")]
            given += objects(object_at(data, "message").get("content"))
            if any([_reveal_call(block, self.call) for block in _to_run(given)]):  # noqa: C419
                event.raw = None
            if index_at(data) in inputs and "partial_json" in object_at(data, "delta"):
                # The call's first piece gets all of its input, and the others get none.
                data["delta"]["partial_json"], event.raw = inputs[index_at(data)], None
                inputs[index_at(data)] = ""
        return held
