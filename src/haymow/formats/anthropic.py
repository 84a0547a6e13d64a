"""The `system` and `messages` of Anthropic's Messages API.

Tool results, which Anthropic puts in the user's turn, become a message with the role `tool`.
"""

import io
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from _haymow_wire.values import to_base64
from haymow._conversion import (
    ANY_IMAGE,
    PDF,
    EncodeReport,
    Entry,
    Extras,
    Format,
    Json,
    Kept,
    Rules,
    Signs,
    arguments_object,
    as_list,
    checksum,
    enclose,
    enclosures,
    from_base64,
    guard,
    identified,
    is_image,
    is_native,
    is_web,
    lift_instructions,
    member,
    need,
    need_role,
    overlay,
    own_block,
    pair,
    plain,
    prune,
    read_content,
    read_each,
    refuse_other_replies,
    repair,
    result_parts,
    same,
    stand_in,
    take,
    take_text,
    with_content,
    write_content,
)
from haymow.errors import MessageError
from haymow.formats._tools import ToolSpelling
from haymow.formats._usage import count, listed, usage_of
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

__all__ = ["decode", "decode_tools", "encode", "encode_tools", "usage"]

_EXTRAS = Extras("anthropic")
_DECLINED = ("reasoning", "tool_call", "tool_use", "connector_text")
_ROLES = ("user", "assistant", "system")
_SYSTEM_FIELDS = {"output_config", "clear_at"}
_MEDIA = ("image", "document")
_DERIVED = ("citations", "parsed_output")


def decode(data: Iterable[Any]) -> list[Message]:
    """Return the messages of `{"system": ..., "messages": [...]}`.

    Also takes a bare list of messages, the SDK's objects, or a whole response.
    """
    messages = []
    refuse_other_replies(data)
    if isinstance(data, Mapping) and "role" not in data:
        if "system" in data and (system := plain({"system": data["system"]})):
            messages.append(_read_system(system))
        if "messages" not in data:
            raise MessageError('Expected {"system": ..., "messages": [...]}, with "messages".')
        data = data["messages"]
    elif member(data, "type") == "message":
        data = [_reply(data)]
    items = [_reply(item) if _is_response(item) else item for item in as_list(data)]
    before = None
    for role, first, *rest in read_each(items, _read_turn):
        # The hint keeps this turn out of `system`, and in an export apart from the turn before.
        separate = role in (before, Role.SYSTEM)
        messages += [_EXTRAS.with_hints(first, separate=True) if separate else first, *rest]
        before = role
    return messages


def encode(messages: Iterable[MessageLike], *, exact: bool = False) -> dict[str, Any]:
    """Return a request's `messages`, and its `system` if there is one.

    Faults are repaired, and each repair or loss gives a `FormatWarning`. With `exact`, messages
    that came from this format are written as they came, for an export.
    """
    checked = as_messages(messages)
    report = EncodeReport(_EXTRAS.format, exact=exact and is_native(checked, _RULES))
    system, conversation = lift_instructions(checked, _is_instruction, report)
    repaired = repair([*system, *conversation], _RULES, report)
    system = list(itertools.takewhile(_is_instruction, repaired))
    request = _write_system(system, report)
    request["messages"] = _write_turns(pair(repaired[len(system) :], _RULES, report), report)
    report.foreign_fields(checked)
    report.warn()
    return request


def decode_tools(data: Iterable[Any] | None) -> list[Tool]:
    """Return the definitions in a request's `tools`, which `encode_tools` gives back exactly."""
    return _TOOLS.decode(data)


def encode_tools(tools: Iterable[Tool]) -> list[Any]:
    """Return a request's `tools`. Each repair or loss gives a `FormatWarning`."""
    report = EncodeReport(_EXTRAS.format)
    written = _TOOLS.encode(tools, report)
    report.warn()
    return written


def usage(response: object) -> Usage | None:
    """Return what was counted for a response, or None if it does not state its prompt's size."""
    total = member(response, "usage")
    prompt = _first_sampling(response)
    cached = count(prompt, "cache_read_input_tokens")
    whole = count(prompt, "input_tokens") + count(prompt, "cache_creation_input_tokens") + cached
    return usage_of(whole, cached, count(total, "output_tokens"), member(response, "model"))


def _first_sampling(response: object) -> object:
    """Return the counts for the prompt as it was sent, if the response has them.

    After each tool that the server runs, the model reads the prompt again, and the totals add up
    every reading. After a compaction it reads a summary instead.
    """
    total = member(response, "usage")
    samplings = listed(total, "iterations")
    if samplings and member(samplings[0], "type") == "compaction":
        return None
    for kind in "fallback_message", "message":
        if found := [sampling for sampling in samplings if member(sampling, "type") == kind]:
            return found[0]
    kinds = (member(block, "type") for block in listed(response, "content"))
    hosted = any(isinstance(k, str) and k.endswith(("_result", "compaction")) for k in kinds)
    return None if hosted else total


def _is_instruction(message: Message) -> bool:
    """Whether a message belongs in the request's `system`."""
    if message.role is not Role.SYSTEM or _is_inline(message, _EXTRAS):
        return False
    return not (message.calls or message.results)


def _is_response(item: object) -> bool:
    whole = isinstance(item, BaseModel) or member(item, "usage") is not None
    return whole and member(item, "type") == "message"


def _reply(response: object) -> Json:
    """Return a response as a turn, without the id, model and usage that a request refuses."""
    return {"role": member(response, "role"), "content": member(response, "content")}


def _read_system(fields: Json) -> Message:
    parts, hints = _read_content(fields, "system", Role.SYSTEM)
    return Message.system(*parts, extra=_EXTRAS.keep(fields, empty=not parts, **hints))


def _read_turn(item: Json) -> tuple[Role, Message, *tuple[Message, ...]]:
    role = Role(need_role(item, _ROLES))
    del item["role"]
    if "content" not in item and not (role is Role.SYSTEM and item.keys() <= _SYSTEM_FIELDS):
        raise MessageError('"content" is missing.')
    parts, hints = _read_content(item, "content", role)
    last_other = max((i for i, p in enumerate(parts) if not isinstance(p, ToolCall)), default=0)
    for index, part in enumerate(parts[:last_other]):
        if isinstance(part, ToolCall):
            parts[index] = _EXTRAS.with_hints(part, in_place=True)
    runs = itertools.groupby(parts, lambda p: Role.TOOL if isinstance(p, ToolResult) else role)
    (first_role, first), *rest = [(role, list(run)) for role, run in runs] or [(role, [])]
    extra = _EXTRAS.keep(item, empty=not parts, **hints)
    return (
        role,
        Message(role=first_role, content=first, extra=extra),
        *(Message(role=role, content=run) for role, run in rest),
    )


def _read_content(fields: Json, key: str, role: Role) -> tuple[list[Any], Json]:
    declined = set(map(id, _declined_calls(fields.get(key))))

    def read(block: Json) -> Sequence[Part]:
        if id(block) in declined:
            return [Opaque(extra=_EXTRAS.keep(block))]
        return _read_block(block, role)

    return read_content(fields, key, read)


def _declined_calls(content: object) -> list[object]:
    """Return the calls before a `fallback` block. Their model declined, so they must not run."""
    blocks = content if isinstance(content, list) else []
    last = max((at for at, b in enumerate(blocks) if member(b, "type") == "fallback"), default=0)
    return [block for block in blocks[:last] if member(block, "type") == "tool_use"]


def _is_blank(part: Part) -> bool:
    return isinstance(part, Text) and not part.text.strip()


def _read_block(block: Json, role: Role) -> Sequence[Part]:
    kind = block["type"]
    if kind == "text":
        del block["type"]
        text = take(block, "text", str)
        return [Text(text=text, extra=_EXTRAS.keep(block, checksum=guard(text, block, _DERIVED)))]
    if kind == "thinking" and role is Role.ASSISTANT:
        del block["type"]
        text = take(block, "thinking", str)
        return [Reasoning(text=text, extra=_EXTRAS.keep(block, checksum=checksum(text)))]
    if kind == "redacted_thinking" and role is Role.ASSISTANT:
        return [Reasoning(text="", extra=_EXTRAS.keep(block))]
    if kind == "tool_use" and role is Role.ASSISTANT:
        del block["type"]
        call_id, name = take_text(block, "id"), take(block, "name", str)
        blank = block.get("input") is None
        arguments = "" if blank else take(block, "input", dict)
        extra = _EXTRAS.keep(block, blank=blank, no_id=not call_id)
        return [ToolCall(id=call_id, name=name, arguments=arguments, extra=extra)]
    if kind == "tool_result" and role is Role.USER:
        return [_read_result(block)]
    if kind == "search_result" and (parts := _read_enclosed(block, block)):
        return parts
    if kind in _MEDIA and (parts := _read_source(block, need(block, "source", dict), role)):
        return parts
    return [Opaque(extra=_EXTRAS.keep(block))]


def _read_result(block: Json) -> ToolResult:
    del block["type"]
    call_id = take_text(block, "tool_use_id")
    failed = block.get("status") == "failed" and "is_error" not in block
    is_error = failed or block.get("is_error") is True
    if failed:
        del block["status"]
    elif is_error and "status" not in block:
        del block["is_error"]
    parts, hints = _read_content(block, "content", Role.TOOL)
    extra = _EXTRAS.keep(block, status=failed, no_id=not call_id, **hints)
    return ToolResult(call_id=call_id, content=parts, is_error=is_error, extra=extra)


def _is_all_text(content: object) -> bool:
    return not isinstance(content, list) or all(member(b, "type") == "text" for b in content)


def _read_source(block: Json, source: Json, role: Role) -> Sequence[Part]:
    kind, form = block["type"], source.get("type")
    part: Blob | Link
    if form == "content":
        return _read_enclosed(block, source)
    if form == "text":
        return enclose([Text(text=take(source, "data", str))], block, _EXTRAS)
    if form == "url":
        mime_type = ANY_IMAGE if kind == "image" else PDF
        part = Link(uri=take(source, "url", str), mime_type=mime_type)
    elif form == "base64" and (data := _read_data(source.get("data"))) is not None:
        del source["data"]
        part = Blob(data=data, mime_type=take(source, "media_type", str))
    else:
        return ()
    del source["type"]
    prune(block, "source")
    if kind == _usual_type(part, role) == _usual_type(identified(part), role):
        del block["type"]
    return [part.model_copy(update={"extra": _EXTRAS.keep(block)}) if block else part]


def _read_data(data: object) -> bytes | None:
    """In place of base64, the SDK also takes a `Path` or an open file. A string is never a path."""
    if not isinstance(data, os.PathLike | io.IOBase):
        return from_base64(data)
    try:
        read = Path(data).read_bytes() if isinstance(data, os.PathLike) else data.read()
    except (OSError, ValueError) as error:
        raise MessageError(f'the file in "data" cannot be read ({error}).') from None
    if not isinstance(read, bytes):
        raise MessageError('the file in "data" is open as text. Open it with the mode "rb".')
    return read


def _read_enclosed(block: Json, holder: Json) -> Sequence[Part]:
    """Read the texts and images of a search result or a document, so that a policy sees them."""
    content = holder.get("content")
    if isinstance(content, list) and not all(map(_is_flat, content)):
        return ()
    is_list = isinstance(content, list)
    parts, _ = read_content(holder, "content", lambda b: _read_block(b, Role.TOOL))
    if parts and is_list:
        holder["content"] = []
    return enclose(parts, block, _EXTRAS) if parts else ()


def _is_flat(block: object) -> bool:
    form = member(member(block, "source"), "type")
    return member(block, "type") in ("text", "image") and form not in ("text", "content")


def _usual_type(part: Part, role: Role) -> str | None:
    """The block that media becomes in this place, or None if the API would refuse it."""
    if role not in (Role.USER, Role.TOOL) or not isinstance(part, Blob | Link):
        return None
    if is_image(part):
        return "image"
    if part.mime_type == PDF and (isinstance(part, Blob) or is_web(part)):
        return "document"
    return None


def _write_system(messages: list[Message], report: EncodeReport) -> Json:
    blocks = [block for m in messages for block in _write_blocks(m.content, Role.SYSTEM, report)]
    kept = _EXTRAS.of(messages[0].extra if messages else {})
    if not blocks and not kept.has_hint("empty"):
        return {}
    return write_content("system", blocks, kept)


def _write_turns(entries: list[Entry], report: EncodeReport) -> list[Json]:
    turns: list[tuple[Role, Kept, list[Json], list[Json]]] = []
    if not report.exact:
        entries = _without_stranded_thinking(entries, report)
    for entry in entries:
        if entry.role is Role.UNKNOWN:
            report.changed("wrote a message of unknown role as a user's")
        kept = _EXTRAS.of(entry.extra)
        inline = entry.role is Role.SYSTEM and kept.has_hint("separate")
        role = entry.role if inline or entry.role is Role.ASSISTANT else Role.USER
        groups = (entry.parts, ()) if report.exact else _calls_last(entry.parts)
        said, calls = (_write_blocks(parts, role, report) for parts in groups)
        # A reply can be empty, but the API takes it back only as the last turn.
        may_be_empty = report.exact or inline or (role is Role.ASSISTANT and entry is entries[-1])
        separate = inline or (report.exact and kept.has_hint("separate"))
        if not said and not calls and not (kept.has_hint("empty") and may_be_empty):
            if all(map(_is_blank, entry.parts)):
                report.left_out("an empty message")
        elif turns and turns[-1][0] is role and not separate:
            turns[-1][2].extend(said)
            turns[-1][3].extend(calls)
        else:
            turns.append((role, kept, said, calls))
    return [
        overlay(
            {"role": role.value, **write_content("content", said + calls, kept)},
            kept.fields(),
        )
        for role, kept, said, calls in turns
    ]


def _without_stranded_thinking(entries: list[Entry], report: EncodeReport) -> list[Entry]:
    """Leave out thinking that ends a turn, which the API refuses anywhere but in the last."""
    kept = []
    answered = True  # The last turn may be a prefill, which the model goes on to answer.
    for entry in reversed(entries):
        parts = []
        answered = answered and entry.role is Role.ASSISTANT
        for part in reversed(entry.parts):
            if not (isinstance(part, Reasoning) or _is_blank(part)):
                answered = entry.role is Role.ASSISTANT
            elif isinstance(part, Reasoning) and _EXTRAS.of(part.extra).present and not answered:
                report.left_out("thinking whose answer is gone")
                continue
            parts.append(part)
        if parts or not entry.parts:
            kept.append(Entry(entry.role, parts[::-1], entry.extra))
    return kept[::-1]


def _calls_last(parts: list[Part]) -> tuple[Sequence[Part], Sequence[Part]]:
    """Part the calls from the rest, since they end a turn unless the model put them elsewhere."""
    calls = [part for part in parts if isinstance(part, ToolCall)]
    if any(_EXTRAS.of(c.extra).has_hint("in_place") for c in calls):
        return parts, ()
    return [part for part in parts if not isinstance(part, ToolCall)], calls


def _write_blocks(parts: Sequence[Part], role: Role, report: EncodeReport) -> list[Json]:
    blocks = []
    for wrapper, group in enclosures(parts, _EXTRAS):
        if wrapper and (enclosed := _write_enclosed(wrapper, group, report)):
            blocks.append(enclosed)
            continue
        for part in group:
            if _is_blank(part) and not report.exact:
                continue  # The API refuses a blank text, and nothing is lost without it.
            if block := _write_block(part, role, report):
                blocks.append(block)
    return blocks


def _write_enclosed(wrapper: Json, parts: list[Part], report: EncodeReport) -> Json | None:
    holder = wrapper if wrapper.get("type") == "search_result" else wrapper.get("source")
    if wrapper.get("type") not in ("search_result", *_MEDIA) or not isinstance(holder, dict):
        return None
    text = "".join(part.text for part in parts if isinstance(part, Text))
    if holder.get("type") == "text":
        holder["data"] = text
    elif "content" in holder:
        holder["content"] = [b for p in parts if (b := _write_block(p, Role.TOOL, report))]
    else:
        holder["content"] = text
    return wrapper


def _write_block(part: Part, role: Role, report: EncodeReport) -> Json | None:
    if block := own_block(part, _EXTRAS):
        return block
    kept = _EXTRAS.of(part.extra)
    if isinstance(part, ToolCall):
        return _write_call(part, kept, report)
    if isinstance(part, ToolResult):
        return _write_result(part, kept, report)
    if isinstance(part, Reasoning) and kept.present and role is Role.ASSISTANT:
        return _write_thinking(part, kept, report)
    kind = kept.choice("type", _MEDIA)
    if kind is None:
        part = identified(part)
        kind = _usual_type(part, role)
    if isinstance(part, Text):
        return overlay({"type": "text", "text": part.text}, kept.fields_for(part.text, _DERIVED))
    if kind is None or not isinstance(part, Blob | Link):
        text = stand_in(part, f"{role}'s content", report)
        return {"type": "text", "text": text.text} if text and not _is_blank(text) else None
    if isinstance(part, Link):
        source = {"type": "url", "url": part.uri}
    else:
        source = {"type": "base64", "media_type": part.mime_type, "data": to_base64(part.data)}
    return overlay({"type": kind, "source": source}, kept.fields())


def _write_thinking(part: Reasoning, kept: Kept, report: EncodeReport) -> Json | None:
    if kept.choice("type", ["redacted_thinking"]):
        return kept.fields()
    if not kept.describes(part.text):
        report.left_out("thinking that was changed, since its signature no longer fits")
        return None
    return overlay({"type": "thinking", "thinking": part.text}, kept.fields())


def _write_call(call: ToolCall, kept: Kept, report: EncodeReport) -> Json:
    arguments = arguments_object(call, report)
    block: Json = {"type": "tool_use", "id": call.id} if call.id else {"type": "tool_use"}
    block = overlay(block | {"name": call.name}, kept.fields())
    return block if kept.has_hint("blank") and not call.arguments else block | {"input": arguments}


def _write_result(result: ToolResult, kept: Kept, report: EncodeReport) -> Json:
    block: Json = {"type": "tool_result"}
    if result.call_id:
        block["tool_use_id"] = result.call_id
    blocks = _write_blocks(result_parts(result, report), Role.TOOL, report)
    # The API refuses an error with no content.
    block |= write_content(
        "content", blocks, kept, empty="Error" * (result.is_error and not report.exact)
    )
    fields = kept.fields()
    came_with_both = fields.get("is_error") is True and fields.pop("is_error")
    if result.is_error and (report.exact or _is_all_text(blocks)):
        block |= {"status": "failed"} if kept.has_hint("status") else {"is_error": True}
        if not came_with_both:  # The API refuses `status` beside `is_error`.
            fields.pop("status", None)
    elif result.is_error:  # The API takes only text in an error.
        report.left_out("a result's is_error, and kept its content")
    return overlay(block, fields)


def _is_inline(message: Message, extras: Extras) -> bool:
    return message.role is Role.SYSTEM and extras.of(message.extra).has_hint("separate")


def _place_inline_system(
    messages: list[Message], extras: Extras, report: EncodeReport
) -> list[Message]:
    """Move each inline system entry to just before a reply, the only place where it is taken."""
    placed: list[Message] = []
    held: list[Message] = []
    last: Message | None = None
    last_place = None
    for message in messages:
        if _is_inline(message, extras):
            held.append(message)
            continue
        if message.role is Role.ASSISTANT and _may_precede(last, extras):
            placed += held
            held, last_place = [], len(placed)
        placed.append(message)
        if message.role is not Role.SYSTEM:
            last = message
    at = len(placed) if last_place is None or _may_precede(last, extras) else last_place
    placed[at:at] = held
    if not same(messages, placed):
        report.changed("moved a system message to the end of a user's turn")
    return placed


def _drop_declined_blocks(
    messages: list[Message], extras: Extras, report: EncodeReport
) -> list[Message]:
    """Leave out the thinking and calls of a model that declined, which precede a `fallback`."""

    def kind(part: Part) -> str | None:
        if not isinstance(part, Opaque):
            return part.type
        return extras.of(part.extra).choice("type", ("fallback", "tool_use", "connector_text"))

    def without_declined(message: Message) -> Message:
        kinds = list(map(kind, message.content)) if message.role is Role.ASSISTANT else []
        if "fallback" not in kinds:
            return message
        last = max(at for at, found in enumerate(kinds) if found == "fallback")
        parts = [
            p for at, p in enumerate(message.content) if at > last or kinds[at] not in _DECLINED
        ]
        if len(parts) < len(kinds):
            report.left_out("the thinking and calls of a model that declined before a fallback")
        return with_content(message, parts)

    return list(map(without_declined, messages))


def _may_precede(message: Message | None, extras: Extras) -> bool:
    if message is None or message.role is not Role.ASSISTANT:
        return message is not None
    last = message.content[-1] if message.content else None
    return isinstance(last, Opaque) and "tool_use_id" in extras.of(last.extra).fields()


def _telling_key(body: Json) -> str | None:
    if isinstance(body.get("system"), list) and body["system"]:
        return "system"
    return "anthropic_version" if "anthropic_version" in body else None


def _is_likely(body: Json, messages: list[Json]) -> bool:
    # Anthropic has no names, and takes no system message ahead of the user's.
    if any("name" in m for m in messages) or (messages and messages[0].get("role") == "system"):
        return False
    model = str(body.get("model"))
    blocks = (block for message in messages for block in _objects(message.get("content")))
    return (
        "system" in body
        or "stop_sequences" in body
        or any("input_schema" in tool for tool in _objects(body.get("tools")))
        or ("max_tokens" in body and model.startswith("claude"))
        # A gateway's model has a name like "anthropic/claude", and its breakpoints are in Chat.
        or ("/" not in model and any("cache_control" in block for block in blocks))
    )


def _objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


_TOOLS = ToolSpelling(
    extras=_EXTRAS,
    is_function=lambda tool: tool.get("type") in (None, "custom"),
    schema_key="input_schema",
)
_RULES = Rules(_EXTRAS, repairs=(_drop_declined_blocks, _place_inline_system))
FORMAT = Format(
    title="Anthropic",
    decode=decode,
    encode=encode,
    system_key="system",
    is_request=True,
    too_long=(
        r"prompt is too long",
        r"exceed context limit",
        r"request_too_large|request exceeds the maximum (allowed number of bytes|size)",
        # These are Bedrock's.
        r"input is too long|input tokens exceeded|too many (input tokens|total text bytes)",
    ),
    signs=Signs(
        message_keys={"stop_reason"},
        message_types={"message"},
        block_keys={"tool_use_id", "source", "citations", "cache_control"},
        block_types={
            *("tool_use", "tool_result", "server_tool_use", "mcp_tool_use", "thinking"),
            *("redacted_thinking", "container_upload", "search_result", "compaction"),
            *("tool_addition", "tool_removal"),
        },
        telling_key=_telling_key,
        is_likely=_is_likely,
    ),
)
