"""Gemini's generateContent."""

from copy import deepcopy
from functools import partial
from itertools import product

from haymow._wrap._protocols._json import Json, dump, index_at, object_at, objects, text_at, without
from haymow._wrap._protocols._protocol import Protocol
from haymow._wrap._protocols._revealing import reveal_arguments, reveal_text
from haymow._wrap._protocols._stream import Event, Stream
from haymow.errors import MessageError
from haymow.formats import gemini
from haymow.host import Call
from haymow.messages import Message, Tool

_SYSTEM = ("systemInstruction", "system_instruction")
# countTokens may have the request within this field.
_HOLDERS = ("generateContentRequest", "generate_content_request")


class Gemini(Protocol):
    format = gemini
    messages_key = "contents"
    remote_fields = ("cachedContent", "cached_content")
    schema_paths = tuple(
        product(
            ("generationConfig", "generation_config"),
            ("responseSchema", "response_schema", "responseJsonSchema", "response_json_schema"),
        )
    )

    def __init__(self, path: str, body: Json) -> None:
        self._holder = next((key for key in _HOLDERS if object_at(body, key)), None)
        super().__init__(path, body[self._holder] if self._holder else body)
        self.wants_stream = path.lower().endswith(":streamgeneratecontent")

    def check(self, *, keeps_everything: bool) -> None:
        super().check(keeps_everything=keeps_everything)
        config = dump(self.body.get("toolConfig") or self.body.get("tool_config"))
        if b'streamfunctioncallarguments":true' in config.replace(b"_", b"").lower():
            raise MessageError(
                "With streamFunctionCallArguments, hidden values could not be put back in a "
                "call's arguments. Leave it out: calls are held until they are whole anyway."
            )

    def items(self) -> object:
        items = self.body.get("contents")
        return [items] if isinstance(items, dict) else items

    def instructions(self) -> list[Message]:
        system = {key: self.body[key] for key in _SYSTEM if self.body.get(key)}
        return gemini.decode({**system, "contents": []})

    def with_messages(self, messages: list[Message]) -> Json:
        return without(self.body, *_SYSTEM) | gemini.encode(messages)

    def write(self, messages: list[Message], tools: list[Tool]) -> Json:
        body = super().write(messages, tools)
        return {self._holder: body} if self._holder else body

    def reply_in(self, response: Json) -> list[Message] | None:
        candidates = objects(response.get("candidates"))
        return gemini.decode(response) if candidates and _parts(candidates[0]) else None

    def reveal(self, response: Json, call: Call) -> bool:
        parts = [part for it in objects(response.get("candidates")) for part in _parts(it)]
        changes = [reveal_text(part, "text", call) for part in parts if not part.get("thought")]
        return any([*changes, _reveal_calls(response, call)])

    def stream(self, call: Call) -> Stream:
        return _Stream(call)


def _parts(candidate: Json) -> list[Json]:
    return objects(object_at(candidate, "content").get("parts"))


def _reveal_calls(response: Json, call: Call) -> bool:
    parts = (part for it in objects(response.get("candidates")) for part in _parts(it))
    functions = [object_at(part, "functionCall") for part in parts]
    return any([reveal_arguments(it, "args", it.get("name"), call) for it in functions])  # noqa: C419


def _has_only_empty_text(response: Json) -> bool:
    return all(
        _parts(it) == [{"text": ""}] and it.keys() <= {"content", "index"}
        for it in objects(response.get("candidates"))
    )


def _text_event(index: int, text: str) -> Event:
    content = {"role": "model", "parts": [{"text": text}]}
    return Event({"candidates": [{"index": index, "content": content}]})


class _Stream(Stream):
    """It has no last event. Each is a response with the next parts, and calls come whole."""

    takes_comments = False

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._fields: Json = {}
        self._parts: list[Json] = []
        self._is_whole = False

    def take(self, event: Event) -> list[Event]:
        if event.data.get("error"):
            self.error = event.data
            event.must_wait = self.has_ended = True
            return [event]
        self._fields |= event.data
        for candidate in objects(event.data.get("candidates")):
            index, parts = index_at(candidate), _parts(candidate)
            for part in parts:
                if index == 0:
                    self._add(part)
                if "functionCall" in part:
                    event.must_wait = self.has_calls = True
                elif not part.get("thought"):
                    self.pass_text(event, part, "text", index, partial(_text_event, index))
            if candidate.get("finishReason"):
                self._is_whole |= index == 0
                event.must_wait = True
            texts = [part for part in parts if "text" in part and not part.get("thought")]
            if event.must_wait and texts and (rest := self.held_text(index)):
                texts[-1]["text"], event.raw = text_at(texts[-1], "text") + rest, None
        if event.raw is None and not event.must_wait and _has_only_empty_text(event.data):
            return []  # All of its text is held back, and ADK takes an empty text for the end.
        return [*self.rest_of_text(), event] if event.must_wait else [event]

    def _add(self, part: Json) -> None:
        last = self._parts[-1] if self._parts else {}
        is_text = "text" in part and "text" in last and "thoughtSignature" not in last
        if is_text and part.get("thought") == last.get("thought"):
            last |= part | {"text": text_at(last, "text") + text_at(part, "text")}
        elif part != {"text": ""}:
            self._parts.append(deepcopy(part))

    def response(self) -> Json | None:
        candidate = {"content": {"role": "model", "parts": self._parts}}
        return self._fields | {"candidates": [candidate]} if self._is_whole else None

    def error_event(self, error: Json) -> Event:
        # Google's SDK raises only for an event that begins with this key.
        fields = {"code": 400, "status": "FAILED_PRECONDITION"}
        return Event({"error": fields | {"message": error["error"]["message"]}})

    def revealed(self, held: list[Event]) -> list[Event]:
        for event in held:
            if _reveal_calls(event.data, self.call):
                event.raw = None
        return held
