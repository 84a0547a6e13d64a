"""A provider on loopback that speaks all four APIs, and streams in pieces of five characters."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PLACEHOLDER = re.compile(r"\[(?:email|card)-[0-9a-f]{12}\]")


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)  # Of names and arguments.
    thinking: str = ""
    # A stream is cut after this many events, or waits there for `resume`.
    stop_after: int | None = None
    resume: threading.Event | None = None


@dataclass
class Failure:
    status: int
    message: str
    headers: dict = field(default_factory=dict)


@dataclass
class Received:
    path: str
    headers: dict
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def items(self):
        body = self.body
        return body.get("messages") or body.get("input") or body["contents"]

    @property
    def placeholders(self):
        """Those in its conversation, without the example in the instructions."""
        items = [it for it in self.items if it.get("role") not in ("system", "developer")]
        return PLACEHOLDER.findall(json.dumps(items))


def pieces(text):
    return [text[at : at + 5] for at in range(0, len(text), 5)]


def chat(reply, id, tokens, request):
    calls = [
        {"id": f"call_{id}_{at}", "type": "function", "function": {"name": name, "arguments": args}}
        for at, (name, args) in enumerate((name, json.dumps(args)) for name, args in reply.calls)
    ]
    message = {"role": "assistant", "content": reply.text or None, "refusal": None}
    message |= {"annotations": []} | ({"tool_calls": calls} if calls else {})
    message |= {"reasoning_content": reply.thinking} if reply.thinking else {}
    reason = "tool_calls" if calls else "stop"
    head = {"id": f"c{id}", "created": 1, "model": "m", "novel": "kept"}
    usage = {"prompt_tokens": tokens, "completion_tokens": 5, "total_tokens": tokens + 5}
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": it} for it in pieces(reply.thinking)]
    deltas += [{"content": it} for it in pieces(reply.text)]
    for index, call in enumerate(calls):
        opening = call | {"index": index, "function": call["function"] | {"arguments": ""}}
        deltas.append({"tool_calls": [opening]})
        for piece in pieces(call["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    choices = [{"index": 0, "delta": it, "finish_reason": None} for it in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": reason})
    chunk = head | {"object": "chat.completion.chunk"}
    events = [chunk | {"choices": [choice]} for choice in choices]
    if request.get("stream_options", {}).get("include_usage"):
        events.append(chunk | {"choices": [], "usage": usage})
    choice = {"index": 0, "message": message, "finish_reason": reason}
    whole = head | {"object": "chat.completion", "choices": [choice], "usage": usage}
    return whole, [*events, "[DONE]"]


def responses(reply, id, tokens, _request):
    output, events = [], []

    def add(item, empty, inner):
        at = {"output_index": len(output)}
        events.append({"type": "response.output_item.added", "item": item | empty} | at)
        for kind, fields in inner:
            events.append({"type": f"response.{kind}", "item_id": item["id"]} | at | fields)
        events.append({"type": "response.output_item.done", "item": item} | at)
        output.append(item)

    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        add({"type": "reasoning", "id": f"rs_{id}", "summary": summary}, {}, [])
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        inner = [("content_part.added", {"part": part | {"text": ""}})]
        inner += [("output_text.delta", {"delta": it, "logprobs": []}) for it in pieces(reply.text)]
        inner += [("output_text.done", {"text": reply.text, "logprobs": []})]
        inner += [("content_part.done", {"part": part})]
        item = {"type": "message", "id": f"msg_{id}", "role": "assistant", "status": "completed"}
        inner = [(kind, fields | {"content_index": 0}) for kind, fields in inner]
        add(item | {"content": [part]}, {"content": []}, inner)
    for at, (name, args) in enumerate(reply.calls):
        text = json.dumps(args)
        item = {"type": "function_call", "id": f"fc_{id}_{at}", "call_id": f"call_{id}_{at}"}
        inner = [("function_call_arguments.delta", {"delta": it}) for it in pieces(text)]
        inner.append(("function_call_arguments.done", {"arguments": text, "name": name}))
        add(item | {"name": name, "arguments": text}, {"arguments": ""}, inner)
    usage = {"input_tokens": tokens, "output_tokens": 5, "total_tokens": tokens + 5}
    usage["input_tokens_details"] = {"cached_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    head = {"id": f"resp_{id}", "object": "response", "created_at": 1, "model": "m"}
    whole = head | {"status": "completed", "output": output, "usage": usage, "novel": "kept"}
    events.insert(0, {"type": "response.created", "response": head | {"output": []}})
    events.append({"type": "response.completed", "response": whole})
    return whole, [event | {"sequence_number": at} for at, event in enumerate(events)]


def anthropic(reply, id, tokens, _request):
    content, events = [], []

    def add(block, empty, kind, key, text):
        at = {"index": len(content)}
        events.append({"type": "content_block_start", "content_block": block | empty} | at)
        for piece in pieces(text):
            events.append({"type": "content_block_delta", "delta": {"type": kind, key: piece}} | at)
        events.append({"type": "content_block_stop"} | at)
        content.append(block)

    if reply.thinking:
        block = {"type": "thinking", "thinking": reply.thinking, "signature": f"sig{id}"}
        add(block, {"thinking": ""}, "thinking_delta", "thinking", reply.thinking)
    if reply.text:
        add({"type": "text", "text": reply.text}, {"text": ""}, "text_delta", "text", reply.text)
    for at, (name, args) in enumerate(reply.calls):
        block = {"type": "tool_use", "id": f"toolu_{id}_{at}", "name": name, "input": args}
        add(block, {"input": {}}, "input_json_delta", "partial_json", json.dumps(args))
    head = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": "m"}
    head |= {"usage": {"input_tokens": tokens, "output_tokens": 5}, "novel": "kept"}
    end = {"stop_reason": "tool_use" if reply.calls else "end_turn", "stop_sequence": None}
    return head | end | {"content": content}, [
        {"type": "message_start", "message": head | {"content": []}},
        *events,
        {"type": "message_delta", "delta": end, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ]


def gemini(reply, _id, tokens, _request):
    def response(parts, **fields):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **fields}
        usage = {"promptTokenCount": tokens, "candidatesTokenCount": 5}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "m"}

    thoughts = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
    calls = [
        {"functionCall": {"name": name, "args": args}, "thoughtSignature": "c2ln"}
        for name, args in reply.calls
    ]
    texts = [{"text": reply.text}] if reply.text else []
    parts = [*thoughts, *({"text": it} for it in pieces(reply.text)), *calls]
    events = [response([part]) for part in parts[:-1]]
    events.append(response(parts[-1:], finishReason="STOP"))
    return response([*thoughts, *texts, *calls], finishReason="STOP"), events


APIS = {
    "/chat/completions": chat,
    "/responses": responses,
    "/messages": anthropic,
    "eneratecontent": gemini,
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        received = Received(self.path, {k.lower(): v for k, v in self.headers.items()}, raw)
        with self.server.lock:
            self.server.received.append(received)
            id = len(self.server.received)
        path = self.path.partition("?")[0].lower()
        api = next((api for end, api in APIS.items() if path.endswith(end)), None)
        reply = api and self.server.model(received)
        if isinstance(reply, Failure):
            error = {"error": {"message": reply.message, "code": reply.status}}
            self.send_whole(reply.status, error, reply.headers)
        elif reply is None:
            self.send_whole(200, {"path": self.path, "input_tokens": 1, "data": []})
        else:
            request = received.body
            whole, events = api(reply, id, len(raw) // 4, request)
            with suppress(ConnectionError):
                if request.get("stream") or "stream" in path:
                    self.send_events(reply, events)
                else:
                    self.send_whole(200, whole)

    do_GET = do_POST

    def send_whole(self, status, value, headers=()):
        body = json.dumps(value).encode()
        self.begin(
            status, {"content-type": "application/json", "content-length": len(body)}, headers
        )
        self.wfile.write(body)

    def send_events(self, reply, events):
        self.begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for count, event in enumerate(events):
            if count == reply.stop_after and not (reply.resume and reply.resume.wait(30)):
                self.close_connection = True
                return
            name = f"event: {event['type']}\n" if "type" in event else ""
            data = event if isinstance(event, str) else json.dumps(event)
            text = f"{name}data: {data}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(text), text))
        self.wfile.write(b"0\r\n\r\n")

    def begin(self, status, headers, more=()):
        self.send_response(status)
        for name, value in (headers | {"x-request-id": "r1"} | dict(more)).items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_args):
        pass


class Upstream(ThreadingHTTPServer):
    """`model` takes what was received, and returns a `Reply` or a `Failure`."""

    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock, self.received = threading.Lock(), []
        self.model = lambda _received: Reply(f"Reply {len(self.received)}.")


@contextmanager
def running_upstream():
    with Upstream() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
