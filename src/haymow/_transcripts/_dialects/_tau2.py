"""The results of tau2-bench, as the OpenAI Chat messages that its agent was sent."""

from collections.abc import Iterator

from haymow._conversion import Json, expect, inside, member, need, read_list
from haymow._transcripts._dialects._items import (
    Items,
    RecordedCall,
    chat_call,
    count_of,
    records,
    with_call_ids,
)


def claims(record: Json) -> bool:
    match record:
        case {"tool_calls": [{"function": _}, *_]} | {"tool_call_id": _}:
            return False
        case {"role": "tool", "requestor": _} | {"role": _, "turn_idx": _, "raw_data": _}:
            return True
        case {"role": _, "tool_calls": [{"name": _, "requestor": _}, *_]}:
            return True
    return False


def request(body: Json, outer: Json, items: Items) -> Json:
    """The domain's policy is the agent's system prompt, apart from a few lines around it."""
    if any(member(item, "role") == "system" for _, item in items):
        return {}
    environment = member(outer.get("info"), "environment_info")
    return {"system": body.get("policy") or member(environment, "policy")}


def calls(_body: Json, items: Items) -> Iterator[tuple[str, RecordedCall]]:
    for place, record in records(items):
        yield place, RecordedCall(input_tokens=count_of(record.get("usage"), "prompt_tokens"))


def translate(items: Items) -> Items:
    messages: Items = []
    for place, record in records(items):
        with inside(place):
            several = expect(record.get("tool_messages") or [record], list, '"tool_messages"')
            for one in several:
                if _reaches_agent(expect(one, dict, "a message")):
                    messages.append((place, _message(one)))
    return with_call_ids(messages)


def _reaches_agent(record: Json) -> bool:
    """In some domains the simulated user has tools too."""
    is_users_call = record.get("role") == "user" and record.get("tool_calls")
    return not is_users_call and record.get("requestor") != "user"


def _message(record: Json) -> Json:
    message = {"role": need(record, "role", str), "content": record.get("content") or ""}
    if message["role"] == "tool":
        message["tool_call_id"] = record.get("id")
    elif listed := expect(record.get("tool_calls") or [], list, '"tool_calls"'):
        message["tool_calls"] = read_list(listed, "tool_calls", _call)
        message["content"] = message["content"] or None
    return message


def _call(call: Json) -> Json:
    return chat_call(need(call, "name", str), call.get("arguments"), call.get("id"))
