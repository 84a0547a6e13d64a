"""OpenAI's Chat Completions."""

from copy import deepcopy
from functools import partial

from haymow._wrap._protocols._json import Json, index_at, object_at, objects, text_at
from haymow._wrap._protocols._protocol import Protocol
from haymow._wrap._protocols._revealing import reveal_arguments, reveal_free_text, reveal_text
from haymow._wrap._protocols._stream import Event, Stream
from haymow.errors import MessageError
from haymow.formats import openai_chat
from haymow.host import Call
from haymow.messages import Message, Tool

# A stream sends these in pieces. Any other field is sent whole, and perhaps again.
_JOINED = {
    *("content", "refusal", "reasoning", "reasoning_content", "arguments", "input"),
    *("text", "summary", "thinking", "transcript", "data"),
}


class Chat(Protocol):
    format = openai_chat
    unfiltered_fields = ("prediction", "documents")
    schema_paths = (("response_format", "json_schema", "schema"), ("response_format", "schema"))

    def tools(self) -> list[Tool]:
        if self._functions() and self.body.get("tools"):
            raise MessageError("A request may have tools or the older functions, and not both.")
        legacy = ({"type": "function", "function": it} for it in self._functions())
        return [*super().tools(), *openai_chat.decode_tools(list(legacy))]

    def with_tools(self, body: Json, tools: list[Tool]) -> Json:
        written = openai_chat.encode_tools(tools)
        if self._functions():
            return body | {"functions": [it["function"] for it in written if "function" in it]}
        return body | {"tools": written} if written else body

    def with_messages(self, messages: list[Message]) -> Json:
        return self.body | {"messages": openai_chat.encode(messages)}

    def with_usage(self, body: Json, is_wanted: bool) -> Json:
        options = object_at(body, "stream_options")
        self.hides_usage = is_wanted and self.wants_stream and not options.get("include_usage")
        if not self.hides_usage:
            return body
        return body | {"stream_options": options | {"include_usage": True}}

    def reply_in(self, response: Json) -> list[Message] | None:
        choices = objects(response.get("choices"))
        if not choices or response.get("error") or choices[0].get("finish_reason") == "error":
            return None
        message = dict(object_at(choices[0], "message"))
        # Some servers write every field, and fill those that do not apply with empty strings.
        for key in "function_call", "audio":
            if not any(object_at(message, key).values()):
                message.pop(key, None)
        return openai_chat.decode([message])

    def reveal(self, response: Json, call: Call) -> bool:
        changes = []
        for choice in objects(response.get("choices")):
            message = object_at(choice, "message")
            changes += [reveal_text(message, key, call) for key in ("content", "refusal")]
            changes += [reveal_text(it, "text", call) for it in objects(message.get("content"))]
            changes.append(_reveal_calls(message, call))
        return any(changes)

    def stream(self, call: Call) -> Stream:
        return _Stream(call, self.hides_usage)

    def _functions(self) -> list[Json]:
        return objects(self.body.get("functions"))


def _reveal_calls(message: Json, call: Call) -> bool:
    changes = []
    for tool_call in [{"function": message.get("function_call")}, *_calls_in(message)]:
        function, custom = object_at(tool_call, "function"), object_at(tool_call, "custom")
        changes.append(reveal_arguments(function, "arguments", function.get("name"), call))
        changes.append(bool(custom) and reveal_free_text(custom, "input", custom.get("name"), call))
    return any(changes)


def _calls_in(message: Json) -> list[Json]:
    return objects(message.get("tool_calls"))


class _Stream(Stream):
    def __init__(self, call: Call, hides_usage: bool) -> None:
        super().__init__(call)
        self._hides_usage = hides_usage
        self._fields: Json = {}
        self._messages: dict[int, Json] = {}
        self._reasons: dict[int, object] = {}
        self._has_held_text = False

    def take(self, event: Event) -> list[Event]:
        chunk, choices = event.data, objects(event.data.get("choices"))
        if chunk.get("error") or any(it.get("finish_reason") == "error" for it in choices):
            self.error = chunk
        if event.is_done or self.error:
            event.must_wait = self.has_ended = True
            return [event]
        self._fields |= {key: value for key, value in chunk.items() if value is not None}
        if self._hides_usage and chunk.get("usage") and not choices:
            return []
        for choice in choices:
            self._take_choice(event, choice)
        # Text may come after a call has begun, as may another choice's.
        has_text = any(text_at(object_at(it, "delta"), "content") for it in choices)
        event.may_overtake = has_text and not self._reasons and not self._has_held_text
        self._has_held_text |= has_text and event.must_wait
        return [event]

    def _take_choice(self, event: Event, choice: Json) -> None:
        index, delta = index_at(choice), object_at(choice, "delta")
        _merge(self._messages.setdefault(index, {"role": "assistant", "content": None}), delta)
        for key in "content", "refusal":
            self.pass_text(event, delta, key, (index, key), partial(self._text_event, index, key))
        for block in objects(delta.get("content")):
            make = partial(self._text_event, index, "content")
            self.pass_text(event, block, "text", (index, "content"), make)
        if delta.get("tool_calls") or delta.get("function_call"):
            event.must_wait = self.has_calls = True
        if reason := choice.get("finish_reason"):
            self._reasons[index], event.must_wait = reason, True
            for key in "content", "refusal":
                if not isinstance(delta.get(key), list) and (rest := self.held_text((index, key))):
                    choice["delta"] = delta = delta | {key: text_at(delta, key) + rest}
                    event.raw = None

    def _text_event(self, index: int, key: str, text: str) -> Event:
        fields = {
            k: v for k, v in self._fields.items() if k in ("id", "object", "created", "model")
        }
        choice = {"index": index, "delta": {key: text}, "finish_reason": None}
        return Event(fields | {"choices": [choice]})

    def response(self) -> Json | None:
        if not self._messages or not (self.has_ended or self._reasons):
            return None
        choices = [{"message": deepcopy(self._messages[at])} for at in sorted(self._messages)]
        for choice in choices:
            for tool_call in _calls_in(choice["message"]):
                tool_call.pop("index", None)
        return self._fields | {"choices": choices}

    def revealed(self, held: list[Event]) -> list[Event]:
        for index, message in self._messages.items():
            if not _reveal_calls(message, self.call):
                continue
            # Each call's first piece gets all of its arguments, and the others get none.
            replayed: Json = {}
            for event in held:
                for choice in objects(event.data.get("choices")):
                    if index_at(choice) == index:
                        _respell(object_at(choice, "delta"), replayed, message)
                        event.raw = None
        return held


def _respell(delta: Json, replayed: Json, message: Json) -> None:
    if piece := object_at(delta, "function_call"):
        is_first = replayed.setdefault("function_call", piece) is piece
        piece["arguments"] = text_at(object_at(message, "function_call"), "arguments") * is_first
    seen = replayed.setdefault("tool_calls", [])
    for piece in _calls_in(delta):
        count = len(seen)
        whole = message["tool_calls"][_merge_item(seen, piece)]
        for kind, key in ("function", "arguments"), ("custom", "input"):
            if key in object_at(whole, kind) and (kind in piece or len(seen) > count):
                piece[kind] = object_at(piece, kind) | {
                    key: whole[kind][key] if len(seen) > count else ""
                }


def _merge(whole: Json, delta: Json) -> None:
    for key, value in delta.items():
        old = whole.get(key)
        if key == "content" and isinstance(old, list) and isinstance(value, str):
            value = [{"type": "text", "text": value}] if value else []
        elif key == "content" and isinstance(old, str) and isinstance(value, list):
            old = whole[key] = [{"type": "text", "text": old}] if old else []
        if isinstance(value, str) and isinstance(old, str) and key in _JOINED:
            whole[key] = old + value
        elif isinstance(value, dict) and isinstance(old, dict):
            _merge(old, value)
        elif isinstance(value, list) and value == objects(value):
            whole[key] = items = old if isinstance(old, list) else []
            for item in value:
                _merge_item(items, item)
        elif value or (old is None and value is not None):
            whole[key] = deepcopy(value)


def _merge_item(items: list[Json], piece: Json) -> int:
    """Add a piece to the item that it continues, or as a new one. Return that item's place."""
    for at in reversed(range(len(items))):
        item = items[at]
        # Some servers give every call the index 0, or none, and only its id tells a new one.
        is_other = any(
            piece.get(key) and item.get(key) and piece[key] != item[key] for key in ("id", "type")
        )
        if piece.get("index") is None:
            is_whole = object_at(piece, "function").get("name") and not piece.get("id")
            is_text = not piece.keys().isdisjoint({"text", "thinking", "function", "custom"})
            if is_other or is_whole or not is_text:
                break
        elif item.get("index") != piece["index"]:
            continue
        elif is_other:
            break
        _merge(item, piece)
        return at
    items.append(deepcopy(piece))
    return len(items) - 1
