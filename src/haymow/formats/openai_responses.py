"""The items of OpenAI's Responses API: a request's `input`, and a response's `output`.

One item is one message.
"""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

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
    arguments_of,
    arrange,
    as_list,
    audio_type,
    enclose,
    enclosures,
    from_base64,
    from_file_data,
    from_url,
    guard,
    identified,
    is_image,
    is_native,
    is_web,
    map_parts,
    member,
    need,
    need_role,
    overlay,
    own_block,
    prune,
    read_content,
    read_each,
    read_list,
    result_parts,
    stand_in,
    take,
    take_text,
    to_file_data,
    to_url,
    without_field,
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

_EXTRAS = Extras("openai_responses")
_ROLES = {
    "user": Role.USER,
    "assistant": Role.ASSISTANT,
    "system": Role.SYSTEM,
    "developer": Role.SYSTEM,
}
_FUNCTION, _CUSTOM = "function_call", "custom_tool_call"
# The other calls that the client answers, and the fields that are their arguments.
_CALLS = {
    _CUSTOM: ("input",),
    "computer_call": ("action", "actions"),
    "shell_call": ("action",),
    "local_shell_call": ("action",),
    "apply_patch_call": ("operation",),
}
_OUTPUTS = {f"{call}_output": call for call in (_FUNCTION, *_CALLS)}
_TEXTS = {"input_text": "text", "output_text": "text", "refusal": "refusal"}
_THOUGHTS = {"summary": "summary_text", "content": "reasoning_text"}
_MEDIA = {
    "input_image": ("image_url", ANY_IMAGE),
    "computer_screenshot": ("image_url", ANY_IMAGE),
    "input_audio": ("audio_url", "audio/*"),
    "input_file": ("file_url", ""),
}
_AUDIO = ("audio/wav", "audio/mpeg", "audio/mp4", "audio/webm", "audio/ogg")
_DERIVED = ("annotations", "logprobs", "parsed")
_USUAL: dict[str, Json] = {"output_text": {"annotations": []}, "input_image": {"detail": "auto"}}
_PDF_NAME = {"filename": "document.pdf"}
_RESPONSES = ("response", "response.compaction")
_ITEM_TYPES = re.compile(
    r"(?!tool_call)\w+_call(_output)?|tool_search_output|mcp_\w+|reasoning|compaction\w*"
    r"|item_reference"
)


def decode(data: Iterable[Any]) -> list[Message]:
    """Return one message for each item. Takes JSON, the SDK's objects, or a whole response."""
    if member(data, "object") in _RESPONSES:
        data = member(data, "output")
    return read_each(as_list(data), _read_item)


def encode(messages: Iterable[MessageLike], *, exact: bool = False) -> list[Any]:
    """Return a request's `input`.

    Faults are repaired, and each repair or loss gives a `FormatWarning`. With `exact`, messages
    that came from this format are written as they came, for an export.
    """
    checked = as_messages(messages)
    report = EncodeReport(_EXTRAS.format, exact=exact and is_native(checked, _RULES))
    entries = arrange(checked, _RULES, report)
    kinds = {} if report.exact else _call_kinds(part for entry in entries for part in entry.parts)
    if _FUNCTION in kinds.values():
        report.changed("wrote a call and its result as a function's, since their kinds disagree")
    written = [pair for entry in entries for pair in _write_entry(entry, kinds, report)]
    items = _without_stranded_reasoning(written, report)
    report.foreign_fields(checked)
    report.warn()
    return items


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
    if any(map(_ran_at_the_provider, listed(response, "output"))):
        return None
    counts = member(response, "usage")
    return usage_of(
        count(counts, "input_tokens"),
        count(counts, "input_tokens_details", "cached_tokens"),
        count(counts, "output_tokens"),
        member(response, "model"),
    )


def _ran_at_the_provider(item: object) -> bool:
    """Whether an item shows that the count has more than the prompt, such as a search's pages."""
    for_the_client = ("message", "reasoning", "mcp_approval_request", _FUNCTION, *_CALLS)
    return member(item, "type") not in for_the_client and member(item, "execution") != "client"


def _read_item(item: Json) -> Message:
    kind = "message" if item.get("type") is None else need(item, "type", str)
    is_reference = isinstance(item.get("id"), str) and item.keys() <= {"id", "type", "agent"}
    if kind.startswith("response."):
        raise MessageError("it is one event of a stream. Decode the finished response.")
    if kind == "message" and not is_reference:
        return _read_message(item)
    if kind == "reasoning":
        return Message.assistant(*_read_reasoning(item))
    if kind == _FUNCTION or kind in _CALLS:
        return Message.assistant(_read_call(item, kind))
    if kind in _OUTPUTS:
        return Message.tool(_read_output(item, kind))
    if kind == "image_generation_call" and (image := from_base64(item.get("result"))):
        del item["result"]
        stated = str(item.get("output_format") or "").replace("svg", "svg+xml")
        blob = Blob(data=image, mime_type=stated and f"image/{stated}", extra=_EXTRAS.keep(item))
        return Message.assistant(blob if stated else identified(blob))
    if kind == "configuration_update":  # A window must keep it, as it keeps instructions.
        return Message.system(_opaque(item))
    # A hosted tool's output gets the tool's role, so that a window keeps it with its call.
    role = Role.TOOL if kind.endswith(("_output", "_response")) else Role.ASSISTANT
    return Message(role=_ROLES.get(str(item.get("role")), role), content=_opaque(item))


def _opaque(fields: Json, *, block: bool = False) -> Opaque:
    return Opaque(extra=_EXTRAS.keep(fields, block=block))


def _read_message(item: Json) -> Message:
    role = _ROLES[need_role(item, _ROLES)]
    if item["role"] == role:
        del item["role"]
    if "content" not in item:
        raise MessageError('"content" is missing.')
    is_list = isinstance(item["content"], list)
    parts, hints = read_content(item, "content", lambda block: [_read_block(block, role)])
    if role is Role.ASSISTANT:
        hints["list"] = is_list
    message = Message(role=role, content=parts, extra=_EXTRAS.keep(item, empty=not parts, **hints))
    commentary = item.get("phase") == "commentary"
    return message.model_copy(update={"final": False}) if commentary else message


def _read_block(block: Json, role: Role) -> Part:
    kind = block["type"]
    hints: Json = {}
    part: Text | Blob | Link
    if kind in _TEXTS:
        part = Text(text=take(block, _TEXTS[kind], str))
        hints["checksum"] = guard(part.text, block, _DERIVED)
    elif kind == "input_file" and isinstance(block.get("file_data"), str):
        part, hints["bare"] = from_file_data(block.pop("file_data"))
        hints["file_data"] = isinstance(part, Link)
    elif kind == "input_file" and isinstance(block.get("file_url"), str):
        part = Link(uri=block.pop("file_url"))
    elif kind in _MEDIA and isinstance(block.get(_MEDIA[kind][0]), str):
        key, mime_type = _MEDIA[kind]
        part = from_url(block.pop(key), mime_type)
    elif kind == "input_audio" and (sound := _read_nested_audio(block)):
        part, hints["bare"] = sound, True
    else:
        return _opaque(block, block=True)
    if kind == _usual_type(part, role) == _usual_type(identified(part), role):
        del block["type"]
    extra = _EXTRAS.keep(block, usual=_usual_fields(part, kind), **hints)
    return part.model_copy(update={"extra": extra}) if extra else part


def _read_nested_audio(block: Json) -> Blob | None:
    audio = block.get("input_audio")
    if not isinstance(audio, dict) or (data := from_base64(audio.get("data"))) is None:
        return None
    del audio["data"]
    prune(block, "input_audio")
    return Blob(data=data, mime_type=audio_type(str(audio.get("format"))))


def _usual_type(part: Part, role: Role) -> str | None:
    """The block that a part becomes in this place, or None if the API would refuse it."""
    if isinstance(part, Text):
        return "output_text" if role is Role.ASSISTANT else "input_text"
    if role is Role.ASSISTANT or not isinstance(part, Blob | Link):
        return None
    if is_image(part):
        return "input_image"
    if isinstance(part, Blob) and part.mime_type in _AUDIO and role is not Role.SYSTEM:
        return "input_audio"
    if part.mime_type == PDF and (isinstance(part, Blob) or is_web(part)):
        return "input_file"
    return None


def _usual_fields(part: Part, kind: str) -> Json | None:
    return _PDF_NAME if kind == "input_file" and isinstance(part, Blob) else _USUAL.get(kind)


def _read_reasoning(item: Json) -> list[Part]:
    parts: list[Reasoning] = []
    for key in _THOUGHTS:
        if item.get(key):
            parts += read_list(take(item, key, list), key, functools.partial(_read_thought, key))
    # Encrypted reasoning has no text. It gets an empty part, so that a policy sees it is there.
    parts = parts or [Reasoning(text="", extra=_EXTRAS.keep({}, absent=True))]
    return enclose(parts, item, _EXTRAS)


def _read_thought(key: str, block: Json) -> Reasoning:
    need(block, "type", str)
    text = take(block, "text", str)
    fields = {} if block == {"type": _THOUGHTS[key]} else block
    return Reasoning(text=text, extra=_EXTRAS.keep(fields, content=key == "content"))


def _read_call(item: Json, kind: str) -> ToolCall:
    call_id, derived, blank = take_text(item, "call_id"), None, False
    arguments: str | Json
    if kind == _FUNCTION:
        del item["type"]
        arguments = take_text(item, "arguments")
        blank = not arguments.strip()
        derived = guard(arguments, item, ["parsed_arguments"])
    else:
        if kind == _CUSTOM:
            need(item, "input", str)
        arguments = {key: item.pop(key) for key in _CALLS[kind] if key in item}
    name = take(item, "name", str) if kind in (_FUNCTION, _CUSTOM) else kind.removesuffix("_call")
    extra = _EXTRAS.keep(item, checksum=derived, blank=blank, no_id=not call_id)
    return ToolCall(id=call_id, name=name, arguments=arguments, extra=extra)


def _read_output(item: Json, kind: str) -> ToolResult:
    by_id = kind == "local_shell_call_output" and "call_id" not in item
    call_id = take_text(item, "id" if by_id else "call_id")
    name = take_text(item, "name")
    output, structured = item.get("output"), None
    parts: list[Any] = []
    hints: Json = {}
    if kind == "computer_call_output":
        need(need(item, "output", dict), "type", str)
        parts = [_read_block(item.pop("output"), Role.TOOL)]
    elif kind == "shell_call_output" and isinstance(output, list):
        structured = {"output": item.pop("output")}
    else:
        parts, hints = read_content(item, "output", lambda b: [_read_block(b, Role.TOOL)])
    if _OUTPUTS[kind] == _FUNCTION:
        del item["type"]
    return ToolResult(
        call_id=call_id,
        name=name,
        content=parts,
        structured=structured,
        is_error=item.get("status") == "failed",
        extra=_EXTRAS.keep(item, named=bool(name), id=by_id, no_id=not call_id, **hints),
    )


def _call_kinds(parts: Iterable[Part]) -> dict[str, str]:
    """For each call whose result is of another kind of item, choose a kind that suits both."""
    calls: dict[str, str] = {}
    settled = {}
    for part in parts:
        if isinstance(part, ToolCall):
            calls[part.id] = _call_kind(part)
        elif isinstance(part, ToolResult) and part.call_id in calls:
            asked, answered = calls[part.call_id], _result_kind(part)
            if asked != answered or not _can_hold(answered, part):
                settled[part.call_id] = _CUSTOM if asked == _CUSTOM else _FUNCTION
    return settled


def _can_hold(kind: str, result: ToolResult) -> bool:
    """Whether an output of this kind has a field for what a policy has made of the result."""
    if kind == "shell_call":
        return isinstance((result.structured or {}).get("output"), list)
    if kind in ("local_shell_call", "apply_patch_call"):
        return [part.type for part in result.content] in ([], ["text"])
    return True


def _call_kind(call: ToolCall) -> str:
    kind = _EXTRAS.of(call.extra).choice("type", _CALLS)
    arguments = arguments_of(call) if kind else None
    if arguments is None or (kind == _CUSTOM and not isinstance(arguments.get("input"), str)):
        return _FUNCTION
    return kind or _FUNCTION


def _result_kind(result: ToolResult) -> str:
    kind = _OUTPUTS.get(_EXTRAS.of(result.extra).choice("type", _OUTPUTS) or "", _FUNCTION)
    if kind == "computer_call" and [part.type for part in result.content] in ([], ["text"]):
        return _FUNCTION  # A policy took the screenshot away, and this kind holds nothing else.
    return kind


def _write_entry(
    entry: Entry, kinds: dict[str, str], report: EncodeReport
) -> Iterator[tuple[Json, Role]]:
    """Yield each item with its role."""
    if entry.role is Role.UNKNOWN:
        report.changed("wrote a message of unknown role as a user's")
    role = Role.USER if entry.role is Role.UNKNOWN else entry.role
    kept = _EXTRAS.of(entry.extra)
    blocks: list[Json] = []
    if not entry.parts and not kept.has_hint("empty"):
        report.left_out("an empty message")
    elif not entry.parts and role is not Role.TOOL:
        yield _write_message(role, [], kept), role

    def flush() -> Iterator[tuple[Json, Role]]:
        nonlocal kept
        if role is Role.ASSISTANT and not kept.has_hint("list"):
            # The API takes a list as the assistant's content only in an item that has its id.
            texts = (block.get(_TEXTS.get(block["type"], "")) for block in blocks)
            groups = [[{"type": "input_text", "text": t}] for t in texts if isinstance(t, str)]
        else:
            groups = [blocks[:]] if blocks else []
        for group in groups:
            yield _write_message(Role.USER if role is Role.TOOL else role, group, kept), role
            kept = Kept(None)  # An id must not be used twice.
        blocks.clear()

    for wrapper, parts in enclosures(entry.parts, _EXTRAS):
        if item := _write_item(wrapper, parts, kinds, report):
            yield from flush()
            yield item, role
        else:
            blocks += _write_blocks(parts, role, report)
    yield from flush()


def _write_message(role: Role, blocks: list[Json], kept: Kept) -> Json:
    spelled = kept.choice("role", ["developer"]) if role is Role.SYSTEM else None
    content = write_content("content", blocks, kept, text_type="input_text")
    fields = kept.fields()
    if fields.get("type") is not None:
        fields["type"] = "message"
    return overlay({"role": spelled or role.value, **content}, fields)


def _write_item(
    wrapper: Json | None, parts: list[Part], kinds: dict[str, str], report: EncodeReport
) -> Json | None:
    """Return the item that these parts are, or None if they are the content of a message."""
    part = parts[0]
    kept = _EXTRAS.of(part.extra)
    if isinstance(part, ToolCall):
        return _write_call(part, kinds.get(part.id) or _call_kind(part))
    if isinstance(part, ToolResult):
        return _write_output(part, kinds.get(part.call_id) or _result_kind(part), report)
    if isinstance(part, Reasoning) and wrapper is not None:
        return _write_reasoning(wrapper, parts)
    if isinstance(part, Blob) and kept.choice("type", ["image_generation_call"]):
        return kept.fields() | {"result": to_base64(part.data)}
    if isinstance(part, Opaque) and not kept.has_hint("block"):
        fields = kept.fields()
        if isinstance(fields.get("type"), str) or isinstance(fields.get("id"), str):
            return fields
    return None


def _write_reasoning(wrapper: Json, parts: list[Part]) -> Json:
    item: Json = {"type": "reasoning"}
    for part in parts:
        kept = _EXTRAS.of(part.extra)
        if isinstance(part, Reasoning) and (part.text or not kept.has_hint("absent")):
            key = "content" if kept.has_hint("content") else "summary"
            block = {"type": _THOUGHTS[key], **kept.fields(), "text": part.text}
            item.setdefault(key, []).append(block)
    return overlay(item, wrapper)


def _fields_as(kind: str, fields: Json) -> Json:
    """Return an item's kept fields, unless it is now written as another kind of item."""
    return fields if fields.get("type", kind) == kind else {}


def _write_call(call: ToolCall, kind: str) -> Json:
    kept = _EXTRAS.of(call.extra)
    item: Json = {"type": kind, "call_id": call.id} if call.id else {"type": kind}
    if kind in (_FUNCTION, _CUSTOM):
        item["name"] = call.name
    if kind == _FUNCTION:
        if call.arguments or not kept.has_hint("blank"):
            item["arguments"] = call.arguments
    else:
        arguments = arguments_of(call) or {}
        item |= {key: arguments[key] for key in _CALLS[kind] if key in arguments}
    fields = kept.fields_for(call.arguments, ["parsed_arguments"])
    return overlay(item, _fields_as(kind, fields))


def _write_output(result: ToolResult, kind: str, report: EncodeReport) -> Json:
    kept = _EXTRAS.of(result.extra)
    fields = _fields_as(f"{kind}_output", kept.fields())
    item: Json = {"type": f"{kind}_output"}
    if result.call_id:
        by_id = kept.has_hint("id") and kind == "local_shell_call"
        item["id" if by_id else "call_id"] = result.call_id
    if kept.has_hint("named"):
        item["name"] = result.name
    if result.is_error and fields.get("status") != "failed":
        report.left_out("a result's is_error, and kept its content")
    if kind == "shell_call" and result.structured and "output" in result.structured:
        return overlay(item | {"output": thaw(result.structured["output"])}, fields)
    parts = result_parts(result, report)
    if kind != "computer_call":
        parts = [_unless_screenshot(part) for part in parts]
    blocks = _write_blocks(parts, Role.TOOL, report)
    if kind == "computer_call" and blocks:
        return overlay(item | {"output": blocks[0]}, fields)
    item |= write_content("output", blocks, kept, text_type="input_text")
    return overlay(item, fields)


def _unless_screenshot(part: Part) -> Part:
    screenshot = _EXTRAS.of(part.extra).choice("type", ["computer_screenshot"])
    return part.model_copy(update={"extra": {}}) if screenshot else part


def _write_blocks(parts: Sequence[Part], role: Role, report: EncodeReport) -> list[Json]:
    return [block for part in parts if (block := _write_block(part, role, report))]


def _write_block(part: Part, role: Role, report: EncodeReport) -> Json | None:
    if block := own_block(part, _EXTRAS):
        return block
    kept = _EXTRAS.of(part.extra)
    allowed = _TEXTS if isinstance(part, Text) else _MEDIA if isinstance(part, Blob | Link) else {}
    kind = kept.choice("type", allowed)
    if kind is None:
        part = identified(part)
        kind = _usual_type(part, role)
    if kind is None or not isinstance(part, Text | Blob | Link):
        text = stand_in(part, f"{role}'s content", report)
        return _write_block(text, role, report) if text else None
    usual = _usual_fields(part, kind)
    if isinstance(part, Text):
        fields = kept.fields_for(part.text, _DERIVED, usual)
        if kind == "output_text" and not kept.describes(part.text):
            fields.setdefault("annotations", [])
        return overlay({"type": kind, _TEXTS[kind]: part.text}, fields)
    body: Json
    if kind == "input_file" and (isinstance(part, Blob) or kept.has_hint("file_data")):
        body = {"file_data": to_file_data(part, kept.has_hint("bare"))}
    elif kind == "input_audio" and kept.has_hint("bare"):
        body = {"input_audio": {"data": to_file_data(part, bare=True)}}
    else:
        body = {_MEDIA[kind][0]: to_url(part)}
    return overlay({"type": kind, **body}, kept.fields(usual))


def _without_stranded_reasoning(
    written: list[tuple[Json, Role]], report: EncodeReport
) -> list[Json]:
    """Leave out reasoning that none of the model's items follows, since the API refuses it."""
    items = []
    following = Role.ASSISTANT  # After the last item, the model's next may be yet to come.
    for item, role in reversed(written):
        stranded = item.get("type") == "reasoning" and following is not Role.ASSISTANT
        if stranded and not report.exact:
            report.left_out("reasoning whose answer is gone")
        else:
            items.append(item)
            following = role
    return items[::-1]


def _drop_created_by(
    messages: list[Message], extras: Extras, _report: EncodeReport
) -> list[Message]:
    """Leave out `created_by`, which a request refuses. No model sees it, so it is no loss."""

    def as_request(part: Part) -> Part:
        part = without_field(part, extras, "created_by")
        if not isinstance(part, ToolResult) or not part.structured:
            return part
        chunks = part.structured.get("output")
        is_shell = extras.of(part.extra).choice("type", ["shell_call_output"])
        if not (is_shell and isinstance(chunks, list)):
            return part
        bare = [
            {k: v for k, v in chunk.items() if k != "created_by"}
            if isinstance(chunk, dict)
            else chunk
            for chunk in chunks
        ]
        return part if bare == chunks else part.model_copy(update={"structured": {"output": bare}})

    return map_parts(messages, as_request)


def _drop_spent_triggers(
    messages: list[Message], extras: Extras, report: EncodeReport
) -> list[Message]:
    """Leave out a `compaction_trigger` that is not the last item, since the API refuses it."""

    def is_trigger(message: Message) -> bool:
        if len(message.content) != 1 or message.content[0].type != "opaque":
            return False
        return bool(extras.of(message.content[0].extra).choice("type", ["compaction_trigger"]))

    left = [message for message in messages[:-1] if not is_trigger(message)] + messages[-1:]
    if len(left) < len(messages):
        report.left_out("a compaction_trigger that is no longer the last item")
    return left


def _find_messages(body: Json) -> list[Any] | None:
    if body.get("object") in _RESPONSES:
        return _items_in(body.get("input")) + need(body, "output", list)
    if isinstance(body.get("input"), list) and body.keys().isdisjoint({"type", "messages"}):
        return need(body, "input", list) + _items_in(body.get("output"))
    return None


def _items_in(value: object) -> list[Any]:
    """Return a list of items, or nothing for any other value, such as a data set's answer."""
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return []
    keys = {key.lower() for key in value[0]}
    is_typed = "type" in keys and not keys.isdisjoint({"id", "call_id", "content", "summary"})
    return value if "role" in keys or is_typed else []


def _is_item(item: Json) -> bool:
    return bool(_ITEM_TYPES.fullmatch(str(item.get("type")))) and "text" not in item


def _may_be_item(item: Json) -> bool:
    """The API often gains types of item, so an unknown type is kept unless it holds speech."""
    is_speech = not item.keys().isdisjoint({"content", "text", "message"})
    return (item.get("type", "message") != "message" and not is_speech) or item.keys() == {"id"}


def _is_likely(body: Json, messages: list[Json]) -> bool:
    is_typed = any(item.get("type") == "message" and "role" in item for item in messages)
    return is_typed or ("input" in body and "messages" not in body)


_TOOLS = ToolSpelling(
    extras=_EXTRAS,
    is_function=lambda tool: tool.get("type") in (None, "function"),
    schema_key="parameters",
    # Without `strict`, the API would make every optional argument a required one.
    usual={"type": "function", "strict": False},
)
_RULES = Rules(_EXTRAS, repairs=(_drop_created_by, _drop_spent_triggers))
FORMAT = Format(
    title="OpenAI Responses",
    decode=decode,
    encode=encode,
    messages_key="input",
    system_key="instructions",
    find_messages=_find_messages,
    too_long=(r"exceeds the context window",),
    signs=Signs(
        roles={"developer"},
        message_keys={"phase"},
        message_types={"message"},
        block_types={*_TEXTS, "input_image", "input_file", "input_audio"},
        telling_key=lambda body: "output" if body.get("object") in _RESPONSES else None,
        is_item=_is_item,
        may_be_item=_may_be_item,
        is_likely=_is_likely,
    ),
)
