"""pydantic-ai's messages, to and from ours.

A response is one message. A request mixes roles, so each of its parts is one, and all but the first
have the hint `$continues`. Content moves to real parts, and the other fields of pydantic-ai's own
JSON stay under `extra["pydantic_ai"]`. docs/internals/hints.md lists the hints.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

from pydantic import ValidationError

from _haymow_wire.values import thaw
from haymow._conversion import (
    PDF,
    UNKNOWN,
    EncodeReport,
    Entry,
    Extras,
    Json,
    Rules,
    guard,
    identified,
    is_web,
    result_parts,
)
from haymow._extras import needs_extra
from haymow._frameworks._mapping import (
    as_text,
    from_json,
    gather,
    output_tool,
    to_json,
    with_filtered,
)
from haymow.messages import (
    Blob,
    Link,
    Message,
    MessageLike,
    Opaque,
    Part,
    Reasoning,
    Role,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Usage,
    as_messages,
)

with needs_extra("pydantic-ai"):
    from pydantic_ai import ModelSettings, ToolDefinition, messages as ai
    from pydantic_ai.models import Model, ModelRequestParameters

_EXTRAS = Extras("pydantic_ai")
_RULES = Rules(_EXTRAS)
_PROMPTS = {"system-prompt": Role.SYSTEM, "user-prompt": Role.USER}
_URLS = {"image": "image-url", "audio": "audio-url", "video": "video-url"}
_URL_KINDS = (*_URLS.values(), "document-url")
_UNTYPED = ("", UNKNOWN)
_NO_FAULT = ("success", "skipped")
# These fields quote or sign a text, so they are dropped when a policy changes it.
_DERIVED = ("citations", "signature", "provider_details")


def decode(model_messages: Iterable[ai.ModelMessage]) -> list[Message]:
    """Return our messages. Each of theirs is read on its own, so a history can come in pieces."""
    originals = list(model_messages)
    dumps = ai.ModelMessagesTypeAdapter.dump_python(originals, mode="json", fallback=repr)
    messages: list[Message] = []
    for original, dump in zip(originals, dumps, strict=True):
        fields = _stated(original, dump)
        parts = list(zip(original.parts, fields.pop("parts", ()), strict=True))
        if isinstance(original, ai.ModelResponse):
            messages.append(_read_response(original, parts, fields))
        else:
            messages += _read_request(parts, fields)
    return messages


def encode(messages: Iterable[MessageLike]) -> list[ai.ModelMessage]:
    """Return a valid history. What had to be repaired is reported by a `FormatWarning`."""
    checked = as_messages(messages)
    report = EncodeReport("pydantic-ai", own=_EXTRAS.format)
    history: list[ai.ModelMessage] = []
    for entries in gather(checked, _RULES, report, _continues):
        try:
            written = _write(entries, report)
        except ValidationError:
            report.left_out("fields that a policy made invalid")
            written = _write([_bare(entry) for entry in entries], report)
        history += written
    report.foreign_fields(checked)
    report.warn()
    return history


def usage(response: ai.ModelResponse) -> Usage | None:
    counted = response.usage
    counts = counted.input_tokens, counted.cache_read_tokens, counted.output_tokens
    return Usage(*counts, response.model_name) if counted.input_tokens else None


def decode_tools(parameters: ModelRequestParameters) -> list[Tool]:
    """Return the tools that a request declares, and its output's schema as one more."""
    tools = list(map(_read_tool, parameters.declared_tool_defs.values()))
    if (output := parameters.output_object) and not _output_as_tool(parameters):
        tools.append(output_tool(output.json_schema, output.description))
    return tools


def with_tools(parameters: ModelRequestParameters, filtered: list[Tool]) -> ModelRequestParameters:
    """Return a request's parameters with what the filters have made of its tools."""
    declared = parameters.declared_tool_defs
    written = with_filtered(declared.values(), filtered, _read_tool, _write_tool)
    by_name = dict(zip(declared, written, strict=True))
    if output := parameters.output_object:
        same = _output_as_tool(parameters)
        shown = _read_tool(by_name[same]) if same else filtered[-1]
        description, schema = output.description and shown.description, thaw(shown.input_schema)
        output = dataclasses.replace(output, description=description, json_schema=schema)
    return dataclasses.replace(
        parameters,
        function_tools=[by_name.get(it.name, it) for it in parameters.function_tools],
        output_tools=[by_name.get(it.name, it) for it in parameters.output_tools],
        output_object=output,
    )


def _output_as_tool(parameters: ModelRequestParameters) -> str | None:
    """Name the tool that has the output's schema too. The model will send only one of the two."""
    if output := parameters.output_object:
        for tool in parameters.output_tools:
            is_described = output.description in (None, tool.description)
            if is_described and tool.parameters_json_schema == output.json_schema:
                return tool.name
    return None


def _read_tool(tool: ToolDefinition) -> Tool:
    schema = tool.parameters_json_schema
    return Tool(name=tool.name, description=tool.description or "", input_schema=schema)


def _write_tool(tool: ToolDefinition, description: str, schema: Any) -> ToolDefinition:
    return dataclasses.replace(tool, description=description, parameters_json_schema=schema)


def with_caching(model: Model, settings: ModelSettings | None) -> ModelSettings | None:
    """Turn on the prompt cache of Claude, which is off unless asked for, if nothing has set it."""
    is_claude = model.system == "anthropic" or "claude" in model.model_name
    is_set = "cache" in {**(model.settings or {}), **(settings or {})}
    return {**(settings or {}), "cache": True} if is_claude and not is_set else settings


def _stated(original: Any, dump: Json) -> Json:
    """A dataclass's JSON without the fields that hold their default, except for its kind."""
    defaults = {field.name: field.default for field in dataclasses.fields(original)}
    return {
        key: value
        for key, value in dump.items()
        if (key.endswith("kind") and value is not None) or defaults.get(key, ...) != value
    }


def _read_request(parts: list[tuple[Any, Json]], fields: Json) -> Iterator[Message]:
    del fields["kind"]
    if not parts:
        yield Message(role=Role.UNKNOWN, content=(), extra=_EXTRAS.keep(fields, empty=True))
    kinds = [dump["part_kind"] for _, dump in parts]
    for index, (part, dump) in enumerate(parts):
        rest = _stated(part, dump)
        hints: Json = {}
        content: Sequence[Part]
        # The framework's own notes get no role, or a window would keep them as the user's request.
        role = _PROMPTS.get(rest["part_kind"], Role.UNKNOWN)
        if rest["part_kind"] == "tool-return":
            role, content = Role.TOOL, [_read_result(part, rest)]
        elif role is Role.USER and not isinstance(part.content, str):
            content = list(map(_read_item, part.content, rest.pop("content")))
            hints = {"part": rest, "list": True}
        elif isinstance(rest.get("content"), str) and not kinds[index].endswith("-delta"):
            content, hints = [Text(text=rest.pop("content"))], {"part": rest}
        elif rest["part_kind"] == "retry-feedback":
            content, hints = [_as_json(rest.pop("content"))], {"part": rest}
        else:
            content = [Opaque(extra=_EXTRAS.keep(rest))]
            if "tool-return" in kinds[index:]:
                role = Role.TOOL  # Another role would part later results from their calls.
            elif kinds[index].endswith(("-baseline", "-delta")):
                role = Role.SYSTEM  # It sets instructions or tools, so a window must keep it.
        if kinds[index] in _PROMPTS:
            del rest["part_kind"]
        if index:
            extra = _EXTRAS.keep({}, continues=True, **hints)
        else:
            extra = {_EXTRAS.format: {}} | _EXTRAS.keep(fields, **hints)
        yield Message(role=role, content=content, extra=extra)


def _as_json(value: Any) -> Text:
    return Text(text=to_json(value), extra=_EXTRAS.keep({}, json=True))


def _read_item(item: Any, dump: Any) -> Text | Blob | Link | Opaque:
    """One element of a user's prompt, or a file among a tool's results."""
    if isinstance(item, str):
        return Text(text=item)
    fields = _stated(item, dump)
    if isinstance(item, ai.StructuredContent):
        # Only the text is stored. If it does not parse to the value, the item becomes plain text.
        exact = from_json(item.content) == fields["value"]
        fields = {"kind": item.kind if exact else "text-content", "metadata": dump["metadata"]}
    if isinstance(item, ai.TextContent):
        fields.pop("content", None)
        return Text(text=item.content, extra=_EXTRAS.keep(fields))
    if not isinstance(item, ai.BinaryContent | ai.FileUrl):
        return Opaque(extra=_EXTRAS.keep(fields, block=True))
    mime_type = fields.pop("media_type", None) or ""
    if isinstance(item, ai.BinaryContent):
        del fields["kind"], fields["data"]
        if item.identifier == ai.BinaryContent(item.data, media_type=mime_type).identifier:
            del fields["identifier"]
        extra = _EXTRAS.keep(fields, as_is=mime_type in _UNTYPED)
        return Blob(data=item.data, mime_type=mime_type, extra=extra)
    if item.identifier == ai.ImageUrl(item.url).identifier:
        del fields["identifier"]
    return Link(uri=fields.pop("url"), mime_type=mime_type, extra=_EXTRAS.keep(fields))


def _read_result(part: Any, fields: Json) -> ToolResult:
    def read(item: Any, dump: Any) -> Text | Blob | Link | Opaque:
        if isinstance(item, str) or ai.is_multi_modal_content(item):
            return _read_item(item, dump)
        if isinstance(item, bytes):
            blob = Blob(data=item, extra=_EXTRAS.keep({}, raw=True))
            return cast("Blob", identified(blob))
        # Fields are dumped under their aliases, since pydantic-ai shows those to the model.
        return _as_json(ai.tool_return_ta.dump_python(item, mode="json", by_alias=True))

    dump = fields.pop("content")
    # A list that holds files gives a part for each item. Any other value is a single part.
    listed = bool(part.files) and not ai.is_multi_modal_content(part.content)
    content = list(map(read, part.content, dump)) if listed else [read(part.content, dump)]
    if not fields.get("content_file_digests"):
        fields.pop("content_file_digests", None)
    del fields["part_kind"]
    return ToolResult(
        content=content,
        call_id=fields.pop("tool_call_id"),
        name=fields.pop("tool_name", part.tool_name),
        is_error=part.outcome not in _NO_FAULT,
        extra=_EXTRAS.keep(fields, list=listed),
    )


def _read_response(
    response: ai.ModelResponse, parts: list[tuple[Any, Json]], fields: Json
) -> Message:
    del fields["kind"]
    usage = {key: value for key, value in fields.pop("usage").items() if value}
    if usage:
        fields["usage"] = usage
    message = Message.assistant(*(_read_output(part, _stated(part, dump)) for part, dump in parts))
    logprobs = (response.provider_details or {}).get("logprobs")
    checksum = guard(message.text, {"logprobs": logprobs}, ["logprobs"])
    return message.model_copy(update={"extra": _EXTRAS.keep(fields, checksum=checksum)})


def _read_output(part: Any, fields: Json) -> Part:
    kind = fields.pop("part_kind")
    if kind in ("text", "thinking"):
        text = fields.pop("content")
        extra = _EXTRAS.keep(fields, checksum=guard(text, fields, _DERIVED))
        if kind == "text":
            return Text(text=text, extra=extra)
        return Reasoning(text=text, extra={_EXTRAS.format: {}} | extra)
    if kind == "tool-call":
        args = fields.pop("args", None)
        return ToolCall(
            id=fields.pop("tool_call_id"),
            name=fields.pop("tool_name", part.tool_name),
            arguments=to_json(args) if isinstance(args, dict) else "{}" if args is None else args,
            extra=_EXTRAS.keep(fields, json=isinstance(args, dict), absent=args is None),
        )
    if kind == "file":
        blob = _read_item(part.content, fields.pop("content"))
        return _EXTRAS.with_hints(blob, part=fields) if fields else blob
    return Opaque(extra=_EXTRAS.keep({"part_kind": kind, **fields}))


def _continues(_first: Entry, entry: Entry) -> bool:
    kept = _EXTRAS.of(entry.extra)
    return kept.has_hint("continues") or not kept.present


def _bare(entry: Entry) -> Entry:
    def bare(part: Part) -> Part:
        inner = {"content": list(map(bare, part.content))} if isinstance(part, ToolResult) else {}
        return part.model_copy(update={"extra": {}, **inner})

    return Entry(entry.role, list(map(bare, entry.parts)))


def _write(entries: list[Entry], report: EncodeReport) -> list[ai.ModelMessage]:
    kept = _EXTRAS.of(entries[0].extra)
    fields = kept.fields()
    if entries[0].role is Role.ASSISTANT:
        content = [part for entry in entries for part in entry.parts]
        parts = [written for part in content if (written := _write_output(part, report))]
        text = "".join(part.text for part in content if isinstance(part, Text))
        if not kept.describes(text) and isinstance(fields.get("provider_details"), dict):
            fields["provider_details"].pop("logprobs", None)
        fields |= {"kind": "response", "parts": parts}
    else:
        parts = [part for entry in entries for part in _write_inputs(entry, report)]
        fields |= {"kind": "request", "parts": parts}
    if not parts and (not kept.present or any(entry.parts for entry in entries)):
        return []
    return ai.ModelMessagesTypeAdapter.validate_python([fields])


def _own_part(part: Part) -> Json | None:
    fields = _EXTRAS.of(part.extra).fields() if isinstance(part, Opaque) else {}
    return fields if "part_kind" in fields else None


def _write_inputs(entry: Entry, report: EncodeReport) -> Iterator[Json]:
    if entry.result:
        yield _write_result(entry.result, report)
        return
    kept = _EXTRAS.of(entry.extra)
    yield from filter(None, map(_own_part, entry.parts))
    parts = [part for part in entry.parts if not _own_part(part)]
    fields = kept.table("part") or {}
    if entry.role is Role.SYSTEM:
        texts = (as_text(part, "a system prompt", report) for part in parts)
        for text in filter(None, texts):
            yield {**fields, "part_kind": "system-prompt", "content": text.text}
    elif "part_kind" in fields and len(parts) == 1 and isinstance(parts[0], Text):
        yield {**fields, "content": _write_value(parts[0], report)}
    else:
        items = [item for part in parts if (item := _write_item(part, report)) is not None]
        single = len(items) == 1 and isinstance(items[0], str) and not kept.has_hint("list")
        if items or (kept.has_hint("list") and not parts):
            yield {**fields, "part_kind": "user-prompt", "content": items[0] if single else items}


def _write_item(part: Part, report: EncodeReport) -> Any:
    kept = _EXTRAS.of(part.extra)
    fields = kept.fields()
    if isinstance(part, Opaque) and kept.has_hint("block"):
        return fields
    if isinstance(part, Link) and (kind := kept.choice("kind", _URL_KINDS)):
        return {**fields, "url": part.uri, "media_type": part.mime_type or None}
    as_is = kept.has_hint("as_is")
    if not isinstance(part, Blob) or (part.mime_type in _UNTYPED and not as_is):
        part = identified(part)
    if isinstance(part, Blob) and (as_is or part.mime_type not in _UNTYPED):
        return {**fields, "kind": "binary", "data": part.data, "media_type": part.mime_type}
    if isinstance(part, Link) and is_web(part):
        kind = _URLS.get(part.mime_type.partition("/")[0])
        if kind or part.mime_type == PDF:
            exact = None if part.mime_type.endswith("*") else part.mime_type
            return {"kind": kind or "document-url", "url": part.uri, "media_type": exact}
    text = as_text(part, "a prompt", report)
    if text and (kind := kept.choice("kind", ["text-content", "structured-content"])):
        value = {"value": from_json(text.text)} if kind == "structured-content" else {}
        return {**fields, **value, "content": text.text}
    return text.text if text else None


def _write_value(part: Part, report: EncodeReport) -> Any:
    if isinstance(part, Text):
        return from_json(part.text) if _EXTRAS.of(part.extra).has_hint("json") else part.text
    if isinstance(part, Blob) and _EXTRAS.of(part.extra).has_hint("raw"):
        return part.data
    item = _write_item(part, report)
    # A file must be an object here. As JSON, pydantic-ai would take it for the tool's own data.
    return _as_object(item) if isinstance(item, dict) else item


def _as_object(item: Json) -> Any:
    request = {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": [item]}]}
    prompt: Any = ai.ModelMessagesTypeAdapter.validate_python([request])[0].parts[0]
    return prompt.content[0]


def _write_result(result: ToolResult, report: EncodeReport) -> Json:
    kept = _EXTRAS.of(result.extra)
    fields = kept.fields()
    values = [
        value
        for part in result_parts(result, report)
        if (value := _write_value(part, report)) is not None or isinstance(part, Text)
    ]
    if result.is_error != (fields.get("outcome", "success") not in _NO_FAULT):
        fields["outcome"] = "failed" if result.is_error else "success"
    listed = len(values) > 1 or kept.has_hint("list")
    return fields | {
        "part_kind": "tool-return",
        "tool_name": result.name,
        "tool_call_id": result.call_id,
        "content": values if listed else values[0] if values else "",
    }


def _write_output(part: Part, report: EncodeReport) -> Json | None:
    kept = _EXTRAS.of(part.extra)
    if isinstance(part, ToolCall):
        args: Any = part.arguments
        if kept.has_hint("json") and isinstance(parsed := from_json(args), dict):
            args = parsed
        elif kept.has_hint("absent") and args == "{}":
            args = None
        call = {"tool_name": part.name, "tool_call_id": part.id, "args": args}
        return {**kept.fields(), "part_kind": "tool-call", **call}
    if isinstance(part, Reasoning) and kept.present:
        fields = kept.fields_for(part.text, _DERIVED)
        return {**fields, "part_kind": "thinking", "content": part.text}
    if isinstance(part, Blob) and isinstance(file := _write_item(part, report), dict):
        return {**(kept.table("part") or {}), "part_kind": "file", "content": file}
    if own := _own_part(part):
        return own
    if text := as_text(part, "a response", report):
        return {**kept.fields_for(text.text, _DERIVED), "part_kind": "text", "content": text.text}
    return None
