"""Translating the Agents SDK's items, tools and events, and putting hidden values back in them."""

import copy
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from typing import Any

from haymow._extras import needs_extra
from haymow._frameworks import output_tool, with_filtered
from haymow.adapters import Run
from haymow.errors import MessageError
from haymow.formats import openai_responses
from haymow.host import Call
from haymow.messages import Message, Tool

with needs_extra("openai-agents"):
    from agents import AgentOutputSchemaBase, FunctionTool, Handoff, Model, ModelSettings
    from openai.types.responses import ResponseTextDeltaEvent


def decode(items: Iterable[Any]) -> list[Message]:
    """Return one message for each item."""
    messages = []
    for index, item in enumerate(items):
        try:
            messages += openai_responses.decode([item])
        except MessageError as error:
            raise MessageError(f"items[{index}]: {getattr(error, 'cause', error)}") from None
    return messages


def unseen(run: Run, items: list[Any]) -> list[Any]:
    messages = decode(items)
    new = set(map(id, run.unseen(messages)))
    return [item for item, message in zip(items, messages, strict=True) if id(message) in new]


def as_sent(items: Iterable[Any]) -> list[Any]:
    """Leave out what the SDK stores for itself, as it does when it reads a session."""
    return [
        {k: v for k, v in item.items() if k != "created_by" and not k.startswith("_agents_")}
        if isinstance(item, dict)
        else item
        for item in items
    ]


def as_input(messages: Sequence[Message], *, omit_reasoning_ids: bool) -> list[Any]:
    items: dict[object, Any] = {}
    for at, item in enumerate(as_sent(openai_responses.encode(messages))):
        kind = item.get("type")
        id = item.get("call_id") or (item.get("id") if kind == "reasoning" else None)
        if kind == "reasoning" and omit_reasoning_ids:
            item.pop("id", None)
        items[(kind, id) if id else at] = item  # A provider refuses an id that is repeated.
    return list(items.values())


def decode_tools(tools: Iterable[Any]) -> list[Tool]:
    return list(filter(None, map(_read_tool, tools)))


def encode_tools(filtered: Sequence[Tool], tools: Iterable[Any]) -> list[Any]:
    return with_filtered(tools, filtered, _read_tool, _write_tool)


def _read_tool(tool: object) -> Tool | None:
    if isinstance(tool, AgentOutputSchemaBase):
        return None if tool.is_plain_text() else output_tool(tool.json_schema())
    if isinstance(tool, Handoff):
        name, text, schema = tool.tool_name, tool.tool_description, tool.input_json_schema
    elif isinstance(tool, FunctionTool):
        name, text, schema = tool.name, tool.description, tool.params_json_schema
    else:
        return None
    return Tool(name=name, description=text or "", input_schema=schema)


def _write_tool(tool: Any, description: str, schema: Any) -> Any:
    tool = copy.copy(tool)
    if isinstance(tool, Handoff):
        tool.tool_description, tool.input_json_schema = description, schema
    elif isinstance(tool, AgentOutputSchemaBase):
        tool.json_schema = lambda: schema  # type: ignore[method-assign]
    else:
        tool.description, tool.params_json_schema = description, schema
    return tool


def settings_for(model: Model, settings: ModelSettings) -> ModelSettings:
    """Ask for Claude's prompt cache and a stream's usage, unless they are set.

    The SDK reaches Claude through LiteLLM or any-llm, which may not be installed.
    """
    name, kinds = str(getattr(model, "model", "")), {it.__name__ for it in type(model).mro()}
    cache: dict[str, Any]
    if "LitellmModel" in kinds:
        settings = ModelSettings(include_usage=True).resolve(settings)
        cache = {"cache_control_injection_points": [{"location": "message", "index": -1}]}
    elif "AnyLLMModel" in kinds and name.startswith("anthropic/"):
        cache = {"cache_control": {"type": "ephemeral"}}
    else:
        return settings
    if "claude" not in name or "cache_control" in str((settings.extra_args, settings.extra_body)):
        return settings
    return settings.resolve(ModelSettings(extra_args=cache))


def revealed_item(call: Call, item: Any) -> Any:
    """Return one of a response's items with hidden values put back."""
    if getattr(item, "type", None) == "message":
        return _with(item, content=[_revealed_text(call, part) for part in item.content])
    written = decode([item])
    if (revealed := call.revealed(written)) == written:
        return item
    [before], [after] = (openai_responses.encode(it, exact=True) for it in (written, revealed))
    if isinstance(item, Mapping):
        return after
    rebuilt = type(item).construct(**after)
    return _with(item, **{key: getattr(rebuilt, key) for key in after if after[key] != before[key]})


async def revealed_events(call: Call, events: AsyncIterator[Any]) -> AsyncIterator[tuple[Any, Any]]:
    """Yield each event as the model sent it, and with hidden values put back."""
    revealer, last = call.revealer(), None
    async for event in events:
        if isinstance(event, ResponseTextDeltaEvent):
            last = event
            yield event, _with(event, delta=revealer.feed(event.delta))
            continue
        if last and event.type.endswith((".done", ".completed")) and (rest := revealer.flush()):
            yield last, last.model_copy(update={"delta": rest})
        yield event, _revealed_event(call, event)


def _revealed_event(call: Call, event: Any) -> Any:
    match event.type:
        case "response.output_text.done":
            return _revealed_text(call, event)
        case "response.content_part.done":
            return _with(event, part=_revealed_text(call, event.part))
        case "response.output_item.done":
            return _with(event, item=revealed_item(call, event.item))
        case "response.completed" | "response.incomplete":
            output = [revealed_item(call, item) for item in event.response.output or ()]
            return _with(event, response=_with(event.response, output=output))
    return event


def _revealed_text(call: Call, part: Any) -> Any:
    is_text = part.type in ("output_text", "response.output_text.done")
    return _with(part, text="".join(call.reveal([part.text]))) if is_text else part


def _with(value: Any, **fields: Any) -> Any:
    is_same = all(getattr(value, name) == new for name, new in fields.items())
    return value if is_same else value.model_copy(update=fields)
