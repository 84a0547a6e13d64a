"""The providers' rules about hosted tools, cache breakpoints and media, which no type can state."""

import base64
import json

from support.providers import check_request

_STARTS = {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8", "application/pdf": b"%PDF"}


def _objects(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _objects(item)
    if isinstance(value, dict):
        yield value


def _check_anthropic(request):
    objects = list(_objects([request.get("system"), request["messages"]]))
    lives = [o["cache_control"].get("ttl", "5m") for o in objects if o.get("cache_control")]
    assert len(lives) <= 4, "too many cache breakpoints"
    assert lives == sorted(lives), "a mark of 1h comes after one of 5m"
    asked, waiting, before = set(), set(), None
    for turn in request["messages"]:
        blocks = turn.get("content", [])
        blocks = [{"type": "text"}] if isinstance(blocks, str) else blocks
        assert turn["role"] != "system" or before in ("user", "system", "hosted result")
        before = turn["role"]
        for block in blocks:
            before = turn["role"]
            if block["type"] in ("server_tool_use", "mcp_tool_use"):
                asked.add(block["id"])
                waiting.add(block["id"])
            elif block["type"].endswith("_tool_result"):
                assert block["tool_use_id"] in waiting, "a server tool's result has no call"
                waiting.remove(block["tool_use_id"])
                before = "hosted result"
            elif turn["role"] == "user" and block["type"] != "tool_result":
                assert not waiting, "a server tool's call has no result"
            if program := (block.get("caller") or {}).get("tool_id"):
                assert program in asked, "a call's caller is gone"
            assert not {"status", "is_error"} <= block.keys()
            source = block.get("source")
            if block["type"] == "image" and source["type"] == "base64":
                data = base64.b64decode(source["data"])
                for kind, start in _STARTS.items():
                    assert data.startswith(start) == (source["media_type"] == kind)


def _check_responses(items):
    waiting = set()
    for at, item in enumerate(items, 1):
        kind = item.get("type") or ""
        assert "created_by" not in item
        assert kind != "compaction_trigger" or at == len(items)
        if kind == "function_call":
            json.loads(item["arguments"])
        if kind.endswith("_output") or kind == "mcp_approval_response":
            answered = item.get("call_id") or item.get("approval_request_id")
            if answered or kind == "local_shell_call_output":
                assert (answered or item["id"]) in waiting, "a result has no call"
                waiting.remove(answered or item["id"])
        elif item.get("call_id") or kind == "mcp_approval_request":
            waiting |= set() if item.get("async") else {item.get("call_id") or item["id"]}
    assert not waiting, "a call has no result"


def _check_chat(messages):
    for message in messages:
        assert message.get("tool_calls") != []
        assert "content_parts" not in message
        instead = ("tool_calls", "function_call", "refusal", "audio")
        if message["role"] == "assistant" and message.get("content") in (None, []):
            assert any(map(message.get, instead)), "a reply is empty"
        for call in message.get("tool_calls") or ():
            if call["type"] == "function":
                json.loads(call["function"]["arguments"])


check_further_rules = {
    "openai_chat": _check_chat,
    "openai_responses": _check_responses,
    "anthropic": _check_anthropic,
    "gemini": check_request["gemini"],
}
