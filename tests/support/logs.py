"""One conversation in each of the shapes that people have it in, written for these tests."""

import json

from support.corpus import assistant, user

QUESTION, ANSWER = "Is Åkern dry?", "Yes: 14%."
CHAT = [
    user(QUESTION),
    assistant(
        "Checking.",
        tool_calls=[
            {
                "id": "call_1",
                "type": "function",
                "function": {"name": "probe", "arguments": '{"field": "fld_204"}'},
            }
        ],
    ),
    {"role": "tool", "tool_call_id": "call_1", "content": "14%"},
    assistant(ANSWER),
]


def lines(values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


def claude(uuid, parent, content, response=None, **fields):
    """A record of the user's, or with the id of a `response`, of the assistant's."""
    message = {"role": "user", "content": content}
    if response:
        message |= {"role": "assistant", "id": response, "type": "message", "usage": {}}
    known = {"parentUuid": parent, "isSidechain": False, "sessionId": "s1", "uuid": uuid}
    return known | {"type": message["role"], "message": message, **fields}


def said(text):
    return [{"type": "text", "text": text}]


def tool_use(id):
    return [{"type": "tool_use", "id": id, "name": "probe", "input": {"field": "fld_204"}}]


def tool_result(id):
    return [{"type": "tool_result", "tool_use_id": id, "content": "14%"}]


CLAUDE_CODE = [
    {"type": "summary", "summary": "Hay", "leafUuid": "z"},
    {"type": "file-history-snapshot", "messageId": "a", "snapshot": {}},
    claude("a", None, QUESTION),
    claude("b", "a", said("Checking."), "msg_1"),
    claude("c", "b", tool_use("call_1"), "msg_1"),
    {"type": "progress", "uuid": "p", "parentUuid": "c", "data": {"message": user("Not this")}},
    claude("d", "c", tool_result("call_1"), toolUseResult={"stdout": "14%"}),
    claude("e", "d", said(ANSWER), "msg_2"),
    {"type": "system", "subtype": "turn_duration", "uuid": "f", "parentUuid": "e"},
]


def codex(kind, **payload):
    return {"timestamp": "2026-06-01T09:00:00Z", "type": kind, "payload": payload}


def codex_says(role, text):
    block = {"type": "input_text" if role == "user" else "output_text", "text": text}
    return codex("response_item", type="message", role=role, content=[block])


def _tau2(role, content, **fields):
    return {"role": role, "content": content, "turn_idx": 0, "timestamp": None} | fields


def _tau2_call(id, name, requestor):
    return [{"id": id, "name": name, "arguments": {"field": "fld_204"}, "requestor": requestor}]


TAU2 = [
    _tau2("user", QUESTION, tool_calls=None, raw_data=None),
    _tau2("user", None, tool_calls=_tau2_call("u", "look_outside", "user")),
    _tau2("tool", "Not this", id="u", requestor="user", error=False),
    _tau2("assistant", "Checking.", tool_calls=_tau2_call("call_1", "probe", "assistant")),
    _tau2("tool", "14%", id="call_1", requestor="assistant", error=False),
    _tau2("assistant", ANSWER, usage={"prompt_tokens": 90}, timestamp="2026-06-01T09:00:00.5"),
]
_INSPECT_CALL = {"id": "call_1", "function": "probe", "arguments": {"field": "fld_204"}}
INSPECT = {
    "input": [user(QUESTION, source="input")],
    "messages": [
        user(QUESTION, source="input"),
        assistant(said("Checking."), source="generate", tool_calls=[_INSPECT_CALL]),
        {
            "role": "tool",
            "content": "attachment://1f",
            "tool_call_id": "call_1",
            "function": "probe",
        },
        assistant(ANSWER, id="m4", source="generate"),
    ],
    "events": [
        {
            "event": "model",
            "timestamp": "2026-06-01T11:00:00.5+02:00",
            "tools": [{"name": "probe", "description": "Measures.", "parameters": {}}],
            "output": {
                "choices": [{"message": assistant(ANSWER, id="m4")}],
                "usage": {"input_tokens": 70, "input_tokens_cache_read": 20},
            },
        }
    ],
    "attachments": {"1f": "14%"},
}
CODEX = [
    codex("session_meta", id="s1", cwd="/farm", instructions=None),
    codex_says("user", QUESTION),
    codex("event_msg", type="user_message", message=QUESTION),
    codex("response_item", type="ghost_snapshot", ghost_commit={"id": "1f"}),
    codex("turn_context", model="m"),
    codex_says("assistant", "Checking."),
    codex(
        "response_item",
        type="function_call",
        name="probe",
        arguments='{"field": "fld_204"}',
        call_id="call_1",
    ),
    codex("response_item", type="function_call_output", call_id="call_1", output="14%"),
    codex("compacted", message="", replacement_history=[user("Not this")]),
    codex_says("assistant", ANSWER),
]
OLD_CODEX = [
    {"id": "s1", "timestamp": "2025-08-01T09:00:00Z", "instructions": None},
    {"record_type": "state"},
    *(
        {"id": None, **r["payload"]}
        for r in CODEX
        if r["type"] == "response_item" and r != CODEX[3]
    ),
]
SHAREGPT = [
    {"from": "human", "value": QUESTION},
    {"from": "gpt", "value": "Checking."},
    {"from": "function_call", "value": '{"name": "probe", "arguments": {"field": "fld_204"}}'},
    {"from": "observation", "value": "14%"},
    {"from": "gpt", "value": ANSWER},
]
OLLAMA = [
    user(QUESTION, images=None, thinking=None),
    assistant(
        "Checking.", tool_calls=[{"function": {"name": "probe", "arguments": {"field": "fld_204"}}}]
    ),
    {"role": "tool", "tool_name": "probe", "content": "14%"},
    assistant(ANSWER),
]
SWE_AGENT = {
    "environment": "main",
    "trajectory": [{"action": "probe", "observation": "14%", "query": CHAT[:1]}],
    "history": [
        *CHAT[:2],
        {"role": "tool", "content": "14%", "tool_call_ids": ["call_1"]},
        CHAT[3],
    ],
}
