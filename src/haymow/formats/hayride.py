"""Messages in JSON, as Hayride's Go bindings write them from version 0.0.61 on.

The output has no envelope, which a Hayride runner would show to its model. Calls have no ids
there, so each result is put where its call's position says.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from _haymow_wire import Fields, WitValue, lift, lower
from haymow._conversion import (
    EncodeReport,
    Entry,
    Extras,
    Format,
    Json,
    Kept,
    Rules,
    Signs,
    arguments_of,
    as_list,
    expect,
    is_native,
    map_parts,
    need_role,
    overlay,
    pair,
    read_each,
    read_list,
    take,
)
from haymow.errors import MessageError
from haymow.formats import _go_json
from haymow.formats._go_json import Spelling
from haymow.messages import (
    Link,
    Message,
    MessageLike,
    Opaque,
    Part,
    Reasoning,
    Role,
    ToolCall,
    ToolResult,
    as_messages,
)

__all__ = ["decode", "encode"]

_EXTRAS = Extras("hayride_json")
_RULES = Rules(_EXTRAS)


def decode(data: Iterable[Any]) -> list[Message]:
    """Return the messages. Calls have no ids: another format's `encode` gives them some."""
    return read_each(as_list(data), _read_message)


def encode(messages: Iterable[MessageLike], *, exact: bool = False) -> list[Any]:
    """Return Hayride's JSON.

    Faults are repaired, and each repair or loss gives a `FormatWarning`. With `exact`, messages
    that came from this format are written as they came, for an export.
    """
    checked = as_messages(messages)
    report = EncodeReport("hayride", own=_EXTRAS.format, exact=exact and is_native(checked, _RULES))
    checked = map_parts(checked, lambda part: _as_link_if_empty(part, report))
    if any(_has_id(part) for message in checked for part in message.content):
        report.left_out("call ids, and put results in the order of their calls")
        entries = pair(checked, _RULES, report)
    elif not report.exact and _names_disagree_with_order(checked):
        report.changed("put results in the order of their calls")
        entries = pair(checked, _RULES, report)
    else:
        entries = [Entry(m.role, list(m.content), m.extra, m.final) for m in checked]
    if any(message.labels or message.principal is not None for message in checked):
        report.left_out("labels and principals")
    written = [message for entry in entries for message in _write_entry(entry, report)]
    report.foreign_fields(checked)
    report.warn()
    return written


def _has_id(part: Part) -> bool:
    if isinstance(part, ToolCall):
        return bool(part.id)
    return isinstance(part, ToolResult) and bool(part.call_id)


def _names_disagree_with_order(messages: list[Message]) -> bool:
    calls = (call for message in messages for call in message.calls)
    results = (result for message in messages for result in message.results)
    return any(r.name not in ("", call.name) for call, r in zip(calls, results, strict=False))


def _as_link_if_empty(part: Part, report: EncodeReport) -> Part:
    """Return a resource that has neither text nor bytes as a link, since Go would refuse it."""
    if part.type != "resource" or part.text is not None or part.data is not None:
        return part
    if not (part.uri or part.name or part.title):
        return part
    report.changed("wrote a resource that has no body as a link")
    return Link(uri=part.uri, name=part.name or part.title, mime_type=part.mime_type)


def _read_message(item: Json) -> Message:
    if isinstance(item.get("role"), str):
        item["role"] = item["role"].lower()  # As Go does.
    role = need_role(item, list(Role))
    del item["role"]
    if "content" not in item:
        raise MessageError('"content" is missing.')
    content = item.pop("content")
    parts = [] if content is None else expect(content, list, '"content"')
    hints = {"list": content == [], "absent": "final" not in item}
    final = "final" in item and take(item, "final", bool)
    extra = _EXTRAS.keep(item, usual=None, **hints)
    fields = {"content": read_list(parts, "content", _read_part), "final": final, "extra": extra}
    return Message.model_validate({"role": role, **fields})


def _read_part(value: Json) -> Fields:
    spelling = Spelling()
    part = _lift(_go_json.read(value, _go_json.CONTENT, spelling))
    extra = _EXTRAS.keep(spelling.unknown, spelling=spelling.quirks or None)
    return part | {"extra": part.get("extra", {}) | extra}


def _lift(raw: WitValue) -> Fields:
    if raw[0] == "blob":  # `lift` would unpack a blob that starts like an envelope.
        return {"type": "blob", "data": raw[1]}
    part: Fields = lift(("user", (raw,), False), _go_json.VERSION)["content"][0]
    return part


def _lower(part: Fields) -> WitValue:
    raw: WitValue = lower({"role": "user", "content": [part]}, _go_json.VERSION)[1][0]
    return ("blob", part["data"]) if raw[0] == "blob" else raw


def _write_entry(entry: Entry, report: EncodeReport) -> Iterator[Json]:
    kept = _EXTRAS.of(entry.extra)
    if not entry.parts:
        yield _write_message(entry.role, [] if kept.has_hint("list") else None, entry.final, kept)
    parts = [part for part in entry.parts if _says_something(part, report)]
    # Hayride tells reasoning from an answer by `final` alone, so it needs a message of its own.
    for thinking, run in itertools.groupby(parts, lambda part: isinstance(part, Reasoning)):
        content = [_write_part(part, report) for part in run]
        yield _write_message(entry.role, content, entry.final and not thinking, kept)


def _says_something(part: Part, report: EncodeReport) -> bool:
    if isinstance(part, Opaque) and part.extra.keys() - {_EXTRAS.format}:
        report.left_out_opaque(part)
        return False
    if isinstance(part, Reasoning) and not part.text:
        report.left_out("encrypted reasoning")
        return False
    return True


def _write_message(role: Role, content: list[Json] | None, final: bool, kept: Kept) -> Json:
    message: Json = {"role": role.value, "content": content}
    if final or not kept.has_hint("absent"):
        message["final"] = final
    return overlay(message, kept.fields())


def _write_part(part: Part, report: EncodeReport) -> Json:
    plain = part.model_dump()
    if isinstance(part, ToolResult):
        plain["content"] = [p.model_dump() for p in part.content if _says_something(p, report)]
    raw = _lower(plain)
    _report_losses(part, raw, report)
    kept = _EXTRAS.of(part.extra)
    spelling = Spelling(kept.table("spelling") or {}, kept.fields())
    written: Json = _go_json.write(raw, _go_json.CONTENT, spelling)
    return written


def _report_losses(part: Part, raw: WitValue, report: EncodeReport) -> None:
    """Say how the part differs from what a reader of its WIT value would get."""
    (back,) = Message.model_validate({"role": "user", "content": [_lift(raw)]}).content
    if back.type != part.type:
        report.changed(f"wrote each {part.type} as {back.type}")
    elif isinstance(part, ToolCall) and isinstance(back, ToolCall):
        if arguments_of(part) != arguments_of(back):
            report.changed("wrote a call's arguments as pairs of strings")
    elif isinstance(part, ToolResult) and isinstance(back, ToolResult):
        if (part.structured or None) != back.structured:
            report.changed("wrote a result's structured content as pairs of strings")
    elif part.type == "tools" and back.type == "tools":
        for tool, carried in zip(part.tools, back.tools, strict=True):
            for name in ("input_schema", "output_schema", "annotations"):
                for key, value in getattr(tool, name).items():
                    if value and key not in getattr(carried, name):
                        report.left_out(f"{key} from a tool's {name}")
    elif part.type == "blob" and back.type == "blob" and part.mime_type != back.mime_type:
        report.left_out("a blob's mime_type")


FORMAT = Format(
    title="Hayride",
    decode=decode,
    encode=encode,
    signs=Signs(
        roles={"tool"},
        message_keys={"final"},
        only_keys={"none", "text", "blob", "tools", "tool-input", "tool-output"},
        null_content=True,
    ),
)
