"""OpenAI's and Anthropic's APIs on loopback, for the frameworks' real model classes.

Each step of `script` is a function of the request's text. It returns an answer, a dict of arguments
for the tool `look_up`, or `TOO_LONG`. A streamed answer comes in pieces of five characters.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOO_LONG = object()
_REFUSALS = {
    "messages": {"type": "invalid_request_error", "message": "prompt is too long: 9 tokens > 8"},
    "openai": {"code": "context_length_exceeded", "message": "Your input is too long."},
}


def _pieces(text):
    return [text[at : at + 5] for at in range(0, len(text), 5)]


def _chat(step, id, tokens):
    usage = {"prompt_tokens": tokens, "completion_tokens": 7, "total_tokens": tokens + 7}
    head = {"id": id, "created": 1, "model": "gpt-4o", "object": "chat.completion"}
    if isinstance(step, str):
        message, reason = {"content": step}, "stop"
        deltas = [{"content": piece} for piece in _pieces(step)]
    else:
        function = {"name": "look_up", "arguments": json.dumps(step)}
        call = {"index": 0, "id": f"call_{id}", "type": "function", "function": function}
        message, reason = {"tool_calls": [call]}, "tool_calls"
        deltas = [message]
    role = {"role": "assistant"}
    choices = [{"index": 0, "delta": role | delta} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": reason})
    chunk = head | {"object": "chat.completion.chunk"}
    events = [chunk | {"choices": [choice]} for choice in choices]
    events[-1]["usage"] = usage
    choice = {"index": 0, "message": role | message, "finish_reason": reason}
    return head | {"choices": [choice], "usage": usage}, events


def _responses(step, id, tokens):
    usage = {"input_tokens": tokens, "output_tokens": 7, "total_tokens": tokens + 7}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    at = {"output_index": 0, "item_id": f"item_{id}"}
    item = {"id": at["item_id"], "status": "completed"}
    if isinstance(step, str):
        part, at = (
            {"type": "output_text", "text": step, "annotations": []},
            at | {"content_index": 0},
        )
        item |= {"type": "message", "role": "assistant", "content": [part]}
        empty = item | {"content": []}
        middle = [
            ("content_part.added", {"part": part | {"text": ""}}),
            *(("output_text.delta", {"delta": it, "logprobs": []}) for it in _pieces(step)),
            ("output_text.done", {"text": step, "logprobs": []}),
            ("content_part.done", {"part": part}),
        ]
    else:
        arguments = json.dumps(step)
        item |= {"type": "function_call", "call_id": f"call_{id}", "name": "look_up"}
        empty, item = item | {"arguments": ""}, item | {"arguments": arguments}
        middle = [("function_call_arguments.delta", {"delta": arguments})]
    whole = {"id": id, "object": "response", "created_at": 1, "model": "gpt-4o", "tools": []}
    whole |= {"status": "completed", "output": [item], "usage": usage}
    whole |= {"parallel_tool_calls": True, "tool_choice": "auto"}
    events = [
        ("created", {"response": whole | {"status": "in_progress", "output": [], "usage": None}}),
        ("output_item.added", {"output_index": 0, "item": empty}),
        *((kind, at | fields) for kind, fields in middle),
        ("output_item.done", {"output_index": 0, "item": item}),
        ("completed", {"response": whole}),
    ]
    numbered = enumerate(events)
    return whole, [{"type": f"response.{k}", "sequence_number": n, **f} for n, (k, f) in numbered]


def _messages(step, id, tokens):
    if isinstance(step, str):
        block, empty, reason = {"type": "text", "text": step}, {"text": ""}, "end_turn"
        deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(step)]
    else:
        block = {"type": "tool_use", "id": f"toolu_{id}", "name": "look_up", "input": step}
        empty, reason = {"input": {}}, "tool_use"
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(step)}]
    usage = {"input_tokens": tokens, "output_tokens": 7}
    head = {"id": id, "type": "message", "role": "assistant", "model": "claude-haiku-4-5"}
    events = [
        {"type": "message_start", "message": head | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block | empty},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]
    return head | {"content": [block], "stop_reason": reason, "usage": usage}, events


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        provider, api = self.server, self.path.partition("?")[0].rpartition("/")[2]
        provider.requests.append(text)
        step = provider.script.pop(0)(text)
        if step is TOO_LONG:
            error = _REFUSALS.get(api, _REFUSALS["openai"])
            self._send(400, "application/json", json.dumps({"type": "error", "error": error}))
            return
        write = {"completions": _chat, "responses": _responses, "messages": _messages}[api]
        whole, events = write(step, f"r{len(provider.requests)}", provider.count(text))
        if not json.loads(text).get("stream"):
            self._send(200, "application/json", json.dumps(whole))
            return
        names = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
        lines = [
            f"{name}data: {json.dumps(it)}\n\n" for name, it in zip(names, events, strict=True)
        ]
        self._send(200, "text/event-stream", "".join(lines) + "data: [DONE]\n\n" * (write is _chat))

    def _send(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class ScriptedProvider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.requests = [], []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def count(self, request):
        return len(request) // 4
