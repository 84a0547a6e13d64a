"""Translating the Agents SDK's items, tools and events, and putting hidden values back in them."""

import copy
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from typing import Any

from haymow._extras import needs_extra
from haymow.errors import MessageError
from haymow.formats import openai_responses
from haymow.host import Call
from haymow.messages import Message, Tool, Usage

with needs_extra("openai-agents"):
    from agents import FunctionTool, Handoff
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


def _fields(tool: object) -> tuple[str, str, str] | None:
    """Where a tool keeps its name, description and schema. A hosted one has none of them."""
    if isinstance(tool, Handoff):
        return "tool_name", "tool_description", "input_json_schema"
    return ("name", "description", "params_json_schema") if isinstance(tool, FunctionTool) else None


def decode_tools(tools: Iterable[Any]) -> list[Tool]:
    found = ([getattr(it, name) for name in fields] for it in tools if (fields := _fields(it)))
    return [
        Tool(name=name, description=text or "", input_schema=spec) for name, text, spec in found
    ]


def encode_tools(filtered: Sequence[Tool], tools: list[Any]) -> list[Any]:
    """Return the SDK's tools, with copies in the place of those that a filter has changed."""
    places = [at for at, tool in enumerate(tools) if _fields(tool)]
    tools = list(tools)
    for at, before, after in zip(places, decode_tools(tools), filtered, strict=True):
        if after != before and (fields := _fields(tools[at])):
            tools[at] = copy.copy(tools[at])
            setattr(tools[at], fields[1], after.description)
            setattr(tools[at], fields[2], after.model_dump()["input_schema"])
    return tools


def usage_of(counted: Any, model: object) -> Usage | None:
    if counted is None or not counted.input_tokens:
        return None
    cached = getattr(counted.input_tokens_details, "cached_tokens", None) or 0
    name = model if isinstance(model, str) else None
    return Usage(counted.input_tokens, cached, counted.output_tokens or 0, name)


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
