"""The `systemInstruction` and `contents` of Gemini's generateContent API.

Function responses, which Gemini puts in the user's turn, become a message with the role `tool`.
The API takes every key in camel case and in snake case, so a hint says which one a part came with.
"""

import base64
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import BaseModel
from pydantic.alias_generators import to_snake

from _haymow_wire.values import thaw, to_base64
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
    arrange,
    as_list,
    expect,
    from_base64,
    identified,
    inside,
    is_native,
    lift_instructions,
    member,
    need,
    overlay,
    plain,
    prune,
    read_each,
    read_list,
    refuse_other_replies,
    result_parts,
    stand_in,
    take,
    take_text,
    with_content,
)
from haymow.errors import MessageError
from haymow.formats._tools import ToolSpelling, checked, definitions_in
from haymow.formats._usage import count, usage_of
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

_EXTRAS = Extras("gemini")
_SYSTEM, _DECLARATIONS = "systemInstruction", "functionDeclarations"
_CALL, _RESPONSE, _INLINE, _FILE = "functionCall", "functionResponse", "inlineData", "fileData"
_SNAKE = {
    key: to_snake(key)
    for key in (
        *(_SYSTEM, _DECLARATIONS, _CALL, _RESPONSE, _INLINE, _FILE, "mimeType", "fileUri"),
        *("thoughtSignature", "toolCall", "toolResponse", "usageMetadata", "modelVersion"),
        *("promptFeedback", "finishReason"),
    )
}
# Older clients gave function responses a role of their own.
_ROLES = {"": Role.USER, "model": Role.ASSISTANT} | dict.fromkeys(
    ("user", "function", "tool"), Role.USER
)
# The keys under which clients put a function's text. The API documents the first.
_OUTPUTS = ("output", "result", "return_value", "content")
_MEDIA_TYPES = re.compile(rf"image/(png|jpeg|webp|hei[cf])|(audio|video)/[\w.+-]+|{PDF}")
# Google documents this signature for a call that Gemini did not make.
_NO_SIGNATURE = to_base64(b"skip_thought_signature_validator")
_OPENING = "(The conversation goes on from here.)"


def decode(data: Iterable[Any]) -> list[Message]:
    """Return the messages of `{"systemInstruction": ..., "contents": [...]}`.

    Also takes a bare list of contents, the SDK's objects, or a response, for its first candidate.
    """
    refuse_other_replies(data)
    messages = []
    if (reply := _reply(data)) is not None:
        data = reply
    elif isinstance(data, Mapping) and data.keys().isdisjoint({"role", "parts"}):
        if "contents" not in data:
            raise MessageError(
                f'Expected {{"{_SYSTEM}": ..., "contents": [...]}}, with "contents".'
            )
        messages = _read_system(data) or _read_system(data.get("config"))
        contents = data["contents"]
        data = [{"parts": [{"text": contents}]}] if isinstance(contents, str) else contents
    for first, *rest in read_each(as_list(data), _read_turn, "contents", _as_json):
        # An export joins results that follow each other, unless they came as turns of their own.
        separate = first.role is Role.TOOL and messages and messages[-1].role is Role.TOOL
        messages += [_EXTRAS.with_hints(first, separate=True) if separate else first, *rest]
    return messages


def encode(messages: Iterable[MessageLike], *, exact: bool = False) -> dict[str, Any]:
    """Return a request's `contents`, and its `systemInstruction` if there is one.

    Faults are repaired, and each repair or loss gives a `FormatWarning`. With `exact`, messages
    that came from this format are written as they came, for an export.
    """
    given = as_messages(messages)
    report = EncodeReport(_EXTRAS.format, exact=exact and is_native(given, _RULES))
    system, conversation = lift_instructions(given, _is_instruction, report)
    request = _write_system(system, report)
    turns = _turns(arrange(conversation, _RULES, report), report)
    if not report.exact:
        _sign_calls(turns)
        if len(turns) > 1 and turns[0].role is Role.ASSISTANT:
            report.changed("put a user's turn before the model's first")
            turns.insert(0, _Turn(Role.USER, Kept(None), [{"text": _OPENING}]))
    request["contents"] = [_write_turn(turn, report) for turn in turns]
    report.foreign_fields(given)
    report.warn()
    return request


def decode_tools(data: Iterable[Any] | None) -> list[Tool]:
    """Return each function and hosted tool in a request's `tools`, for `encode_tools`."""
    groups = _as_json([data] if isinstance(data, Mapping | BaseModel) else data)
    tools: list[Tool] = []
    for first, *rest in read_list(definitions_in(groups), "tools", _read_group):
        separate = bool(tools) and _is_function(tools[-1]) and _is_function(first)
        tools += [_EXTRAS.with_hints(first, separate=True) if separate else first, *rest]
    return tools


def encode_tools(tools: Iterable[Tool]) -> list[Any]:
    """Return a request's `tools`. Each repair or loss gives a `FormatWarning`."""
    report = EncodeReport(_EXTRAS.format)
    groups: list[Json] = []
    functions: list[Json] | None = None  # Those of the last group, if it takes more.
    for tool in checked(tools, _TOOLS):
        kept = _EXTRAS.of(tool.extra)
        key = next(filter(kept.has_hint, _SCHEMA_KEYS), _TOOLS.schema_key)
        if (written := replace(_TOOLS, schema_key=key).write(tool, report)) is None:
            continue
        if not _is_function(tool):
            if functions is None or not kept.has_hint("continues"):
                groups.append({})
            overlay(groups[-1], written)
            functions = None
        elif functions is None or kept.has_hint("separate"):
            functions = [written]
            group = {_spelled(_DECLARATIONS, kept): functions}
            groups.append(overlay(group, kept.table("opens") or {}))
        else:
            functions.append(written)
    report.warn()
    return groups


def usage(response: object) -> Usage | None:
    """Return what was counted for a response, or None if it does not state its prompt's size.

    Also takes the last chunk of a stream.
    """
    counts = _either(response, "usageMetadata")

    def tokens(name: str) -> int:
        return count(counts, f"{name}TokenCount") or count(counts, f"{to_snake(name)}_token_count")

    output = tokens("candidates") + tokens("thoughts")
    model = _either(response, "modelVersion")
    return usage_of(tokens("prompt"), tokens("cachedContent"), output, model)


def _either(data: object, key: str) -> Any:
    """Return a field in either spelling, or None."""
    value = member(data, key)
    return member(data, _SNAKE[key]) if value is None else value


def _found(fields: Json, key: str, hints: Json) -> str:
    """Return the spelling of a key that these fields use, and add a hint if it is snake case."""
    if fields.get(key) is None and fields.get(_SNAKE[key]) is not None:
        hints[_SNAKE[key]] = True
        return _SNAKE[key]
    return key


def _spelled(key: str, kept: Kept) -> str:
    return _SNAKE[key] if kept.has_hint(_SNAKE[key]) else key


def _as_json(value: Any) -> Any:
    """Return a copy with the SDK's objects, and the bytes that its dicts hold, as they are sent."""
    if isinstance(value, BaseModel) and not isinstance(value, Message):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    if isinstance(value, Mapping):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    return to_base64(value) if isinstance(value, bytes) else value


def _reply(response: object) -> list[Any] | None:
    """Return a response's turn, or nothing if its prompt was blocked. None if it is no response."""
    candidates = member(response, "candidates")
    if not (isinstance(candidates, list) and candidates):
        stated = (_either(response, "promptFeedback"), _either(response, "usageMetadata"))
        return [] if candidates == [] or any(it is not None for it in stated) else None
    content = _as_json(member(candidates[0], "content")) or {}
    if isinstance(content, dict) and not content.get("role"):
        content["role"] = "model"
    return [content]


def _read_system(holder: object) -> list[Message]:
    content = _either(holder, _SYSTEM)
    if content is None:
        return []
    with inside(_SYSTEM):
        if isinstance(content, str):  # The SDK takes this, and the API does not.
            return [Message.system(content)]
        fields = expect(plain(_as_json(content)), dict, "it")
        parts, hints = _read_parts(fields, Role.SYSTEM)
    hints[_SNAKE[_SYSTEM]] = member(holder, _SYSTEM) is None
    return [Message.system(*parts, extra=_EXTRAS.keep(fields, **hints))]


def _read_turn(item: Json) -> list[Message]:
    spelled = "" if item.get("role") is None else need(item, "role", str)
    if (role := _ROLES.get(spelled.lower())) is None:
        raise MessageError(f"the role {spelled[:40]!r} is not one of user, model.")
    parts, hints = _read_parts(item, role)
    runs = itertools.groupby(parts, lambda p: Role.TOOL if isinstance(p, ToolResult) else role)
    (first_role, first), *rest = [(role, list(run)) for role, run in runs] or [(role, [])]
    hints["no_role"] = "role" not in item
    if spelled == _role_name(first_role):
        del item["role"]
    continues = _EXTRAS.keep({}, continues=True)
    return [
        Message(role=first_role, content=first, extra=_EXTRAS.keep(item, **hints)),
        *(Message(role=role, content=run, extra=continues) for role, run in rest),
    ]


def _role_name(role: Role) -> str:
    return "model" if role is Role.ASSISTANT else "user"


def _read_parts(fields: Json, role: Role) -> tuple[list[Any], Json]:
    """Take the parts out of a turn. Return them, and the hints that keep their shape."""
    value = fields.get("parts")
    if "parts" not in fields and fields.keys() - {"role"}:
        raise MessageError('"parts" is missing.')
    if value is None or value == []:
        return [], {"empty": True, "absent": "parts" not in fields}
    alone = isinstance(value, dict)
    blocks = [fields.pop("parts")] if alone else take(fields, "parts", list)
    return read_list(blocks, "parts", lambda block: _read_part(block, role)), {"object": alone}


def _read_part(block: Json, role: Role) -> Part:
    if _either(block, _CALL) is not None and role is Role.ASSISTANT:
        return _read_call(block)
    if _either(block, _RESPONSE) is not None and role in (Role.USER, Role.ASSISTANT):
        return _read_result(block)
    if block.get("text") is not None and role is not Role.TOOL:
        text = take(block, "text", str)
        kind = Reasoning if block.get("thought") is True and role is Role.ASSISTANT else Text
        return kind(text=text, extra=_EXTRAS.keep(block))
    return _read_media(block, role) or Opaque(extra=_EXTRAS.keep(block, block=True))


def _read_call(block: Json) -> ToolCall:
    hints: Json = {}
    body = need(block, key := _found(block, _CALL, hints), dict)
    call_id, name = take_text(body, "id"), take(body, "name", str)
    blank = body.get("args") is None
    arguments = "" if blank else take(body, "args", dict)
    prune(block, key)
    extra = _EXTRAS.keep(block, blank=blank, no_id=not call_id, **hints)
    return ToolCall(id=call_id, name=name, arguments=arguments, extra=extra)


def _read_result(block: Json) -> ToolResult:
    hints: Json = {}
    body = need(block, key := _found(block, _RESPONSE, hints), dict)
    call_id, name = take_text(body, "id"), take_text(body, "name")
    hints["absent"] = body.get("response") is None
    response = {} if hints["absent"] else take(body, "response", dict)
    is_error = bool(response.get("error"))
    parts: list[Any] = []
    only = next(iter(response)) if len(response) == 1 else ""
    if (is_error or only in _OUTPUTS) and isinstance(response.get(only), str):
        parts.append(Text(text=response.pop(only)))
        hints[only] = only not in ("output", "error")
    if body.get("parts"):
        hints["parts"] = True
        parts += read_list(take(body, "parts", list), "parts", lambda b: _read_part(b, Role.TOOL))
    prune(block, key)
    extra = _EXTRAS.keep(block, object=bool(response), no_id=not call_id, **hints)
    return ToolResult(
        call_id=call_id,
        name=name,
        content=parts,
        structured=response or None,
        is_error=is_error,
        extra=extra,
    )


def _read_media(block: Json, role: Role) -> Blob | Link | None:
    hints: Json = {}
    kind = next((kind for kind in (_INLINE, _FILE) if _either(block, kind) is not None), None)
    if kind is None:
        return None
    body = need(block, key := _found(block, kind, hints), dict)
    part: Blob | Link
    if kind == _FILE:
        uri = take(body, _found(body, "fileUri", hints), str)
        part = Link(uri=uri, mime_type=take_text(body, _found(body, "mimeType", hints)))
    else:
        text = need(body, "data", str)
        hints["url_safe"] = "-" in text or "_" in text
        data = from_base64(text.replace("-", "+").replace("_", "/"))
        if data is None or (hints["url_safe"] and ("+" in text or "/" in text)):
            return None
        del body["data"]
        part = Blob(data=data, mime_type=take(body, _found(body, "mimeType", hints), str))
    prune(block, key)
    unusual = _as_taken(part, role) is not part
    return part.model_copy(update={"extra": _EXTRAS.keep(block, as_given=unusual, **hints)})


def _as_taken(part: Part, role: Role) -> Blob | Link | None:
    """Return media as Gemini takes it in this place, or None if it would be refused."""
    part = identified(part)
    if role is Role.SYSTEM or not isinstance(part, Blob | Link):
        return None
    if isinstance(part, Link):
        if not part.uri.startswith(("https://", "gs://")):
            return None
        if part.mime_type == ANY_IMAGE:  # Gemini needs the very type, which OpenAI does not state.
            suffix = re.split(r"[?#]", part.uri, maxsplit=1)[0].rpartition(".")[2].lower()
            part = part.model_copy(update={"mime_type": f"image/{suffix.replace('jpg', 'jpeg')}"})
    return part if _MEDIA_TYPES.fullmatch(part.mime_type) else None


@dataclass
class _Turn:
    role: Role
    kept: Kept
    blocks: list[Json] = field(default_factory=list)


def _is_instruction(message: Message) -> bool:
    return message.role is Role.SYSTEM and not (message.calls or message.results)


def _write_system(messages: list[Message], report: EncodeReport) -> Json:
    blocks = _write_parts([part for m in messages for part in m.content], Role.SYSTEM, report)
    kept = _EXTRAS.of(messages[0].extra if messages else {})
    if not blocks and not (report.exact and kept.has_hint("empty")):
        return {}
    key = _spelled(_SYSTEM, kept) if report.exact else _SYSTEM
    return {key: overlay(_parts_field(blocks, kept, report), kept.fields())}


def _parts_field(blocks: list[Json], kept: Kept, report: EncodeReport) -> Json:
    if not blocks:
        return {} if kept.has_hint("absent") or "parts" in kept.fields() else {"parts": []}
    alone = report.exact and kept.has_hint("object") and len(blocks) == 1
    return {"parts": blocks[0] if alone else blocks}


def _write_turn(turn: _Turn, report: EncodeReport) -> Json:
    fields = turn.kept.fields()
    written = _parts_field(turn.blocks, turn.kept, report)
    if not (report.exact and ("role" in fields or turn.kept.has_hint("no_role"))):
        written = {"role": _role_name(turn.role), **written}
    return overlay(written, fields)


def _turns(entries: list[Entry], report: EncodeReport) -> list[_Turn]:
    """Join the messages of one role into a turn.

    Function responses get a turn to themselves, also if the user speaks next. Some models take a
    turn that mixes them with other parts for their own.
    """
    turns: list[_Turn] = []
    before = None
    for entry, blocks in _written(entries, report):
        kept = _EXTRAS.of(entry.extra)
        role = entry.role if entry.role in (Role.ASSISTANT, Role.TOOL) else Role.USER
        if not report.exact:
            joins = role is before
        elif role is Role.TOOL and before is Role.TOOL:
            joins = not kept.has_hint("separate")
        else:
            joins = kept.has_hint("continues") and bool(turns) and Role.TOOL in (role, before)
        if not blocks and not (report.exact and kept.has_hint("empty")):
            if all(isinstance(part, Text) for part in entry.parts):
                report.left_out("an empty message")
            continue
        if not joins:
            turns.append(_Turn(role, kept))
        turns[-1].blocks += blocks
        before = role
    return turns


def _written(entries: list[Entry], report: EncodeReport) -> Iterator[tuple[Entry, list[Json]]]:
    """Yield each entry with its parts as JSON, and after results what they cannot hold."""
    calls: list[ToolCall] = []
    for is_tool, run in itertools.groupby(entries, lambda entry: entry.role is Role.TOOL):
        shown: list[Part] = []
        for entry in run:
            if entry.role is Role.UNKNOWN:
                report.changed("wrote a message of unknown role as a user's")
            if result := entry.result:
                name = _name_of(result, calls, report)
                yield entry, [_write_result(result, name, shown, report)]
            elif is_tool:
                shown += entry.parts
            else:
                calls += (part for part in entry.parts if isinstance(part, ToolCall))
                role = entry.role if entry.role is Role.ASSISTANT else Role.USER
                yield entry, _write_parts(entry.parts, role, report)
        if is_tool:
            calls.clear()
        if shown:
            yield Entry(Role.USER, shown), _write_parts(shown, Role.USER, report)


def _name_of(result: ToolResult, calls: list[ToolCall], report: EncodeReport) -> str:
    """Return the name of a result's function. After the repairs, its call is the first open one."""
    if not report.exact:
        return _valid_name(calls.pop(0).name if calls else result.name)
    if result.name or not result.call_id:
        return result.name
    return next((call.name for call in calls if call.id == result.call_id), "")


def _valid_name(name: str) -> str:
    name = re.sub(r"[^\w.:-]", "_", name, flags=re.ASCII) or "tool"
    return (name if re.match(r"[A-Za-z_]", name) else f"_{name}")[:128]


def _write_parts(parts: Sequence[Part], role: Role, report: EncodeReport) -> list[Json]:
    written = (_write_part(part, role, report) for part in parts)
    blocks = [block for block in written if block is not None]
    return blocks if report.exact else [b for b in blocks if b not in ({}, {"text": ""})]


def _write_part(part: Part, role: Role, report: EncodeReport) -> Json | None:
    kept = _EXTRAS.of(part.extra)
    if isinstance(part, ToolCall):
        return _write_call(part, kept, report)
    if isinstance(part, Opaque) and kept.present:
        return kept.fields()
    if isinstance(part, Reasoning) and kept.present and role is Role.ASSISTANT:
        return overlay({"text": part.text, "thought": True}, kept.fields())
    media = part if kept.has_hint("as_given") else _as_taken(part, role)
    if isinstance(media, Blob | Link):
        return _write_media(media, kept)
    part = identified(part)
    if isinstance(part, Text):
        return overlay({"text": part.text}, kept.fields())
    text = stand_in(part, f"{role}'s content", report)
    return {"text": text.text} if text else None


def _write_media(part: Blob | Link, kept: Kept) -> Json:
    body = {_spelled("mimeType", kept): part.mime_type} if part.mime_type else {}
    if isinstance(part, Link):
        body[_spelled("fileUri", kept)] = part.uri
        return overlay({_spelled(_FILE, kept): body}, kept.fields())
    data = base64.b64encode(part.data, b"-_" if kept.has_hint("url_safe") else None).decode()
    body = {_spelled("mimeType", kept): part.mime_type, "data": data}
    return overlay({_spelled(_INLINE, kept): body}, kept.fields())


def _write_call(call: ToolCall, kept: Kept, report: EncodeReport) -> Json:
    body: Json = {"id": call.id} if call.id else {}
    body["name"] = call.name if report.exact else _valid_name(call.name)
    if body["name"] != call.name:
        report.changed(f"renamed the tool {call.name!r} to {body['name']!r}")
    if call.arguments or not kept.has_hint("blank"):
        body["args"] = arguments_object(call, report)
    return overlay({_spelled(_CALL, kept): body}, kept.fields())


def _write_result(result: ToolResult, name: str, shown: list[Part], report: EncodeReport) -> Json:
    """Return a function response. Its media is added to `shown`, unless it came inside one."""
    kept = _EXTRAS.of(result.extra)
    # Another source's structure goes as text, since Gemini takes a `$ref` in it for a file's name.
    is_object = kept.has_hint("object") and result.structured and not result.text
    texts, media = [], []
    for part in result.content if is_object else result_parts(result, report):
        if (kept.has_hint("parts") and _EXTRAS.of(part.extra).present) or _as_taken(
            part, Role.TOOL
        ):
            media.append(part)
        elif block := _write_part(part, Role.TOOL, report):
            texts.append(block.get("text", ""))
    body: Json = {"id": result.call_id} if result.call_id else {}
    if name:
        body["name"] = name
    if is_object:
        body["response"] = thaw(result.structured)
    elif result.is_error:
        body["response"] = {"error": "\n".join(texts) or "Error"}
    elif texts:
        body["response"] = {next(filter(kept.has_hint, _OUTPUTS), "output"): "\n".join(texts)}
    elif not (report.exact and kept.has_hint("absent")):
        body["response"] = {}
    if media and kept.has_hint("parts"):
        body["parts"] = _write_parts(media, Role.TOOL, report)
    elif media:  # Models before Gemini 3 refuse media inside a function response.
        report.changed("moved a result's media into a user's message after it")
        shown += [Text(text=f"From the result of {name}:"), *media]
    return overlay({_spelled(_RESPONSE, kept): body}, kept.fields())


def _sign_calls(turns: list[_Turn]) -> None:
    """Give the first call of each turn a signature, without which Gemini 3 refuses a request.

    It checks only those since the user last spoke. Older ones get it too, so that the request does
    not change behind the cache when the user speaks again.
    """
    for turn in turns:
        first = next((block for block in turn.blocks if _either(block, _CALL)), None)
        if first and not _either(first, "thoughtSignature"):
            first.pop(_SNAKE["thoughtSignature"], None)
            first["thoughtSignature"] = _NO_SIGNATURE


def _drop_unpaired_hosted(
    messages: list[Message], extras: Extras, report: EncodeReport
) -> list[Message]:
    """Leave out a hosted tool's `toolCall` or `toolResponse` whose other half is gone."""

    def half(part: Part) -> tuple[bool, str] | None:
        fields = extras.of(part.extra).fields() if isinstance(part, Opaque) else {}
        call, response = _either(fields, "toolCall"), _either(fields, "toolResponse")
        return (bool(call), str(member(call or response, "id"))) if call or response else None

    halves = {half(part) for message in messages for part in message.content}
    alone = {found for found in halves if found and (not found[0], found[1]) not in halves}
    if not alone:
        return messages
    report.left_out("a hosted tool's call or result whose other half is gone")
    return [with_content(m, [p for p in m.content if half(p) not in alone]) for m in messages]


def _is_function(tool: Tool) -> bool:
    return not _EXTRAS.of(tool.extra).has_hint("whole")


def _read_group(group: Json) -> list[Tool]:
    """Read one item of `tools`, which may have both functions and hosted tools."""
    hints: Json = {}
    key = _found(group, _DECLARATIONS, hints)
    functions = read_list(take(group, key, list), key, _read_function) if group.get(key) else []
    name = next((name for name, value in group.items() if value is not None), "")
    if functions and group and not name:
        hints["opens"] = group
    if functions and hints:
        functions[0] = _EXTRAS.with_hints(functions[0], **hints)
    if functions and not name:
        return functions
    extra = _EXTRAS.keep(group, whole=True, continues=bool(functions))
    return [*functions, Tool(name=name, extra=extra)]


def _read_function(declaration: Json) -> Tool:
    key = next((key for key in _SCHEMA_KEYS if declaration.get(key)), None)
    if key is None:
        return _TOOLS.read(declaration)
    tool = replace(_TOOLS, schema_key=key).read(declaration)
    return _EXTRAS.with_hints(tool, **{key: True})


def _find_messages(body: Json) -> list[Any] | None:
    if "messages" in body:
        return None
    contents = body.get("contents")
    asked = contents if isinstance(contents, list) else [contents]
    is_request = any(isinstance(item, dict) and "parts" in item for item in asked)
    candidates = body.get("candidates")
    first = candidates[0] if isinstance(candidates, list) and candidates else None
    is_response = isinstance(member(first, "content"), dict) or _either(first, "finishReason")
    if not (is_request or is_response):
        return None
    return [*(asked if is_request else ()), *((_reply(body) or ()) if is_response else ())]


# The other keys that may hold a function's schema. `parameters` holds it in OpenAPI's dialect.
_SCHEMA_KEYS = ("parameters", "parameters_json_schema")
_TOOLS = ToolSpelling(
    extras=_EXTRAS,
    is_function=lambda _declaration: True,
    schema_key="parametersJsonSchema",
    valid_name=_valid_name,
)
_RULES = Rules(_EXTRAS, repairs=(_drop_unpaired_hosted,))
FORMAT = Format(
    title="Google's generateContent",
    decode=decode,
    encode=encode,
    messages_key="contents",
    system_key=_SYSTEM,
    is_request=True,
    find_messages=_find_messages,
    too_long=(
        r"exceeds the maximum number of tokens allowed",
        r"input token count is \d+ but model only supports",  # Vertex AI
        r"request payload size exceeds the limit",
    ),
    signs=Signs(content_key="parts", is_item=lambda item: item.keys() == {"parts"}),
)
