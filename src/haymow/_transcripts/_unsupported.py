"""Recognising formats that haymow does not read, so that they are refused and not misread."""

from collections.abc import Iterator
from typing import Any, NoReturn

from haymow._conversion import kind_of
from haymow._transcripts._dialects import Items
from haymow._transcripts._formats import PROVIDERS
from haymow.errors import MessageError

_TAKEN = (
    f"haymow reads the messages of {', '.join(it.title for it in PROVIDERS.values())}, Ollama, "
    "LangChain and ShareGPT, its own, and the logs of Claude Code, Codex, tau2-bench and Inspect."
)
_BEDROCK = "in the format of Bedrock's Converse API"
_VERCEL, _STREAM = "in the format of Vercel's AI SDK", "one chunk of a streamed response"
_GEMINI_CLI = "a log of Gemini CLI"
# What a record with no "content" is, by the keys that it has. The first match wins.
_RECORDS = {
    ("mapping", "current_node"): "an export from ChatGPT",
    ("chat_messages",): "an export from claude.ai",
    ("sessionId", "projectHash"): _GEMINI_CLI,
    ("output", "stopReason"): _BEDROCK,
    ("instruction", "output"): "an Alpaca record",
    ("parts", "kind"): "a dump of pydantic-ai's messages",
    ("parts", "info"): "an export from opencode",
    ("parts", "messageId"): "a message of the A2A protocol",
}
_BEDROCK_BLOCKS = {
    *("toolUse", "toolResult", "reasoningContent", "cachePoint", "image", "document", "video"),
    *("guardContent", "citationsContent"),
}
# Where Cursor, Cohere, LlamaIndex and others put what a message says.
_INSTEAD_OF_CONTENT = ("message", "text", "blocks", "value")
_BEDROCK_SETTINGS = {"inferenceConfig", "toolConfig", "additionalModelRequestFields"}
_BODY_KEYS = _BEDROCK_SETTINGS | {"system", "choices", "done", "message"}
_KEYS_SHOWN = 6


def refuse_unsupported(body: dict[str, Any], items: Items) -> None:
    # A data set's other columns may have any name, so little can be told from a body's keys.
    clues = {key: body[key] for key in body.keys() & _BODY_KEYS}
    if "contents" in body:
        clues.pop("toolConfig", None)  # Gemini has this setting too.
    if "modelId" in body and any(_has_untyped_blocks(item, "content") for _, item in items):
        raise MessageError(f"this is {_BEDROCK}. {_TAKEN}")
    for place, record in [("", clues), *items]:
        if isinstance(record, dict) and (what := next(_names(record), None)):
            raise MessageError(f"{place}{': ' * bool(place)}this is {what}. {_TAKEN}")


def refuse_unrecognised(place: str, value: Any) -> NoReturn:
    refuse_unsupported({}, [(place, value)])
    what = kind_of(value)
    if isinstance(value, dict):
        keys = ", ".join(f'"{key[:40]}"' for key in list(value)[:_KEYS_SHOWN])
        more = " and more" * (len(value) > _KEYS_SHOWN)
        kind = f' of type "{value["type"][:40]}",' if isinstance(value.get("type"), str) else ""
        what = f"an object{kind} with the keys {keys}{more}" if value else "an empty object"
    raise MessageError(f"{place}: found {what}, which is no message or conversation. {_TAKEN}")


def _names(record: dict[str, Any]) -> Iterator[str]:
    if "content" not in record:
        yield from (what for keys, what in _RECORDS.items() if record.keys() >= {*keys})
        # Gemini's messages have parts too, but those have no type.
        if any("type" in part for part in _objects(record, "parts")):
            yield _VERCEL if "id" in record else 'a message with typed "parts" and no "content"'
        for key in _INSTEAD_OF_CONTENT:
            if "role" in record and record.get(key) and not record.get("tool_calls"):
                yield f'a message with "{key}" and no "content"'
    if record.get("type") == "gemini":
        yield _GEMINI_CLI
    if not _BEDROCK_SETTINGS.isdisjoint(record) or _has_untyped_blocks(record, "system"):
        yield _BEDROCK
    if record.get("done") is False and "message" in record:
        yield _STREAM
    for block in _objects(record, "content", "choices"):
        if "delta" in block:
            yield _STREAM
        # DashScope's blocks have no type either, but an image of theirs is a string.
        elif "type" not in block and any(isinstance(block.get(k), dict) for k in _BEDROCK_BLOCKS):
            yield _BEDROCK
        elif block.get("type") in ("tool-call", "tool-result"):
            yield _VERCEL


def _has_untyped_blocks(record: Any, key: str) -> bool:
    return isinstance(record, dict) and any("type" not in block for block in _objects(record, key))


def _objects(record: dict[str, Any], *keys: str) -> Iterator[dict[str, Any]]:
    for key in keys:
        if isinstance(values := record.get(key), list):
            yield from (value for value in values if isinstance(value, dict))
