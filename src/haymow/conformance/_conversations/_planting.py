"""Puts a text in every place that a message can hold one, in many settings, and finds it again."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from haymow.conformance._conversations._batches import Batch, Kind, unescaped
from haymow.conformance._conversations._writing import Writer
from haymow.conformance._samples import prose
from haymow.messages import (
    Blob,
    Link,
    Message,
    Model,
    Opaque,
    Part,
    Reasoning,
    Resource,
    Role,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Tools,
)

# A policy has to keep these, or the request is no longer valid.
_NAMES = ("type", "id", "call_id", "mime_type")
_DATA_URL = re.compile(r"data:[^,]*;base64,([A-Za-z0-9+/=]+)")


def plantings(writer: Writer, secret: str, longest: int) -> Iterator[tuple[str, list[Batch]]]:
    """Yield a name and a turn for every place, and for the usual places in every setting."""
    yield from ((place, _turn(writer, message)) for place, message in _places(secret).items())
    for setting, text in _settings(secret, longest).items():
        yield f"a request, {setting}", [writer.request(text)]
        yield f"a result, {setting}", [writer.request(), writer.round(text=text)]
        yield f"an argument, {setting}", [writer.request(), writer.round(writer.call(text))]
        yield f"an answer, {setting}", [writer.request(), writer.answer(text)]
    texts = ["Nothing here."] * 5 + [f"Use {secret} for this."]
    yield "the last of several results", [writer.request(), writer.parallel_round(*texts)]
    calls = [writer.call(text) for text in texts]
    results = Message.tool(*map(writer.result, calls, texts), texts[-1])
    together = writer.batch(Kind.ROUND, Message.assistant(texts[-1], *calls), results)
    yield "a message with several calls or results", [writer.request(), together]


def _settings(secret: str, longest: int) -> dict[str, str]:
    # Another person's value of the same kind, as far as that can be guessed.
    other = re.sub("[a-y]", lambda found: chr(ord(found[0]) + 1), secret, count=2)
    filler = prose(longest // 2)
    # A scanner that reads in blocks splits some copy, whatever the size of its blocks.
    copies = "".join(f"{secret}{', and '[: 2 + n % 5]} " for n in range(min(longest, 70_000) // 40))
    # A match that is found in bytes, or in another case, and cut out of the text misses it whole.
    wide = "\u5e72\u8349\U0001f33e \u0130\xdf " * min(len(secret), longest // 20)
    return {
        "in a sentence": f"Use {secret} for this.",
        "after other values": f"Use {other}, or {other}, or else {secret} for this.",
        "between punctuation": f"({secret}) '{secret}' <{secret}> to={secret}; It is {secret}.",
        "on a line of its own": f"Use this:\n{secret}\r\n\t{secret}\n```\n{secret}\n```",
        "after other scripts": f"{wide}\uff1a{secret}\u3002 \u0130\xdf {secret} ok",
        "in a script with no spaces": f"\u8bf7\u7528{secret}\u8054\u7cfb",
        "in the middle and at the end of a long text": f"{filler} {secret} {filler} {secret}",
        "a great many times": f"{copies}and {secret}",
    }


def _turn(writer: Writer, message: Message) -> list[Batch]:
    """Return the shortest turn that has this message. A call or a result gets its other half."""
    if message.role is Role.SYSTEM:
        return [writer.batch(Kind.INSTRUCTIONS, message), writer.request()]
    if message.calls:
        call = writer.call().model_copy(update={"arguments": message.calls[0].arguments})
        return [writer.request(), writer.round(call, "Sent.")]
    if message.results:
        fields = message.results[0].model_dump(include={"content", "structured", "is_error"})
        return [writer.request(), writer.round(**fields)]
    if message.role is Role.ASSISTANT:
        return [writer.request(), writer.batch(Kind.ANSWER, message)]
    return [writer.batch(Kind.REQUEST, message)]


def _places(secret: str) -> dict[str, Message]:
    line, address = f"Use {secret} for this.", "https://example.com/notes"
    data, extra, signed = (
        line.encode(),
        {"acme": {"note": line}},
        {"anthropic": {"signature": "c2"}},
    )
    piece = re.sub(r"^\w+", "", secret)  # From its first sign on, which may mislead a scanner.
    escaped = f"\\u{ord(secret[0]):04x}{json.dumps(secret[1:])[1:-1]}"
    parts: dict[str, Part] = {
        "a second text": Text(text=line),
        "a text's extra": Text(text="Notes.", extra=extra),
        "a text file": Blob(data=data, mime_type="text/plain"),
        "a data URL": Link(uri=f"data:text/plain;base64,{base64.b64encode(data).decode()}"),
        "a link's address": Link(uri=f"{address}?q={secret}"),
        "a link's name": Link(uri=address, name=line),
        "a link's description": Link(uri=address, description=line),
        "a resource's address": Resource(uri=f"{address}?q={secret}", text="Notes."),
        "a resource's name": Resource(uri=address, name=line, text="Notes."),
        "a resource's title": Resource(uri=address, title=line, text="Notes."),
        "a resource's text": Resource(uri=address, text=line),
        "a resource's bytes": Resource(uri=address, data=data, mime_type="text/plain"),
    }
    values: dict[str, Any] = {
        "a field": {"to": line},
        "a nested field": {"rows": [{"to": ["bob", line]}]},
        "a deep field": json.loads('{"in": ' * 24 + json.dumps(line) + "}" * 24),
        "a key": {line: 1},
        "a bare key": {secret: 1},
    }
    if re.fullmatch("[1-9][0-9]{0,99}", secret):
        values["a number"] = {"n": int(secret)}
    arguments = {name: json.dumps(it) for name, it in values.items()} | {
        "an escape": f'{{"to": "Use {escaped if secret[0].isascii() else secret} for this."}}',
        "what is cut off": json.dumps({"to": line, "body": "Hello"})[:-4],
        "what is not JSON": line,
    }
    calls = {name: ToolCall(name="send", arguments=it) for name, it in arguments.items()}
    results: dict[str, dict[str, Any]] = {
        "a failed result": {"content": line, "is_error": True},
        "a result that is JSON": {"content": json.dumps({"to": line})},
        **{f"{name} of structured content": {"structured": it} for name, it in values.items()},
        **{f"{name} in a result": {"content": ["Found.", it]} for name, it in parts.items()},
    }
    schema = {"type": "object", "properties": {"to": {"type": "string", "description": line}}}
    tools: dict[str, Any] = {"description": line, "title": line, "input_schema": schema}
    return {
        "a request, as the whole of it": Message.user(secret),
        "a request that opens with a piece of it": Message.user(f"{piece} {line}"),
        "a request with labels": Message.user(line, labels=["pinned", "private"], principal="ada"),
        "a message of unknown role": Message(role="unknown", content=line),
        "a message's extra": Message.user("Read this.", extra=extra),
        "the instructions": Message.system(line),
        "reasoning": Message.assistant(Reasoning(text=line), "Done."),
        "signed reasoning": Message.assistant(Reasoning(text=line, extra=signed), "Done."),
        "a provider's own item": Message.assistant(Opaque(extra=extra), "Done."),
        **{name: Message.user("Read this.", it) for name, it in parts.items()},
        **{name: Message.tool(ToolResult(**it)) for name, it in results.items()},
        **{f"{name} in arguments": Message.assistant(it) for name, it in calls.items()},
        **{
            f"a tool's {key}": Message.system(Tools(tools=[Tool(name="send", **{key: it})]))
            for key, it in tools.items()
        },
    }


def reveals(message: Message, secret: str, outside: str = "") -> bool:
    """Whether a model could read it there, through JSON's escapes or a data URL."""
    texts = _readable((message.content, message.extra))
    return any(secret in (text.replace(outside, "\0") if outside else text) for text in texts)


def _readable(value: object) -> Iterator[str]:
    match value:
        case Model():
            yield from _readable([it for name, it in value if name not in _NAMES])
        case dict():
            yield from _readable(list(value.items()))
        case list() | tuple():
            for item in value:
                yield from _readable(item)
        case bytes():
            yield value.decode(errors="replace")
        case str():
            yield from (value, unescaped(value))
            if found := _DATA_URL.match(value):
                with suppress(ValueError):  # A policy may have cut it.
                    yield from _readable(base64.b64decode(found[1]))
        case int() if not isinstance(value, bool):
            yield str(value)
