"""Puts a text in every place that a message can hold one, in many settings, and finds it again."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from haymow.conformance._conversations._batches import Batch, Kind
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
    Text,
    Tool,
    Tools,
)

# A place's name, and a turn that has the text there.
Plant = tuple[str, list[Batch]]

# A policy has to keep these, or the request is no longer valid.
_NAMES = ("type", "id", "call_id", "mime_type")
_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_DATA_URL = re.compile(r"data:[^,]*;base64,([A-Za-z0-9+/=]+)")


def plantings(writer: Writer, secret: str, longest: int) -> Iterator[Plant]:
    """Every place in a plain sentence, and the usual places in every setting."""
    yield from _in_texts(writer, secret)
    yield from _in_files(writer, secret)
    for setting, text in _settings(secret, longest).items():
        yield f"a request, {setting}", [writer.request(text)]
        yield f"a result, {setting}", [writer.request(), writer.round(text=text)]
        yield f"an argument, {setting}", [writer.request(), writer.round(writer.call(text))]
        yield f"an answer, {setting}", [writer.request(), writer.answer(text)]
    calls = ["Nothing here."] * 5 + [f"Use {secret} for this."]
    yield "the last of several results", [writer.request(), writer.parallel_round(*calls)]


def _settings(secret: str, longest: int) -> dict[str, str]:
    # Another person's value of the same kind, as far as that can be guessed.
    other = re.sub("[a-y]", lambda found: chr(ord(found[0]) + 1), secret, count=2)
    filler = prose(longest // 2)
    # A scanner that reads in blocks splits some copy, whatever the size of its blocks.
    copies = "".join(f"{secret}{', and '[: 2 + n % 5]} " for n in range(min(longest, 70_000) // 40))
    return {
        "after other values": f"Use {other}, or {other}, or else {secret} for this.",
        "between punctuation": f"({secret}) '{secret}' <{secret}> to={secret}; It is {secret}.",
        "on a line of its own": f"Use this:\n{secret}\r\n\t{secret}\n```\n{secret}\n```",
        "after other scripts": f"\u5e72\u8349\U0001f33e\uff1a{secret}\u3002 \u0130\xdf {secret} ok",
        "in the middle and at the end of a long text": f"{filler} {secret} {filler} {secret}",
        "a great many times": f"{copies}and {secret}",
    }


def _in_texts(writer: Writer, secret: str) -> Iterator[Plant]:
    line = f"Use {secret} for this."
    piece = re.sub(r"^\w+", "", secret)  # From its first sign on, which may mislead a scanner.
    escaped = json.dumps(secret)[1:-1]
    if secret[0].isascii():
        escaped = f"\\u{ord(secret[0]):04x}{json.dumps(secret[1:])[1:-1]}"
    schema = {"type": "object", "properties": {"to": {"type": "string", "description": line}}}
    extra = {"acme": {"note": line}}

    for place, message in {
        "a request": Message.user(line),
        "a request, as the whole of it": Message.user(secret),
        "a request that opens with a piece of it": Message.user(f"{piece} {line}"),
        "a request's second text": Message.user("Read this.", line),
        "a request with labels": Message.user(line, labels=["pinned", "private"], principal="ada"),
        "a message of unknown role": Message(role="unknown", content=line),
        "a message's extra": Message.user("Read this.", extra=extra),
        "a text's extra": Message.user(Text(text="Read this.", extra=extra)),
    }.items():
        yield place, [writer.batch(Kind.REQUEST, message)]

    definitions: dict[str, Part] = {
        "the instructions": Text(text=line),
        "a tool's description": Tools(tools=[Tool(name="send", description=line)]),
        "a tool's title": Tools(tools=[Tool(name="send", title=line)]),
        "a tool's schema": Tools(tools=[Tool(name="send", input_schema=schema)]),
    }
    for place, part in definitions.items():
        yield place, [writer.batch(Kind.INSTRUCTIONS, Message.system(part)), writer.request()]

    responses: dict[str, Part] = {
        "an answer": Text(text=line),
        "reasoning": Reasoning(text=line),
        "a provider's own item": Opaque(extra={"acme": {"type": "search", "query": line}}),
    }
    for place, said in responses.items():
        request = writer.request()
        yield place, [request, writer.batch(Kind.ANSWER, Message.assistant(said, "Done."))]

    for place, arguments in {
        "an argument": json.dumps({"to": line}),
        "a nested argument": json.dumps({"mail": {"to": ["bob", line]}}),
        "an argument's key": json.dumps({line: 1}),
        "an argument with an escape": f'{{"to": "Use {escaped} for this."}}',
        "arguments that are cut off": json.dumps({"to": line, "body": "Hello"})[:-4],
        "arguments that are not JSON": line,
    }.items():
        request, call = writer.request(), writer.call().model_copy(update={"arguments": arguments})
        yield place, [request, writer.round(call, "Sent.")]

    for place, fields in {
        "a result": {"content": line},
        "a failed result": {"content": line, "is_error": True},
        "a result's second text": {"content": ["Found.", line]},
        "a result that is JSON": {"content": json.dumps({"to": line})},
        "structured content": {"structured": {"to": line}},
        "nested structured content": {"structured": {"rows": [{"to": line}]}},
        "a key of structured content": {"structured": {line: 1}},
    }.items():
        yield place, _returned(writer, fields)

    address = "https://example.com/notes"
    yield from _attached(
        writer,
        {
            "a link's address": Link(uri=f"{address}?q={secret}"),
            "a link's name": Link(uri=address, name=line),
            "a link's description": Link(uri=address, description=line),
            "a resource's text": Resource(uri=address, text=line),
            "a resource's address": Resource(uri=f"{address}?q={secret}", text="Notes."),
            "a resource's name": Resource(uri=address, name=line, text="Notes."),
            "a resource's title": Resource(uri=address, title=line, text="Notes."),
        },
    )


def _in_files(writer: Writer, secret: str) -> Iterator[Plant]:
    """Places that a walk over plain strings misses."""
    data = f"Use {secret} for this.\n".encode()
    yield from _attached(
        writer,
        {
            "a text file": Blob(data=data, mime_type="text/plain"),
            "a resource's bytes": Resource(uri="file:///notes", data=data, mime_type="text/plain"),
            "a data URL": Link(uri=f"data:text/plain;base64,{base64.b64encode(data).decode()}"),
        },
    )
    yield "a bare key of structured content", _returned(writer, {"structured": {secret: 1}})
    if re.fullmatch("[1-9][0-9]{0,99}", secret):
        yield (
            "a number in structured content",
            _returned(writer, {"structured": {"n": int(secret)}}),
        )


def _returned(writer: Writer, fields: Any) -> list[Batch]:
    return [writer.request(), writer.round(text="Found.", **fields)]


def _attached(writer: Writer, parts: dict[str, Part]) -> Iterator[Plant]:
    for place, part in parts.items():
        yield place, [writer.batch(Kind.REQUEST, Message.user("Read this.", part))]
        yield f"{place}, in a result", _returned(writer, {"content": [part]})


def reveals(message: Message, secret: str) -> bool:
    """Whether a model could read it there, through JSON's escapes or a data URL."""
    return any(secret in text for text in _readable((message.content, message.extra)))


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
            yield value
            yield _ESCAPE.sub(lambda found: json.loads(f'"{found[0]}"'), value)
            if found := _DATA_URL.match(value):
                with suppress(ValueError):  # A policy may have cut it.
                    yield from _readable(base64.b64decode(found[1]))
        case int() if not isinstance(value, bool):
            yield str(value)
