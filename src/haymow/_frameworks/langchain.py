"""LangChain's messages, to and from ours.

One message is one message. Content moves to real parts, and the other fields stay under
`extra["langchain"]`, except copies of the content. docs/internals/hints.md lists the hints.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from _haymow_wire.values import freeze, thaw, to_base64
from haymow._conversion import (
    ANY_IMAGE,
    PDF,
    UNKNOWN,
    EncodeReport,
    Entry,
    Extras,
    Json,
    Kept,
    Rules,
    arguments_of,
    audio_type,
    from_base64,
    from_file_data,
    from_url,
    guard,
    identified,
    is_web,
    overlay,
    result_parts,
    to_file_data,
)
from haymow._extras import needs_extra
from haymow._frameworks import _binary
from haymow._frameworks._mapping import as_text, from_json, gather, to_json, with_filtered
from haymow.errors import MessageError
from haymow.messages import (
    Blob,
    Link,
    Message,
    Opaque,
    Part,
    Reasoning,
    Role,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Usage,
)

with needs_extra("langchain"):
    from langchain_core import messages as lc
    from langchain_core.utils.function_calling import convert_to_openai_tool

_EXTRAS = Extras("langchain")
_RULES = Rules(_EXTRAS)
_ROLES = {
    "human": Role.USER,
    "user": Role.USER,
    "ai": Role.ASSISTANT,
    "assistant": Role.ASSISTANT,
    "system": Role.SYSTEM,
    "developer": Role.SYSTEM,
}
_CLASSES: dict[Role, type[lc.BaseMessage]] = {
    Role.SYSTEM: lc.SystemMessage,
    Role.ASSISTANT: lc.AIMessage,
}
_FILES = ("image", "audio", "video", "file", "document")
_MEDIA_BLOCKS = (
    *_FILES,
    "image_url",
    "media",
    "text-plain",
    "input_image",
    "input_audio",
    "input_file",
)
# Where LangChain's blocks, old and new, and each provider's hold their data or its address.
_MEDIA_PATHS = (
    *("base64", "url", "data", "image_url", "image_url.url", "source.data", "source.url"),
    *("input_audio.data", "file.file_data", "file_data", "file_url", "file_uri"),
)
_ADDRESSES = ("url", "uri", "file_data")
# Blocks that hold a call which `tool_calls` has too, and their keys for its id and arguments.
_CALL_BLOCKS = {
    "tool_call": ("id", "args"),
    "invalid_tool_call": ("id", "args"),
    "tool_use": ("id", "input"),
    "function_call": ("call_id", "arguments"),
    "custom_tool_call": ("call_id", "input"),
}
# Fields in which integrations repeat the content in a form that a search for its text would miss.
_COPIES = frozenset({"tool_calls", "function_call", "parsed", "logprobs", "logprobs_result"})
# Fields that are always kept, because an integration needs them to rebuild its request.
_NEEDED = frozenset({"id", "model_provider", "output_version", "reasoning", "tool_outputs"})
_SHORTEST_QUOTE = 8
_DERIVED = ("annotations", "citations", "logprobs", "parsed", "signature", "extras")


def decode(messages: Iterable[lc.BaseMessage]) -> list[Message]:
    """Return one of our messages for each of LangChain's."""
    return [_read(message) for message in messages]


def encode(messages: Sequence[Message]) -> list[Any]:
    """Return a valid request. What had to be repaired is reported by a `FormatWarning`."""
    report = EncodeReport("LangChain", own=_EXTRAS.format)
    written = [_write(entries, report) for entries in gather(messages, _RULES, report)]
    report.foreign_fields(messages)
    report.warn()
    return [message for message in written if message is not None]


def usage(reply: lc.AIMessage) -> Usage | None:
    """Return what was counted for a reply, or None if it does not state its prompt's size."""
    if not (counted := reply.usage_metadata):
        return None
    cached = counted.get("input_token_details", {}).get("cache_read") or 0
    model = reply.response_metadata.get("model_name")
    return Usage(counted["input_tokens"], cached, counted["output_tokens"], model)


def decode_tools(tools: Iterable[Any]) -> list[Tool]:
    """Return the tools that are functions. A provider's own kinds have nothing to filter."""
    return [tool for tool in map(_read_tool, tools) if tool]


def encode_tools(filtered: Sequence[Tool], tools: Iterable[Any]) -> list[Any]:
    return with_filtered(tools, filtered, _read_tool, _write_tool)


def _write_tool(tool: Any, description: str, schema: Any) -> Any:
    written = convert_to_openai_tool(tool)
    function = written["function"] | {"description": description, "parameters": schema}
    return written | {"function": function}


def _read_tool(tool: Any) -> Tool | None:
    if isinstance(tool, dict) and tool.get("type", "function") != "function":
        return None
    try:
        function = convert_to_openai_tool(tool)["function"]
    except (ValueError, KeyError):  # As for Google's {"google_search": {}}.
        return None
    description, schema = function.get("description") or "", function.get("parameters") or {}
    return Tool(name=function["name"], description=description, input_schema=_plain(schema) or {})


def _read(message: lc.BaseMessage) -> Message:
    calls = _read_calls(message) if isinstance(message, lc.AIMessage) else []
    kwargs = dict(message.additional_kwargs)
    parts: list[Any] = []
    if isinstance(kwargs.get("reasoning_content"), str):
        thought = kwargs.pop("reasoning_content")
        parts.append(Reasoning(text=thought, extra=_EXTRAS.keep({}, kwarg=True)))
    if isinstance(message.content, list):
        parts += [part for block in message.content for part in _read_block(block, calls)]
    elif message.content or not calls:
        parts.append(Text(text=message.content))
    parts += calls
    said = set(_sayings(parts))
    fields = {
        "id": message.id,
        "name": message.name,
        "role": getattr(message, "role", None),
        "usage_metadata": _plain(getattr(message, "usage_metadata", None)),
        "additional_kwargs": _without_copies(kwargs, said),
        "response_metadata": _without_copies(message.response_metadata, said),
    }
    fields = {key: value for key, value in fields.items() if value}
    if isinstance(message, lc.ToolMessage):
        if message.artifact is not None:  # It is for the program, and no model is sent it.
            fields["artifact"] = _plain(message.artifact) or to_jsonable_python(
                message.artifact, fallback=repr, bytes_mode="base64", inf_nan_mode="strings"
            )
        name, failed = fields.pop("name", ""), message.status == "error"
        result = ToolResult(content=parts, call_id=message.tool_call_id, name=name, is_error=failed)
        role, parts = Role.TOOL, [result]
    else:
        kinds = (role for role, kind in _CLASSES.items() if isinstance(message, kind))
        role = next(kinds, _ROLES.get(str(fields.get("role", message.type)), Role.UNKNOWN))
    extra = _EXTRAS.keep(fields, list=isinstance(message.content, list))
    return Message(role=role, content=parts, extra=extra or {_EXTRAS.format: {}})


def _read_calls(message: lc.AIMessage) -> list[ToolCall]:
    valid = [
        ToolCall(id=call["id"] or "", name=call["name"], arguments=_arguments(call))
        for call in message.tool_calls
    ]
    # An invalid call's `error` quotes its arguments, so it is not kept.
    return valid + [
        ToolCall(
            id=call["id"] or "",
            name=call["name"] or "",
            arguments=call["args"] or "",
            extra=_EXTRAS.keep({}, invalid=True),
        )
        for call in message.invalid_tool_calls
    ]


def _arguments(call: lc.ToolCall) -> str:
    if _binary.extract(call["args"])[1]:
        raise MessageError(
            f"The arguments of the call to {call['name']!r} hold bytes, which are not JSON. "
            "Pass them as base64 text."
        )
    return to_json(call["args"])


def _read_block(block: str | Json, calls: list[ToolCall]) -> list[Part]:
    """Read one element of a content list. If it is one of the calls, take that out of `calls`."""
    if isinstance(block, str):
        return [Text(text=block, extra=_EXTRAS.keep({}, bare=True))]
    block = {key: value for key, value in block.items() if key != "parsed"}
    if part := _read_known_block(_checked(block), calls):
        return [part]
    outline, blobs = _binary.extract(block)
    if not blobs:
        fields = _checked(block)
        return [_read_file(fields) or _read_text(fields) or _opaque(fields)]
    hints = [_EXTRAS.keep(_checked(outline), bytes=0)]
    hints += [_EXTRAS.keep({}, bytes=number) for number in range(1, len(blobs))]
    return [blob.model_copy(update={"extra": e}) for blob, e in zip(blobs, hints, strict=True)]


def _opaque(fields: Json) -> Opaque:
    return Opaque(extra=_EXTRAS.keep(fields, block=True))


def _checked(block: Json) -> Json:
    try:
        fields: Json = thaw(freeze(_binary.escape(block)))
    except ValueError as error:
        name = block.get("type") or next(iter(block))
        raise MessageError(
            f"The content block {name!r} cannot be stored: {error}. Use JSON values and bytes."
        ) from None
    return fields


def _read_known_block(fields: Json, calls: list[ToolCall]) -> Part | None:
    """Read a text, reasoning or a call. Any bytes in these are signatures, and not content."""
    kind = str(fields.get("type"))
    if kind in ("text", "text-plain", "input_text", "output_text") and isinstance(
        fields.get("text"), str
    ):
        text = fields.pop("text")
        checksum = guard(text, fields, _DERIVED)
        return Text(
            text=text, extra=_EXTRAS.keep(fields, usual={"type": "text"}, checksum=checksum)
        )
    if kind in ("reasoning", "thinking") and isinstance(fields.get(kind), str):
        text = fields.pop(kind)
        return Reasoning(
            text=text, extra=_EXTRAS.keep(fields, checksum=guard(text, fields, _DERIVED))
        )
    if kind in _CALL_BLOCKS:
        id_key, arguments_key = _CALL_BLOCKS[kind]
        if call := next((call for call in calls if call.id == fields.get(id_key)), None):
            calls.remove(call)
            if kind == "function_call" and isinstance(fields.get("arguments"), str):
                call = call.model_copy(update={"arguments": fields["arguments"]})
            for copied in (id_key, arguments_key, "name", "partial_json", "error"):
                fields.pop(copied, None)
            return _EXTRAS.with_hints(call, block=fields)
    return None


def _read_text(fields: Json) -> Text | None:
    """Read Bedrock's text, which has no type, or a document of plain text."""
    source = fields.get("source")
    if isinstance(fields.get("text"), str) and fields.get("type") in (None, "file"):
        text, path = fields.pop("text"), "text"
    elif (
        isinstance(source, dict)
        and source.get("type") == "text"
        and isinstance(source.get("data"), str)
    ):
        text, path = source.pop("data"), "source.data"
    else:
        return None
    return Text(text=text, extra=_EXTRAS.keep(fields, at={path: True}, text=True))


def _read_file(fields: Json) -> Blob | Link | None:
    """Read media in LangChain's own shape, or in a provider's. `$at` is where it stood."""
    part: Blob | Link
    kind = str(fields.get("type"))
    for path in _MEDIA_PATHS:
        outer, _, key = path.rpartition(".")
        holder = fields.get(outer) if outer else fields
        if kind not in _MEDIA_BLOCKS or not isinstance(holder, dict):
            continue
        if not isinstance(value := holder.get(key), str):
            continue
        mime_type = holder.get("mime_type") or holder.get("media_type")
        if outer == "input_audio":
            mime_type = audio_type(str(holder.get("format")))
        bare = False
        if key == "file_data":
            part, bare = from_file_data(value)
        elif key.endswith(_ADDRESSES):
            usual = ANY_IMAGE if "image" in kind else ""
            part = from_url(value, str(mime_type or usual))
        elif holder.get("type") != "text" and (data := from_base64(value)) is not None:
            part = Blob(data=data, mime_type=str(mime_type or UNKNOWN))
        else:
            continue
        del holder[key]
        return part.model_copy(update={"extra": _EXTRAS.keep(fields, at={path: True}, bare=bare)})
    return None


def _plain(value: Any) -> Any:
    """Return a field as JSON, or None if it holds an object that JSON cannot represent."""
    try:
        return thaw(freeze(_binary.escape(value)))
    except ValueError:
        return None


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _sayings(parts: Iterable[Part]) -> Iterator[str]:
    for part in parts:
        if isinstance(part, Text | Reasoning):
            yield part.text
        elif isinstance(part, ToolCall):
            yield from _strings(from_json(part.arguments))


def _without_copies(fields: Mapping[Any, Any], said: set[str]) -> Json:
    """Drop the fields that repeat the content, which would keep what a policy has redacted."""

    def repeats(text: str) -> bool:
        quoted = (saying in text for saying in said if len(saying) >= _SHORTEST_QUOTE)
        return bool(text) and (text in said or any(quoted))

    kept = {}
    for key, value in fields.items():
        plain = _plain(value)
        if not isinstance(key, str) or key in _COPIES or (plain is None and value is not None):
            continue
        if key in _NEEDED or not any(map(repeats, _strings(plain))):
            kept[key] = plain
    return kept


def _write(entries: list[Entry], report: EncodeReport) -> lc.BaseMessage | None:
    role, result = entries[0].role, entries[0].result
    kept = _EXTRAS.of(entries[0].extra)
    parts: Sequence[Part] = [part for entry in entries for part in entry.parts]
    fields = _binary.unescape(kept.fields())
    values: Json = {}
    if result:
        parts = result_parts(result, report)
        values = {"tool_call_id": result.call_id, "name": result.name or None}
        values["status"] = "error" if result.is_error else "success"
    blocks: list[Any] = []
    for part in _rejoined(parts, report):
        if isinstance(part, dict):
            blocks.append(part)
        elif isinstance(part, ToolCall):
            key, call, block = _write_call(part)
            values.setdefault(key, []).append(call)
            blocks += [_binary.unescape(block)] if block else []
        elif isinstance(part, Reasoning) and _EXTRAS.of(part.extra).has_hint("kwarg"):
            values["additional_kwargs"] = {"reasoning_content": part.text}
        elif (written := _write_block(part, role, report)) is not None:
            blocks.append(_binary.unescape(written))
    if not (blocks or values) and (parts or not kept.present):
        return None
    values["content"] = _as_content(blocks, kept)
    kind = lc.ToolMessage if result else _CLASSES.get(role, lc.HumanMessage)
    with suppress(ValidationError):
        chat = "role" in fields and not values.keys() - {"content"}
        return (lc.ChatMessage if chat else kind)(**overlay(dict(values), fields))
    report.left_out("fields that a policy made invalid")
    return kind(**values)


def _place_in_block(part: Part) -> object:
    entry = part.extra.get(_EXTRAS.format)
    return entry.get("$bytes") if isinstance(entry, dict) else None


def _rejoined(parts: Sequence[Part], report: EncodeReport) -> Iterator[Part | Json]:
    """Yield the parts, with the blobs that were taken out of one block put back into it."""

    def number(part: Part) -> object:
        return _place_in_block(part) if isinstance(part, Blob) else None

    at = 0
    while at < len(parts):
        end = at + 1
        if number(parts[at]) != 0:
            yield parts[at]
        else:
            while end < len(parts) and number(parts[end]) == end - at:
                end += 1
            data = [part.data for part in parts[at:end] if isinstance(part, Blob)]
            try:
                yield _binary.insert(_binary.unescape(_EXTRAS.of(parts[at].extra).fields()), data)
            except LookupError:
                report.left_out("a block from which a policy removed a file, and kept the others")
                yield from parts[at:end]
        at = end


def _as_content(blocks: list[Any], kept: Kept) -> str | list[Any]:
    if kept.has_hint("list") or len(blocks) > 1:
        return blocks
    if not blocks:
        return ""
    plain = isinstance(blocks[0], dict) and blocks[0].keys() == {"type", "text"}
    return blocks[0]["text"] if plain else blocks


def _write_call(part: ToolCall) -> tuple[str, Json, Json | None]:
    """Return the field that lists the call, its entry there, and its block if it had one."""
    kept = _EXTRAS.of(part.extra)
    args = None if kept.has_hint("invalid") else arguments_of(part)
    call = {"id": part.id, "name": part.name, "args": part.arguments if args is None else args}
    block = kept.table("block")
    if block and (kind := str(block.get("type"))) in _CALL_BLOCKS:
        id_key, arguments_key = _CALL_BLOCKS[kind]
        spellings = {
            "function_call": part.arguments,
            "custom_tool_call": next(iter((args or {}).values()), ""),
            "tool_use": args or {},
        }
        block |= {id_key: part.id, "name": part.name}
        block[arguments_key] = spellings.get(kind, call["args"])
    return "invalid_tool_calls" if args is None else "tool_calls", call, block


def _write_block(part: Part, role: Role, report: EncodeReport) -> str | Json | None:
    kept = _EXTRAS.of(part.extra)
    if isinstance(part, Opaque) and kept.has_hint("block"):
        return kept.fields()
    if isinstance(part, Reasoning) and (kind := kept.choice("type", ["reasoning", "thinking"])):
        if kept.describes(part.text):
            return {**kept.fields(), kind: part.text}
        report.left_out("reasoning that no longer matches its signature")
        return None
    path = next(iter(kept.table("at") or {}), None)
    if path and (
        isinstance(part, Blob | Link) or (isinstance(part, Text) and kept.has_hint("text"))
    ):
        outer, _, key = path.rpartition(".")
        bare = kept.has_hint("bare") or not key.endswith(_ADDRESSES)
        body = {key: part.text if isinstance(part, Text) else to_file_data(part, bare=bare)}
        return overlay({outer: body} if outer else {**body}, kept.fields())
    if role not in (Role.SYSTEM, Role.ASSISTANT) and (file := _write_file(identified(part))):
        return file
    text = as_text(part, f"{role}'s content", report)
    if text is None or kept.has_hint("bare"):
        return text.text if text else None
    # A policy may have put a text in a file's place, and left the file's fields on it.
    was_file = path or _place_in_block(part) is not None
    fields = {} if was_file else _EXTRAS.of(text.extra).fields_for(text.text, _DERIVED)
    return {"type": "text", **fields, "text": text.text}


def _write_file(part: Part) -> Json | None:
    """Return LangChain's standard block, which each integration turns into its provider's."""
    if not (isinstance(part, Blob) or (isinstance(part, Link) and is_web(part))):
        return None
    kind = "file" if part.mime_type == PDF else part.mime_type.partition("/")[0]
    if kind not in _FILES:
        return None
    if isinstance(part, Link):
        return {"type": kind, "url": part.uri}
    return {"type": kind, "base64": to_base64(part.data), "mime_type": part.mime_type}
