"""Transcripts of every format: what its SDK's types allow, and what other servers send."""

import json
from inspect import ismodule
from pathlib import Path

from haymow import formats

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="  # noqa: E501
PDF = "JVBERi0xLjQK"
WAV = "UklGRiQAAABXQVZFZm10IA=="
PNG_URL, PDF_URL = f"data:image/png;base64,{PNG}", f"data:application/pdf;base64,{PDF}"

FORMATS = {name: it for name in formats.__all__ if ismodule(it := getattr(formats, name))}
PROVIDERS = ["openai_chat", "openai_responses", "anthropic", "gemini"]
# Where the messages are, for the formats that encode to a whole request.
KEYS = {"anthropic": "messages", "gemini": "contents"}


def turn(role, *parts):
    """One of Gemini's contents."""
    return {"role": role, "parts": [{"text": p} if isinstance(p, str) else p for p in parts]}


def call_part(**args):
    return {"functionCall": {"name": "find", "args": args}}


def response_part(response, **fields):
    return {"functionResponse": {"name": "find", "response": response, **fields}}


def user(content, **fields):
    return {"role": "user", "content": content, **fields}


def assistant(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def chat_call(id, name="find", arguments="{}"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def chat_result(id, content="ok", **fields):
    return {"role": "tool", "tool_call_id": id, "content": content, **fields}


def function_call(id, /, arguments="{}", **fields):
    call = {"type": "function_call", "call_id": id, "name": "find", "arguments": arguments}
    return call | fields


def output(id, value="ok", kind="function_call", **fields):
    return {"type": f"{kind}_output", "call_id": id, "output": value, **fields}


def answer(words, **fields):
    block = {"type": "output_text", "text": words, "annotations": [], **fields}
    return assistant([block], type="message", id="msg_1", status="completed")


def tool_use(id, **arguments):
    return {"type": "tool_use", "id": id, "name": "find", "input": arguments}


def tool_result(id, **fields):
    return {"type": "tool_result", "tool_use_id": id, **fields}


def hayride(role, *content, final=False):
    return {"role": role, "content": list(content) or None, "final": final}


def tool_input(name, **arguments):
    return {"tool-input": {"name": name, "arguments": [list(p) for p in arguments.items()]}}


def tool_output(*content, **fields):
    parts = [
        {"text": {"content-type": "text", "text": c}} if isinstance(c, str) else c for c in content
    ]
    usual = {"content": parts, "structured-content": [], "is-error": False, "meta": []}
    return {"tool-output": usual | fields}


LOGPROBS = [{"token": "Rain", "bytes": [82], "logprob": -0.1, "top_logprobs": []}]
CITED = {"start_index": 0, "end_index": 4, "title": "Met", "url": "https://example.com/met"}
CITATION = {
    "type": "char_location",
    "cited_text": "wet",
    "document_index": 0,
    "document_title": None,
    "start_char_index": 0,
    "end_char_index": 3,
}
_IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
_REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAA=="}
_FUTURE = {"type": "hologram", "frames": [1, 2], "$ref": "#/x"}

_CHAT = {
    "media": [
        {"role": "system", "content": [text("Be brief.")]},
        user(
            [
                text("Compare", prompt_cache_breakpoint={"mode": "explicit"}),
                {"type": "image_url", "image_url": {"url": "https://example.com/a"}},
                {"type": "image_url", "image_url": {"url": PNG_URL, "detail": "high"}},
                {"type": "input_audio", "input_audio": {"data": WAV, "format": "wav"}},
                {"type": "input_audio", "input_audio": {"data": WAV, "format": "flac"}},
                {"type": "file", "file": {"file_data": PDF_URL, "filename": "a.pdf"}},
                {"type": "file", "file": {"file_data": PDF}},
                {"type": "file", "file": {"file_id": "file-1"}},
            ]
        ),
    ],
    "media that is not what it says": [
        user(
            [
                {"type": "image_url", "image_url": "https://example.com/a.png"},
                {"type": "image_url", "image_url": {"url": "data:image/svg+xml,<svg/>"}},
                {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBO\nRw=="}},
                {"type": "image_url", "image_url": {"url": f"data:image/jpg;base64,{PNG}"}},
                {"type": "file", "file": {"file_data": PNG_URL}},
                {"type": "file", "file": {"file_data": "https://example.com/a.pdf"}},
                {"type": "input_audio", "input_audio": {"data": "...", "format": "wav"}},
            ]
        )
    ],
    "replies": [
        user("Weather?"),
        assistant(
            "Rain.", refusal=None, annotations=[{"type": "url_citation", "url_citation": CITED}]
        ),
        user("Hack it"),
        assistant(None, refusal="No."),
        assistant([{"type": "refusal", "refusal": "Still no."}]),
        user("Say it"),
        assistant(None, audio={"id": "au_1", "data": WAV, "expires_at": 1, "transcript": "Hi"}),
        assistant(None, audio={"id": "au_1"}),
        assistant("Hm.", reasoning_content="Think.", reasoning_details=[{"text": "Think."}]),
    ],
    "every shape of content": [
        user(""),
        user([]),
        user(None),
        assistant(None),
        {"role": "assistant", "tool_calls": [chat_call("a")]},
        chat_result("a", [text("one")], name="find"),
        assistant("", tool_calls=[chat_call("b", arguments="")], function_call=None),
        chat_result("b", ""),
        assistant([], tool_calls=[chat_call("c"), chat_call("d")]),
        chat_result("c", None),
        chat_result("d", [{"type": "image_url", "image_url": {"url": PNG_URL}}]),
        assistant("Done.", tool_calls=[]),
    ],
    "custom and legacy calls": [
        user("Go"),
        assistant(
            None,
            tool_calls=[{"id": "a", "type": "custom", "custom": {"name": "sh", "input": 'ls "x"'}}],
        ),
        chat_result("a"),
        assistant(None, function_call={"name": "old", "arguments": '{ "n" : 1 }'}),
        {"role": "function", "name": "old", "content": "1"},
        user("Again"),
    ],
    "other servers' calls": [
        user("Go"),
        assistant("", tool_calls=[{"function": {"name": "a.b", "arguments": {"n": 1.5}}}]),
        {"role": "tool", "content": "no id"},
        assistant(None, tool_calls=[chat_call("functions.find:0" * 5) | {"index": 0}]),
        chat_result("functions.find:0" * 5),
        assistant(None, tool_calls=[chat_call("0")]),
        chat_result("0", "first"),
        assistant(None, tool_calls=[chat_call("0")]),
        chat_result("0", "second"),
    ],
    "an order that the API refuses": [
        chat_result("gone"),
        assistant(None, tool_calls=[chat_call("never")]),
        user("Hello?"),
        assistant(None, tool_calls=[chat_call("late")]),
        assistant("Waiting."),
        user("Well?"),
        chat_result("late"),
    ],
    "fields that don't exist yet": [
        user([text("Hi", tone="warm"), _FUTURE], mood={"$list": True}, **{"$list": 1}),
        assistant(None, tool_calls=[{"id": "x", **_FUTURE}]),
        chat_result("x", cost=2),
    ],
}

_RESPONSES = {
    "media": [
        {"role": "developer", "content": "Be brief."},
        user([{"type": "input_text", "text": "One"}], type="message"),
        user(
            [
                {"type": "input_image", "image_url": PNG_URL, "detail": "auto"},
                {"type": "input_image", "image_url": "https://example.com/a"},
                {"type": "input_image", "file_id": "file-1", "image_url": None, "detail": "low"},
                {"type": "input_file", "file_data": PDF_URL, "filename": "a.pdf"},
                {"type": "input_file", "file_data": PDF},
                {"type": "input_file", "file_data": "not base64!"},
                {"type": "input_file", "file_url": "https://example.com/a.pdf"},
                {"type": "input_audio", "audio_url": f"data:audio/wav;base64,{WAV}"},
                {"type": "input_audio", "input_audio": {"data": WAV, "format": "wav"}},
            ]
        ),
    ],
    "a response's output": [
        user("Weather?"),
        _REASONING
        | {
            "summary": [{"type": "summary_text", "text": t} for t in ("Look.", "Then tell.")],
            "content": [{"type": "reasoning_text", "text": "Hm."}],
        },
        answer("Looking.") | {"phase": "commentary"},
        function_call("a", '{"city": "Oslo"}', id="fc_1", status="completed"),
        function_call("b"),
        output("b", [{"type": "input_image", "image_url": PNG_URL}]),
        output("a", [{"type": "input_text", "text": "wet"}]),
        answer("Rain.", logprobs=LOGPROBS, annotations=[{"type": "url_citation", **CITED}]),
        user("Hack it"),
        assistant([{"type": "refusal", "refusal": "No."}], id="msg_2", type="message"),
        assistant("Fields."),
        assistant([{"type": "input_text", "text": "Odd."}]),
        assistant([], id="msg_3"),
    ],
    "tools that the client runs": [
        user("Go"),
        {"type": "custom_tool_call", "call_id": "a", "name": "sh", "input": "ls -l"},
        output("a", kind="custom_tool_call"),
        {"type": "computer_call", "id": "cu_1", "call_id": "b", "action": {"type": "screenshot"}}
        | {"pending_safety_checks": [], "status": "completed"},
        output("b", {"type": "computer_screenshot", "image_url": PNG_URL}, "computer_call"),
        {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}},
        output("c", [{"stdout": "a", "stderr": "", "outcome": {"type": "timeout"}}], "shell_call"),
        {"type": "apply_patch_call", "call_id": "d", "status": "completed"}
        | {"operation": {"type": "delete_file", "path": "a"}},
        {"type": "apply_patch_call_output", "call_id": "d", "status": "failed"},
    ],
    "hosted tools": [
        {"id": "msg_0"},
        {"type": "item_reference", "id": "msg_1"},
        user("Draw"),
        {"type": "image_generation_call", "id": "ig_1", "status": "completed", "result": PNG},
        {"type": "mcp_approval_request", "id": "m", "name": "x", "arguments": "{}"}
        | {"server_label": "s"},
        {"type": "mcp_approval_response", "approval_request_id": "m", "approve": True},
        {"type": "compaction", "encrypted_content": "gAAA=="},
        user("Thanks"),
    ],
    "continuing a stored response": [
        output("earlier"),
        user("And?"),
        _REASONING,
        user("Well?"),
        function_call("slow", **{"async": True}),
        function_call("never"),
        {"type": "custom_tool_call", "call_id": "mixed", "name": "sh", "input": "ls"},
        output("mixed"),
        user("Go on"),
    ],
    "fields that don't exist yet": [
        user([{"type": "input_text", "text": "Hi", "tone": "warm"}, _FUTURE], mood=1),
        _FUTURE,
        function_call("a", priority=1),
        output("a", cost=2),
    ],
}

_ANTHROPIC = {
    "media and documents": {
        "system": "Be brief.",
        "messages": [
            user(
                [
                    _IMAGE | {"cache_control": {"type": "ephemeral", "ttl": "1h"}},
                    {"type": "image", "source": {"type": "url", "url": "https://example.com/a"}},
                    {"type": "image", "source": {"type": "file", "file_id": "file_1"}},
                    {"type": "document", "title": "A", "citations": {"enabled": True}}
                    | {"source": {"type": "base64", "media_type": "application/pdf", "data": PDF}},
                    {"type": "document", "source": {"type": "url", "url": "https://example.com/d"}},
                    {"type": "document"}
                    | {"source": {"type": "text", "media_type": "text/plain", "data": "wet"}},
                    {"type": "document", "source": {"type": "content", "content": "dry"}},
                    {"type": "document"}
                    | {"source": {"type": "content", "content": [text("one"), _IMAGE]}},
                    {"type": "search_result", "source": "s", "title": "T"}
                    | {"content": [text("first"), text("second")]},
                    text("Compare"),
                ]
            ),
            assistant([text("Rain.", citations=[CITATION])]),
        ],
    },
    "tools": {
        "messages": [
            user([text("Go")]),
            assistant(
                [
                    {"type": "redacted_thinking", "data": "EmwK"},
                    {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
                    {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
                    text("Now mine.", citations=None),
                    *(tool_use(id, n=1.0, deep={"a": [None, "é"]}) for id in "abcd"),
                ]
            ),
            user(
                [
                    tool_result("b", content=[text("seen"), _IMAGE], is_error=False),
                    tool_result("a", content="broke", is_error=True),
                    tool_result("c"),
                    tool_result("d", content=[text("one")]),
                ]
            ),
            user("A turn of its own"),
            user("And another"),
            {"role": "system", "content": "From here on, in French."},
            assistant("Bien."),
            assistant(""),
        ]
    },
    "an order that the API refuses": {
        "system": [],
        "messages": [
            user([tool_result("gone", content="")]),
            assistant([tool_use("a"), text(" ")]),
            user([text("First"), tool_result("a", content=[])]),
            assistant([tool_use("a"), tool_use("b.c")]),
            user([]),
        ],
    },
    "fields that don't exist yet": {
        "system": [text("One")],
        "messages": [user([text("Hi", tone="warm"), _FUTURE], mood=1)],
    },
}

_HINTS = ("read-only-hint", "destructive-hint", "idempotent-hint", "open-world-hint")
_TOOL = {
    "name": "weather",
    "title": "",
    "description": "The weather now",
    "input-schema": {
        "type": "object",
        "properties": {"city": {"type": "string"}, "day": "not JSON", "n": "3"},
        "required": ["city"],
    },
    "output-schema": {"type": ""},
    "annotations": {"title": "", **dict.fromkeys(_HINTS, False), "read-only-hint": True},
}
_FILE = {"uri": "file:///a", "name": "a", "title": "", "mime-type": "text/plain"}

_HAYRIDE = {
    "an agent's run": [
        hayride("system", {"text": "Be brief."}, {"tools": [_TOOL]}),
        hayride("user", {"text": "Oslo, twice?"}, {"blob": [137, 80, 78, 71, 13, 10, 26, 10]}),
        hayride("assistant", {"text": "I should look."}),
        hayride("assistant", tool_input("weather", city="Oslo")),
        hayride("tool", tool_output("3 C")),
        hayride("assistant", tool_input("weather", city="Oslo"), tool_input("clock")),
        hayride("tool", tool_output("4 C"), tool_output("broke", **{"is-error": True})),
        hayride("assistant", {"text": "4 C."}, final=True),
    ],
    "all that the interface can say": [
        hayride("unknown", {"none": None}, {"text": "?"}, {"blob": list(b"\0haymow\0{}")}),
        hayride("user"),
        hayride("tool", {"text": "bare"}),
        hayride(
            "tool",
            tool_output(
                {"image": {"content-type": "image", "data": [1], "mime-type": "image/png"}},
                {"audio": {"content-type": "odd", "data": [], "mime-type": ""}},
                {
                    "resource-link": {"content-type": "resource_link", "description": ""}
                    | {"uri": "file:///a", "name": "a", "mime-type": ""}
                },
                *(
                    {"resource-content": {"content-type": "resource", "resource-contents": body}}
                    for body in ({"text": _FILE | {"text": "a"}}, {"blob": _FILE | {"blob": [97]}})
                ),
                meta=[["trace", "1"]],
                **{"structured-content": [["n", "1"], ["n", "2"]]},
            ),
        ),
    ],
    "what Go reads but does not write": [
        {"role": "user", "content": [{"blob": PNG}], "sent": 1},
        {"role": "user", "content": [], "final": False},
        hayride("system", {"tools": [{"name": "a", "input-schema": {"required": []}}]}),
        hayride("assistant", {"tool-input": {"name": "a", "arguments": None, "priority": 1}}),
        hayride("tool", {"tool-output": {"content": [{"text": {"text": "ok"}}]}}),
    ],
}

_INLINE = {"inlineData": {"mimeType": "image/png", "data": PNG}}
_GEMINI = {
    "the SDK's signed calls, with and without ids": {
        "systemInstruction": turn("user", "Be brief."),
        "contents": [
            turn("user", "Which is dry?", _INLINE),
            turn(
                "model",
                {"text": "Probe both.", "thought": True},
                {**call_part(field="upper"), "thoughtSignature": "+/8="},
                call_part(field="lower"),
            ),
            turn("user", response_part({"output": "14%"}), response_part({"error": "No probe"})),
            turn(
                "model",
                {
                    "functionCall": {"id": "c1", "name": "find", "args": {}},
                    "thoughtSignature": "QQ==",
                },
            ),
            turn("user", response_part({"wet": [1.0, None]}, id="c1", parts=[_INLINE])),
            turn("user", "Well?"),
            turn("model", "The upper.", {"text": "", "thoughtSignature": "Qg=="}),
        ],
    },
    "the SDK's hosted tools and files": {
        "contents": [
            turn(
                "user",
                {"fileData": {"fileUri": "https://youtu.be/a"}, "videoMetadata": {"fps": 2.0}},
                {"fileData": {"fileUri": "gs://barn/a.pdf", "mimeType": "application/pdf"}},
                {"inlineData": {"mimeType": "text/csv", "data": "YSxi"}},
            ),
            turn(
                "model",
                {"executableCode": {"language": "PYTHON", "code": "print(1)"}},
                {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "1"}},
                {"toolCall": {"id": "s", "args": {"queries": ["hay"]}}, "thoughtSignature": "QQ=="},
                {"toolResponse": {"id": "s", "response": {"found": "grass"}}},
                _INLINE,
            ),
        ]
    },
    "snake case, and what older clients send": {
        "systemInstruction": {"parts": {"text": "Be brief."}},
        "contents": [
            {"parts": [{"inline_data": {"mime_type": "audio/mp3", "data": "__t0xA=="}}]},
            turn("user", {"fileData": {"file_uri": "gs://barn/a.mp4", "mime_type": "video/mp4"}}),
            turn("model", {"text": None, "function_call": {"name": "find"}}, call_part()),
            turn("function", {"function_response": {"name": "find", "response": {"result": "a"}}}),
            turn("user", response_part({}), "And?"),
            {"role": "model"},
            turn("model"),
        ],
    },
}

_WRITTEN = {
    "openai_chat": _CHAT,
    "openai_responses": _RESPONSES,
    "anthropic": _ANTHROPIC,
    "gemini": _GEMINI,
    "hayride": _HAYRIDE,
}
CASES = {
    f"{case['format']}: {case['name']}": (case["format"], case["data"])
    for case in json.loads(Path(__file__).with_name("transcripts.json").read_bytes())
} | {
    f"{format}: {name}": (format, data)
    for format, cases in _WRITTEN.items()
    for name, data in cases.items()
}
