"""The `messages` of OpenAI's Chat Completions API, and of the servers that copy it."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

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
    arguments_of,
    arrange,
    as_list,
    audio_format,
    audio_type,
    checksum,
    from_base64,
    from_file_data,
    from_url,
    guard,
    identified,
    inside,
    is_image,
    is_native,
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

_EXTRAS = Extras("openai_chat")
_ROLES = {
    "user": Role.USER,
    "assistant": Role.ASSISTANT,
    "system": Role.SYSTEM,
    "developer": Role.SYSTEM,
    "tool": Role.TOOL,
    "function": Role.TOOL,
}
# Where DeepSeek, vLLM, OpenRouter and others put the model's thinking.
_REASONING = ("reasoning_content", "reasoning")
_INSTEAD_OF_CONTENT = {"tool_calls", "function_call", "refusal", "audio", *_REASONING}
_DERIVED = ("annotations", "logprobs", "parsed", "reasoning_details", "thinking_blocks")
_TEXTS = ("text", "refusal")
_MEDIA = ("image_url", "input_audio", "file")
_USUAL: dict[str, Json] = {"file": {"file": {"filename": "document.pdf"}}}
_CACHED = (
    ("prompt_tokens_details", "cached_tokens"),
    ("prompt_cache_hit_tokens",),  # DeepSeek
    ("num_cached_tokens",),  # Mistral
    ("cached_tokens",),  # Moonshot and Together
    ("cache_read_input_tokens",),  # Gateways to Claude
)


def decode(data: Iterable[Any]) -> list[Message]:
    """Return the messages. Takes JSON, the SDK's objects, or a completion, for its first choice."""
    if isinstance(choices := member(data, "choices"), list):
        if choices and member(choices[0], "delta") is not None:
            raise MessageError("This is one chunk of a stream. Decode the finished completion.")
        data = [member(choice, "message") for choice in choices[:1]]
    messages = read_each(as_list(data), _read_message)
    for index, (before, message) in enumerate(itertools.pairwise(messages), 1):
        if message.role is Role.ASSISTANT and _has_calls(before.content):
            messages[index] = _EXTRAS.with_hints(message, separate=True)
    return messages


def encode(messages: Iterable[MessageLike], *, exact: bool = False) -> list[Any]:
    """Return a request's `messages`.

    Faults are repaired, and each repair or loss gives a `FormatWarning`. With `exact`, messages
    that came from this format are written as they came, for an export.
    """
    checked = as_messages(messages)
    report = EncodeReport(_EXTRAS.format, exact=exact and is_native(checked, _RULES))
    written: list[Json] = []
    legacy: dict[str, str] = {}
    entries = _join_calls(arrange(checked, _RULES, report), report)
    for is_tool, run in itertools.groupby(entries, lambda entry: entry.role is Role.TOOL):
        if is_tool:
            written += _write_results(run, legacy, report)
        else:
            written += filter(None, (_write_message(entry, legacy, report) for entry in run))
    report.foreign_fields(checked)
    report.warn()
    return written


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
    """Return what was counted for a completion, or None if it does not state its prompt's size.

    Also takes the last chunk of a stream.
    """
    counts = member(response, "usage") or member(member(response, "x_groq"), "usage")
    # Where Groq or OpenRouter ran a tool, the counts add up several readings of the prompt.
    replies = (member(choice, "message") for choice in listed(response, "choices"))
    if member(counts, "server_tool_use_details") or any(
        listed(reply, "executed_tools") for reply in replies
    ):
        return None
    timings = member(response, "timings")  # llama.cpp has these, even in a stream with no usage.
    reused = count(timings, "cache_n")
    prompt = count(counts, "prompt_tokens") or count(timings, "prompt_n") + reused
    cached = max(reused, *(count(counts, *path) for path in _CACHED))
    output = count(counts, "completion_tokens") or count(timings, "predicted_n")
    # Gemini and xAI count reasoning only in the total.
    output = max(output, count(counts, "total_tokens") - prompt)
    return usage_of(prompt, cached, output, member(response, "model"))


def _has_calls(parts: Iterable[Part]) -> bool:
    return any(isinstance(part, ToolCall) for part in parts)


def _wording(parts: Iterable[Part]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Text | Reasoning))


def _read_message(item: Json) -> Message:
    spelled = need_role(item, _ROLES)
    role = _ROLES[spelled]
    if spelled == role:
        del item["role"]
    if "content" not in item and not _may_lack_content(item, role):
        raise MessageError('"content" is missing.')
    stored = role is not Role.TOOL and not item.get("content") and item.get("content_parts")
    key = "content_parts" if stored and isinstance(stored, list) else "content"
    parts, hints = read_content(item, key, lambda block: [_read_block(block, role)])
    hints["content_parts"] = key != "content"
    if role is Role.TOOL:
        call_id, name = take_text(item, "tool_call_id"), take_text(item, "name")
        extra = _EXTRAS.keep(item, named=bool(name), no_id=not call_id, **hints)
        return Message.tool(ToolResult(content=parts, call_id=call_id, name=name, extra=extra))
    if role is Role.ASSISTANT:
        parts = [*_read_reasoning(item), *parts, *_read_speech(item), *_read_calls(item)]
        if key == "content" and item.get(key, ()) is None:
            del item["content"]
    hints["checksum"] = guard(_wording(parts), item, _DERIVED)
    return Message(role=role, content=parts, extra=_EXTRAS.keep(item, empty=not parts, **hints))


def _may_lack_content(item: Json, role: Role) -> bool:
    if item.get("content_parts"):
        return True
    # With any other field the message is refused, since that may be a misspelling of "content".
    said_nothing = item.keys() <= {"name", "annotations", "id", "content_parts"}
    return role is Role.ASSISTANT and (said_nothing or not _INSTEAD_OF_CONTENT.isdisjoint(item))


def _read_block(block: Json, role: Role) -> Part:
    kind = block["type"]
    hints: Json = {}
    body = block.get(kind)
    part: Text | Blob | Link
    if kind in _TEXTS:
        part = Text(text=take(block, kind, str))
        hints["checksum"] = guard(part.text, block, _DERIVED)
    elif kind == "image_url" and isinstance(body, str):
        part, hints["bare"] = from_url(block.pop(kind), ANY_IMAGE), True
    elif kind == "image_url":
        part = from_url(take(need(block, kind, dict), "url", str), ANY_IMAGE)
    elif kind == "file" and isinstance(body, dict) and isinstance(body.get("file_data"), str):
        part, hints["bare"] = from_file_data(body.pop("file_data"))
    elif kind == "input_audio" and (sound := _read_audio(body)):
        part = sound
    else:
        return Opaque(extra=_EXTRAS.keep(block))
    prune(block, kind)
    if kind == _usual_type(part, role) == _usual_type(identified(part), role):
        del block["type"]
    extra = _EXTRAS.keep(block, usual=_USUAL.get(kind), **hints)
    return part.model_copy(update={"extra": extra}) if extra else part


def _read_audio(body: object) -> Blob | None:
    if not isinstance(body, dict) or not isinstance(format := body.get("format"), str):
        return None
    data, mime_type = from_base64(body.get("data")), audio_type(format)
    if data is None or audio_format(mime_type) != format:
        return None
    del body["data"], body["format"]
    return Blob(data=data, mime_type=mime_type)


def _usual_type(part: Part, role: Role) -> str | None:
    """The block that a part becomes in this place, or None if the API would refuse it."""
    if isinstance(part, Text):
        return "text"
    if role is not Role.USER or not isinstance(part, Blob | Link):
        return None
    if is_image(part):
        return "image_url"
    if isinstance(part, Link):
        return None
    types = {"audio/wav": "input_audio", "audio/mpeg": "input_audio", PDF: "file"}
    return types.get(part.mime_type)


def _read_reasoning(item: Json) -> list[Part]:
    keys = [key for key in _REASONING if isinstance(item.get(key), str) and item[key]]
    return [
        Reasoning(text=item.pop(key), extra=_EXTRAS.keep({}, usual=None, **{key: True}))
        for key in keys
    ]


def _read_speech(item: Json) -> list[Part]:
    """Read what the assistant said outside `content`: a refusal, or audio with its transcript."""
    parts: list[Part] = []
    if refusal := take_text(item, "refusal"):
        parts.append(Text(text=refusal, extra=_EXTRAS.keep({}, refusal=True)))
    audio = item.get("audio")
    if isinstance(audio, dict) and isinstance(audio.get("transcript"), str):
        transcript = item.pop("audio").pop("transcript")
        data = from_base64(audio.get("data"))
        if data is not None:
            del audio["data"]
        extra = _EXTRAS.keep(audio, audio=True, checksum=checksum(transcript))
        parts.append(Text(text=transcript, extra=extra))
        if data is not None:
            sound = Blob(data=data, extra=_EXTRAS.keep({}, audio=True))
            parts.append(identified(sound))
    return parts


def _read_calls(item: Json) -> list[Part]:
    calls: list[Part] = []
    if item.get("function_call") is not None:
        with inside("function_call"):
            call = _read_call({"type": "function", "function": item.pop("function_call")})
        calls.append(_EXTRAS.with_hints(call, function_call=True))
    if item.get("tool_calls"):
        calls += read_list(take(item, "tool_calls", list), "tool_calls", _read_call)
    return calls


def _read_call(call: Json) -> ToolCall | Opaque:
    kind = call.get("type") or "function"
    if kind not in ("function", "custom"):
        need(call, "type", str)
        return Opaque(extra=_EXTRAS.keep(call, call=True))
    body = need(call, kind, dict)
    name, hints = take(body, "name", str), {"absent": "type" not in call}
    arguments: str | Json
    if kind == "custom":
        arguments = {"input": take(body, "input", str)}
    elif isinstance(body.get("arguments"), dict):  # As Ollama writes them.
        arguments, hints["object"] = body.pop("arguments"), True
    else:
        arguments = take_text(body, "arguments")
        hints["blank"] = not arguments.strip()
    if call.get("type") == "function":
        del call["type"]
    part = ToolCall(id=take_text(call, "id"), name=name, arguments=arguments)
    derived = guard(part.arguments, body, ["parsed_arguments"])
    prune(call, kind)
    extra = _EXTRAS.keep(call, usual=None, checksum=derived, no_id=not part.id, **hints)
    return part.model_copy(update={"extra": extra}) if extra else part


def _join_calls(entries: list[Entry], report: EncodeReport) -> list[Entry]:
    """Join the assistant's messages after a call to it, since only results may follow calls."""
    joined: list[Entry] = []
    calling = False
    for entry in entries:
        separate = report.exact and _EXTRAS.of(entry.extra).has_hint("separate")
        if calling and entry.role is Role.ASSISTANT and not separate:
            joined[-1].parts += entry.parts
        else:
            joined.append(entry)
            calling = _has_calls(entry.parts)
    return joined


def _write_message(entry: Entry, legacy: dict[str, str], report: EncodeReport) -> Json | None:
    if entry.role is Role.UNKNOWN:
        report.changed("wrote a message of unknown role as a user's")
    role = Role.USER if entry.role is Role.UNKNOWN else entry.role
    kept = _EXTRAS.of(entry.extra)
    if not entry.parts and not kept.has_hint("empty"):
        report.left_out("an empty message")
        return None
    beside: Json = {}
    parts = entry.parts
    if role is Role.ASSISTANT:
        parts = [part for part in parts if not _write_beside(part, beside, legacy)]
    blocks = _write_blocks(parts, role, report)
    if entry.parts and not blocks and not beside:
        return None
    spelled = kept.choice("role", ["developer"]) if role is Role.SYSTEM else None
    empty = None if role is Role.ASSISTANT else ""
    key = "content_parts" if kept.has_hint("content_parts") else "content"
    content = write_content(key, blocks, kept, empty=empty)
    fields = kept.fields_for(_wording(entry.parts), _DERIVED)
    return overlay({"role": spelled or role.value, **content, **beside}, fields)


def _write_beside(part: Part, message: Json, legacy: dict[str, str]) -> bool:
    """Write a part that has a field of its own beside `content`, and say whether it has."""
    if not part.extra and part.type != "tool_call":
        return False
    kept = _EXTRAS.of(part.extra)
    if isinstance(part, ToolCall):
        call = _write_call(part, kept)
        if kept.has_hint("function_call") and "function" in call and "function_call" not in message:
            message["function_call"] = call["function"]
            legacy[part.id] = part.name
        else:
            message.setdefault("tool_calls", []).append(call)
    elif kept.has_hint("call") and (unknown := own_block(part, _EXTRAS)):
        message.setdefault("tool_calls", []).append(unknown)
    elif isinstance(part, Reasoning) and (key := next(filter(kept.has_hint, _REASONING), None)):
        message[key] = message.get(key, "") + part.text
    elif isinstance(part, Text) and kept.has_hint("refusal"):
        message["refusal"] = message.get("refusal", "") + part.text
    elif isinstance(part, Text) and kept.has_hint("audio") and kept.describes(part.text):
        # A changed transcript goes as text instead: the audio's id would bring the old words back.
        message["audio"] = kept.fields() | {"transcript": part.text}
    elif isinstance(part, Blob) and kept.has_hint("audio") and "audio" in message:
        message["audio"]["data"] = to_base64(part.data)
    else:
        return False
    return True


def _write_call(call: ToolCall, kept: Kept) -> Json:
    fields = kept.fields()
    structured = kept.has_hint("object") or fields.get("type") == "custom"
    arguments = arguments_of(call) if structured else None
    body: Json = {"name": call.name}
    if fields.get("type") == "custom" and arguments and isinstance(arguments.get("input"), str):
        kind, body["input"] = "custom", arguments["input"]
    elif kept.has_hint("blank") and not call.arguments:
        kind = "function"
    else:
        as_object = kept.has_hint("object") and arguments is not None
        kind, body["arguments"] = "function", arguments if as_object else call.arguments
    if not kept.describes(call.arguments) and isinstance(fields.get("function"), dict):
        fields["function"].pop("parsed_arguments", None)
    written: Json = {"id": call.id} if call.id else {}
    if not kept.has_hint("absent") and fields.get("type", kind):
        written["type"] = kind
    return overlay(written | {kind: body}, fields)


def _write_results(
    entries: Iterable[Entry], legacy: dict[str, str], report: EncodeReport
) -> list[Json]:
    written = []
    shown: list[Part] = []
    for entry in entries:
        result = entry.result
        if result is None:
            for part in entry.parts:
                stand_in(part, "tool's content", report)
            continue
        if result.is_error:
            report.left_out("a result's is_error, and kept its content")
        parts = result_parts(result, report)
        if media := [part for part in parts if _only_a_user_can_show(part)]:
            report.changed("moved a result's media into a user's message after it")
            shown += [Text(text=f"From the result of call {result.call_id}:"), *media]
            parts = [part for part in parts if not _only_a_user_can_show(part)]
            parts = parts or [Text(text="The result is in the next user message.")]
        written.append(_write_result(result, _write_blocks(parts, Role.TOOL, report), legacy))
    if shown:
        written.append({"role": "user", "content": _write_blocks(shown, Role.USER, report)})
    return written


def _only_a_user_can_show(part: Part) -> bool:
    if part.type == "text" or _EXTRAS.of(part.extra).choice("type", _MEDIA):
        return False
    return _usual_type(identified(part), Role.USER) in _MEDIA


def _write_result(result: ToolResult, blocks: list[Json], legacy: dict[str, str]) -> Json:
    kept = _EXTRAS.of(result.extra)
    fields = kept.fields()
    message: Json = {"role": "tool"}
    if result.call_id in legacy and not kept.present:
        message = {"role": "function", "name": legacy[result.call_id]}
    elif fields.get("role") == "function" and (not result.call_id or result.call_id in legacy):
        message["role"] = "function"
    elif result.call_id:
        message["tool_call_id"] = result.call_id
    if kept.has_hint("named"):
        message["name"] = result.name
    return overlay(message | write_content("content", blocks, kept), fields)


def _write_blocks(parts: Sequence[Part], role: Role, report: EncodeReport) -> list[Json]:
    return [block for part in parts if (block := _write_block(part, role, report))]


def _write_block(part: Part, role: Role, report: EncodeReport) -> Json | None:
    if part.type == "text" and not part.extra:  # Nearly every part, so it takes the short way.
        return {"type": "text", "text": part.text}
    if block := own_block(part, _EXTRAS):
        return block
    kept = _EXTRAS.of(part.extra)
    allowed = _TEXTS if isinstance(part, Text) else _MEDIA if isinstance(part, Blob | Link) else ()
    kind = kept.choice("type", allowed)
    if kind is None:
        part = identified(part)
        kind = _usual_type(part, role)
    if kind is None or not isinstance(part, Text | Blob | Link):
        text = stand_in(part, f"{role}'s content", report)
        return _write_block(text, role, report) if text else None
    if isinstance(part, Text):
        fields = {} if kept.has_hint("audio") else kept.fields_for(part.text, _DERIVED)
        return overlay({"type": kind, kind: part.text}, fields)
    body: object
    if kind == "image_url":
        body = to_url(part) if kept.has_hint("bare") else {"url": to_url(part)}
    elif kind == "file":
        body = {"file_data": to_file_data(part, kept.has_hint("bare"))}
    else:
        data = to_file_data(part, bare=True)
        body = {"data": data, "format": audio_format(part.mime_type)}
    return overlay({"type": kind, kind: body}, kept.fields(_USUAL.get(kind)))


def _drop_empty_replies(
    messages: list[Message], extras: Extras, report: EncodeReport
) -> list[Message]:
    def is_refused(message: Message) -> bool:
        kept = extras.of(message.extra)
        empty = message.role is Role.ASSISTANT and not message.content and kept.has_hint("empty")
        return empty and not kept.fields().get("audio")

    left = [message for message in messages[:-1] if not is_refused(message)] + messages[-1:]
    if len(left) < len(messages):
        report.left_out("an empty message")
    return left


def _drop_reply_fields(
    messages: list[Message], extras: Extras, _report: EncodeReport
) -> list[Message]:
    """Leave out fields that a reply has and a request refuses. They hold nothing to report."""

    def as_request(message: Message) -> Message:
        if not message.extra:
            return message
        fields = extras.of(message.extra).fields()
        refused = ["tool_calls"] if fields.get("tool_calls") == [] else []
        if "content_parts" in fields or extras.of(message.extra).has_hint("content_parts"):
            refused += ["id", "content_parts", "$content_parts"]  # As in a stored completion.
        for key in refused:
            message = without_field(message, extras, key)
        return message

    return list(map(as_request, messages))


def _find_messages(body: Json) -> list[Any] | None:
    choices = body.get("choices")
    if not isinstance(choices, list) or not all(isinstance(choice, dict) for choice in choices):
        return None
    reply = [choice.get("message") for choice in choices[:1]]
    # A logged exchange has both messages and choices. So has a quiz in a data set, but its choices
    # hold no message.
    return [*need(body, "messages", list), *filter(None, reply)] if body.get("messages") else reply


_TOOLS = ToolSpelling(
    extras=_EXTRAS,
    is_function=lambda tool: tool.get("type") in (None, "function"),
    holder="function",
    schema_key="parameters",
    usual={"type": "function"},
)
_RULES = Rules(_EXTRAS, repairs=(_drop_empty_replies, _drop_reply_fields))
FORMAT = Format(
    title="OpenAI Chat",
    decode=decode,
    encode=encode,
    find_messages=_find_messages,
    too_long=(
        r"context_length_exceeded|input tokens exceed the configured limit",
        r"max(imum)? context length",  # Also vLLM, OpenRouter, DeepSeek, Mistral and Ollama
        r"exceed_context_size_error|exceeds the available context size",  # llama.cpp
        r"longer than the (maximum model|model's context) length",  # vLLM and SGLang
        r"greater than the context length",  # LM Studio
        r"`inputs` tokens \+ `max_new_tokens` must be",  # Hugging Face and Together
        r"reduce the length of the messages",  # Groq and Cerebras
        r"maximum prompt length",  # xAI
        r"prompt[ _]too[ _]long",  # Mistral and Ollama
        r"prompt token count of \d+ exceeds",  # GitHub Copilot
        r"exceeded model token limit",  # Moonshot
        r"context window exceeds limit",  # MiniMax
        r"prompt exceeds max length",  # Z.ai
    ),
    signs=Signs(
        roles={"developer", "function", "tool"},
        message_keys={
            *("tool_calls", "tool_call_id", "tool_call_ids", "function_call"),
            *("reasoning_content", "refusal", "audio"),
        },
        message_types={"message"},
        block_keys={"cache_control"},
        block_types={"image_url", "video_url", "file", "input_audio", "refusal"},
        null_content=True,
    ),
)
