"""Claude Code's session logs, and its `--output-format stream-json`, as Anthropic's turns.

A log has a record for each block of a response, much bookkeeping, and every branch that the user
went back from. What is read is the history that led to its last message.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from haymow._conversion import Json, expect, inside, need
from haymow._transcripts._dialects._items import Items, RecordedCall, records
from haymow.errors import MessageError
from haymow.formats import anthropic


@dataclass(eq=False)
class _Node:
    """A message in the log's tree, which forks wherever the user went back."""

    before: "_Node | None" = None
    place: str = ""
    message: Json | None = None
    was_prompted: bool = False


def claims(record: Json) -> bool:
    kind = record.get("type")
    if kind in ("user", "assistant"):
        return isinstance(record.get("message"), dict) and "role" not in record
    return kind == "file-history-snapshot" or (kind == "summary" and "leafUuid" in record)


def session_started(record: Json) -> Any:
    """The session's id, if this record is its first. A resumed one goes on under a new id."""
    is_root = record.get("parentUuid", "") is None and not record.get("logicalParentUuid")
    return record.get("sessionId") if is_root and not _is_subagents(record) else None


def translate(items: Items) -> Items:
    found = list(records(items))
    # A sub-agent has a context of its own. Newer versions give it a file of its own, too.
    if any(r.get("type") in ("user", "assistant") and not _is_subagents(r) for _, r in found):
        found = [(place, record) for place, record in found if not _is_subagents(record)]
    turns = _join(_last_branch(found))
    if not turns:
        raise MessageError("this log of Claude Code has no messages.")
    return turns


def calls(_body: Json, items: Items) -> Iterator[tuple[str, RecordedCall]]:
    for place, record in records(items):
        if record.get("subtype") in ("compact_boundary", "microcompact_boundary"):
            return  # Later requests held less than the history.
        if record.get("type") == "assistant" and (usage := anthropic.usage(record.get("message"))):
            yield place, RecordedCall(input_tokens=usage.input_tokens)


def _is_subagents(record: Json) -> bool:
    return bool(record.get("isSidechain") or record.get("parent_tool_use_id"))


def _last_branch(found: Items) -> Items:
    """Return the messages that led to the last one.

    Parallel calls and hooks also fork the chain of parents, so a fork counts as a rewind only when
    a second prompt follows the same message.
    """
    last = _Node()
    after: dict[str, _Node] = {}
    for place, record in found:
        uuid = record.get("uuid")
        if isinstance(uuid, str) and uuid in after:
            continue  # Resuming a session writes some of its records again.
        with inside(place):
            message = _message(record, is_first=last.message is None)
        if message is not None:
            if _is_prompt(record, message):
                parent = after.get(str(record.get("parentUuid")), last)
                last = parent if parent.was_prompted else last
                last.was_prompted = True
            last = _Node(last, place, message)
        if isinstance(uuid, str):
            after[uuid] = last
    branch = []
    while last.before is not None:
        branch.append((last.place, last.message))
        last = last.before
    return branch[::-1]


def _message(record: Json, *, is_first: bool) -> Json | None:
    match record:
        # What the user typed while a tool was running.
        case {"type": "attachment", "attachment": {"type": "queued_command", "prompt": prompt}}:
            return {"role": "user", "content": prompt} if prompt else None
        case {"type": "user" | "assistant" as role}:
            message = need(record, "message", dict)
            if "content" not in message:
                raise MessageError('its "message" has no "content".')
            # Error notices are left out, since no model wrote them. So is a compaction summary,
            # unless the history that it repeats is missing.
            is_notice = message.get("model") == "<synthetic>" or record.get("isApiErrorMessage")
            if not is_notice and (is_first or not record.get("isCompactSummary")):
                return {"role": role, "content": message["content"], "id": message.get("id")}
        case {"message": {"role": _}}:
            kind = str(record.get("type"))[:40]
            raise MessageError(
                f'it has a message, but its type is {kind!r}, not "user" or "assistant".'
            )
    return None


def _is_prompt(record: Json, message: Json) -> bool:
    return record["type"] == "user" and not record.get("isMeta") and not _has_results(message)


def _has_results(message: Json) -> bool:
    blocks = message["content"] if isinstance(message["content"], list) else ()
    return any(isinstance(block, dict) and block.get("type") == "tool_result" for block in blocks)


def _join(messages: Items) -> Items:
    """Join a response's records into one turn, and the results logged among them into another."""
    turns: Items = []
    response_id = response = results = None
    for place, message in messages:
        id, turn = message.pop("id", None), None
        if message["role"] == "assistant":
            if id is not None and id == response_id:
                turn = response
            else:
                response_id, response, results = id, message, None
        elif _has_results(message):
            turn, results = results, results or message
        if turn is None:
            turns.append((place, message))
            continue
        with inside(place):
            turn["content"] = _blocks(turn) + _blocks(message)
    return turns


def _blocks(message: Json) -> list[Any]:
    content = message["content"]
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return expect(content, list, '"content"')
