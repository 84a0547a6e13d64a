"""Codex's rollout files, as items of OpenAI's Responses API.

Its events only repeat the items for display, and its compactions stand for items that are still in
the file. Versions before September 2025 wrote the items bare, after a header.
"""

from typing import Any

from haymow._conversion import Json, inside, need
from haymow._transcripts._dialects._items import Items, records
from haymow.errors import MessageError

# Codex tells the model of its surroundings in messages that have the user's role.
_NO_PROMPT = ("<environment_context>", "<user_instructions>", "<turn_aborted>", "# AGENTS.md")


def claims(record: Json) -> bool:
    is_wrapped = record.get("type") in ("session_meta", "response_item") and "payload" in record
    return is_wrapped or record.get("record_type") == "state"


def session_started(record: Json) -> Any:
    match record:
        case {"type": "session_meta", "payload": {"id": id}}:
            return id
    return None


def translate(items: Items) -> Items:
    instructions: Items = []
    found: Items = []
    is_wrapped = any("payload" in record for _, record in records(items))
    for place, record in records(items):
        match record:
            case {"type": "session_meta", "payload": {"base_instructions": {"text": str(text)}}}:
                instructions = instructions or [(place, {"role": "system", "content": text})]
            case {"payload": {"type": "thread_rolled_back", "num_turns": int(count)}} if count > 0:
                if starts := [at for at, (_, item) in enumerate(found) if _is_prompt(item)]:
                    del found[starts[-count:][0] :]
            case {"payload": {"type": "ghost_snapshot"}}:
                pass  # A commit for undoing, which no model is sent.
            case {"type": "response_item"}:
                with inside(place):
                    found.append((place, _item(need(record, "payload", dict))))
            case {"payload": {"type": "message" | "function_call" | "function_call_output"}}:
                raise MessageError(f'{place}: it has an item, but its type is not "response_item".')
            case {"type": _} if not is_wrapped:
                found.append((place, _item(record)))
    if not found:
        raise MessageError("this log of Codex has no messages.")
    return instructions + found


def _item(logged: Json) -> Json:
    item = {key: value for key, value in logged.items() if value is not None}
    match item:
        case {"type": "function_call_output", "output": {"content": content}}:
            item["output"] = content
    return item


def _is_prompt(item: Json) -> bool:
    match item:
        case {"role": "user", "content": [{"text": str(text)}, *_]}:
            return not text.startswith(_NO_PROMPT)
    return item.get("role") == "user"
