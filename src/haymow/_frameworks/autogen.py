"""AutoGen's messages, to and from ours. `extra["autogen"]` holds a message's `source`."""

import base64
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import RootModel

from _haymow_wire.values import thaw, to_base64
from haymow._conversion import (
    EncodeReport,
    Entry,
    Extras,
    Rules,
    identified,
    is_image,
    result_parts,
)
from haymow._extras import needs_extra
from haymow._frameworks._mapping import as_text, gather, output_tool, with_filtered
from haymow.errors import MessageError
from haymow.messages import Blob, Message, Part, Reasoning, Role, Text, Tool, ToolCall, ToolResult

with needs_extra("autogen"):
    from autogen_core import FunctionCall, Image
    from autogen_core.models import (
        AssistantMessage,
        FunctionExecutionResult,
        FunctionExecutionResultMessage,
        LLMMessage,
        SystemMessage,
        UserMessage,
    )

_EXTRAS = Extras("autogen")
_RULES = Rules(_EXTRAS)


def decode(messages: Iterable[LLMMessage]) -> list[Message]:
    return [_read(message) for message in messages]


def encode(messages: Sequence[Message]) -> list[LLMMessage]:
    """Return a valid request. What had to be repaired is reported by a `FormatWarning`."""
    report = EncodeReport("AutoGen", own=_EXTRAS.format)
    written = [_write(entries, report) for entries in gather(messages, _RULES, report, _continues)]
    report.foreign_fields(messages)
    report.warn()
    return [message for message in written if message is not None]


def decode_tools(tools: Iterable[Any], json_output: Any = None) -> list[Tool]:
    is_class = hasattr(json_output, "model_json_schema")  # It may also be a flag.
    outputs = [json_output.model_json_schema()] if is_class else []
    return [*map(_read_tool, tools), *map(output_tool, outputs)]


def encode_tools(filtered: Sequence[Tool], tools: Iterable[Any]) -> list[Any]:
    return with_filtered(tools, filtered, _read_tool, _write_tool)


def encode_output(filtered: Sequence[Tool], json_output: type) -> type:
    """Return a class with the filtered schema, which accepts any value.

    OpenAI's SDK validates the reply while it has placeholders. The agent validates it again.
    """
    schema = staticmethod(lambda *_, **__: thaw(filtered[-1].input_schema))
    return type(json_output.__name__, (RootModel[Any],), {"model_json_schema": schema})


def _read_tool(tool: Any) -> Tool:
    fields = getattr(tool, "schema", tool)
    description, schema = fields.get("description", ""), fields.get("parameters", {})
    return Tool(name=fields["name"], description=description, input_schema=schema)


def _write_tool(tool: Any, description: str, schema: Any) -> Any:
    return getattr(tool, "schema", tool) | {"description": description, "parameters": schema}


def _read(message: LLMMessage) -> Message:
    parts: list[Part]
    match message:
        case SystemMessage():
            return Message.system(message.content)
        case UserMessage():
            listed = isinstance(message.content, list)
            items = message.content if isinstance(message.content, list) else [message.content]
            extra = _EXTRAS.keep({"source": message.source}, list=listed)
            return Message.user(*map(_read_item, items), extra=extra)
        case AssistantMessage():
            # Beside calls, `thought` is where AutoGen puts what the model said.
            if isinstance(message.content, str):
                thought = Reasoning(text=message.thought or "", extra={_EXTRAS.format: {}})
                parts = [thought, Text(text=message.content)]
            else:
                parts = [Text(text=message.thought or ""), *map(_read_call, message.content)]
            extra = _EXTRAS.keep({"source": message.source}, list=message.content == [])
            return Message.assistant(*parts[message.thought is None :], extra=extra)
        case FunctionExecutionResultMessage():
            return Message.tool(*map(_read_result, message.content), extra={_EXTRAS.format: {}})
    raise MessageError(
        f"A context takes one of AutoGen's LLMMessage types, not {type(message).__name__}. "
        "Convert an AgentChat message with its to_model_message()."
    )


def _read_item(item: str | Image) -> str | Blob:
    if isinstance(item, str):
        return item
    return Blob(data=base64.b64decode(item.to_base64()), mime_type="image/png")


def _read_call(call: FunctionCall) -> ToolCall:
    return ToolCall(id=call.id, name=call.name, arguments=call.arguments)


def _read_result(result: FunctionExecutionResult) -> ToolResult:
    return ToolResult(
        content=result.content,
        call_id=result.call_id,
        name=result.name,
        is_error=bool(result.is_error),
        extra=_EXTRAS.keep({}, absent=result.is_error is None),
    )


def _continues(first: Entry, entry: Entry) -> bool:
    return bool(first.result and entry.result) and not _EXTRAS.of(entry.extra).present


def _write(entries: list[Entry], report: EncodeReport) -> LLMMessage | None:
    if results := [entry.result for entry in entries if entry.result]:
        return FunctionExecutionResultMessage(content=[_write_result(r, report) for r in results])
    role, kept = entries[0].role, _EXTRAS.of(entries[0].extra)
    parts = [part for entry in entries for part in entry.parts]
    source = kept.fields().get("source")
    if role is Role.SYSTEM:
        text = _joined(parts, "a system message", report)
        return None if text is None else SystemMessage(content=text)
    if role is Role.ASSISTANT:
        source = source if isinstance(source, str) else "assistant"
        return _write_assistant(parts, source, kept.has_hint("list"), report)
    items = [item for part in parts if (item := _write_item(part, report)) is not None]
    if not items and (parts or not kept.has_hint("list")):
        return None
    only = items[0] if len(items) == 1 and not kept.has_hint("list") else None
    return UserMessage(
        content=only if isinstance(only, str) else items,
        source=source if isinstance(source, str) else "user",
    )


def _joined(parts: Iterable[Part], place: str, report: EncodeReport) -> str | None:
    texts = [text.text for part in parts if (text := as_text(part, place, report))]
    return "\n".join(texts) if texts else None


def _write_assistant(
    parts: list[Part], source: str, listed: bool, report: EncodeReport
) -> AssistantMessage | None:
    calls: list[FunctionCall] = []
    thought, rest = None, []
    for part in parts:
        if isinstance(part, ToolCall):
            calls.append(FunctionCall(id=part.id, name=part.name, arguments=part.arguments))
        elif isinstance(part, Reasoning) and _EXTRAS.of(part.extra).present:
            thought = part.text
        else:
            rest.append(part)
    text = _joined(rest, "an assistant's message", report)
    if calls or listed:
        return AssistantMessage(content=calls, thought=text, source=source)
    return None if text is None else AssistantMessage(content=text, thought=thought, source=source)


def _write_item(part: Part, report: EncodeReport) -> str | Image | None:
    part = identified(part)
    if isinstance(part, Blob) and is_image(part):
        try:
            return Image.from_base64(to_base64(part.data))
        except (OSError, SyntaxError, ValueError):  # Pillow has a different one for each fault.
            report.left_out("an image that cannot be read")
            return None
    text = as_text(part, "a user's message", report)
    return text.text if text else None


def _write_result(result: ToolResult, report: EncodeReport) -> FunctionExecutionResult:
    unstated = _EXTRAS.of(result.extra).has_hint("absent") and not result.is_error
    return FunctionExecutionResult(
        content=_joined(result_parts(result, report), "a result", report) or "",
        name=result.name,
        call_id=result.call_id,
        is_error=None if unstated else result.is_error,
    )
