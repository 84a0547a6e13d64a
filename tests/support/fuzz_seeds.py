"""What the fuzz targets that read JSON start from. Each seed has one value to a line."""

import json
import warnings

from langchain_core import messages as lc
from langchain_core.load import dumpd
from pydantic_ai import messages as ai

from _haymow_wire import marks
from haymow import Message
from haymow._frameworks import autogen, langchain, pydantic_ai
from haymow._wasm.description import Claims, Description, Setting, as_json
from haymow.formats import FormatWarning
from haymow.messages import compact
from haymow.threads._rows import StoredAnswer
from support import logs
from support.corpus import CASES, FORMATS, PNG, PNG_URL, assistant, user


def descriptions():
    settings = [
        Setting(name="MAX_TOKENS", type="int", default=500, help="The budget."),
        Setting(name="SHARE", type="float", default=0.5),
        Setting(name="KEY", required=True),
    ]
    whole = Description(
        name="brief",
        version="0.1.0",
        profile="rewrite",
        claims=Claims(max_tokens="MAX_TOKENS", never_contains=("secret",)),
        settings={setting.name: setting for setting in settings},
        complete=True,
        waivers={"a.check": "On purpose."},
    )
    least = Description(name="", claims=Claims(max_tokens=9))
    return [_json(as_json(whole)), _json(as_json(least))]


def marked_messages():
    lists = [FORMATS[format].decode(data) for format, data in CASES.values()]
    with warnings.catch_warnings(action="ignore", category=FormatWarning):
        lists += [it.decode(it.encode(_some())) for it in (autogen, langchain, pydantic_ai)]
    lists += [langchain.decode(_langchain()), pydantic_ai.decode(_pydantic_ai())]
    return list(map(_own, lists))


def questions_and_answers():
    mark = marks.question_mark("q1", 100)
    answer = StoredAnswer("q1", "compact", "Dry.", ("outside",))
    others = [
        f"{marks.QUESTION}2:q",
        f"{marks.REF}1",
        marks.escape(mark),
        f"\\{marks.escape(mark)}",
    ]
    asking = [Message.system("Sum up.", labels=[mark]), Message.user("Hi", labels=["a", mark])]
    labelled = [Message.user("Hi", labels=[label]) for label in others]
    return [_own(asking + labelled), _own([*asking, answer.row(), answer.pushed()])]


def transcripts():
    dumped = _langchain()[1:]
    ollama = [user("See", images=[PNG]), assistant("A dot", thinking="Small")]
    values = [
        *(data for _, data in CASES.values()),
        *(lc.messages_to_dict(dumped), dumpd(dumped), logs.SWE_AGENT, ollama),
        {"system": "Be brief.", "conversations": logs.SHAREGPT},
        {"model": "m", "messages": logs.OLLAMA, "stream": False},
        {"messages": [user("A")], "choices": [{"message": assistant("a")}]},
        {"object": "response", "instructions": "Hm", "input": "A", "output": [assistant("a")]},
        {"data": [{"body": {"messages": logs.CHAT}}, {"Messages": [{"Role": "User"}]}]},
    ]
    files = [logs.CLAUDE_CODE, logs.CODEX, logs.OLD_CODEX, logs.CHAT, [logs.CHAT, logs.CHAT]]
    lines = [logs.lines(records).encode() for records in files]
    return [*map(_json, values), *lines, _own(_some()), *questions_and_answers()]


def _some():
    return FORMATS["anthropic"].decode(CASES["anthropic: tools"][1])


def _langchain():
    call = {"id": "c1", "name": "probe", "args": {"field": 1}}
    return [
        lc.HumanMessage(
            [
                "Look:",
                {"type": "image_url", "image_url": {"url": PNG_URL}},
                {"type": "input_file", "file_data": PNG},
                {"type": "document", "source": {"type": "text", "data": "Hi"}},
                {"type": "text", "text": "Hi", "extras": {"signature": b"\xff"}},
                {"files": [{"bytes": b"1"}, {"bytes": b"2"}, {"$blob": 0}]},
            ]
        ),
        lc.ChatMessage("Hm.", role="user"),
        lc.AIMessage(
            [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, *logs.tool_use("c1")],
            tool_calls=[call],
            invalid_tool_calls=[{"id": "c2", "name": "probe", "args": "{"}],
            additional_kwargs={"reasoning_content": "Ask."},
            usage_metadata={"input_tokens": 1, "output_tokens": 2, "total_tokens": 3},
        ),
        lc.ToolMessage("No.", tool_call_id="c1", status="error"),
    ]


def _pydantic_ai():
    file = ai.BinaryContent(b"\0", media_type="application/octet-stream")
    items = [file, ai.ImageUrl("https://example.com/a.png"), ai.CachePoint()]
    items += [ai.TextContent("Hi", metadata={"a": 1}), ai.StructuredContent({"a": [1]})]
    calls = [
        ai.ToolCallPart("look", args, id)
        for id, args in zip("abc", [None, {"n": 1}, "{}"], strict=True)
    ]
    values = zip("abc", [b"\xff", {"a": 1}, ["a", file]], strict=True)
    thought = ai.ThinkingPart("Hm.", signature="s", provider_name="anthropic")
    return [
        ai.ModelRequest([ai.SystemPromptPart("Be brief."), ai.UserPromptPart(items)]),
        ai.ModelResponse([thought, ai.FilePart(file, id="f"), *calls]),
        ai.ModelRequest([ai.ToolReturnPart("look", value, id) for id, value in values]),
        ai.ModelRequest([]),
    ]


def _own(messages):
    return _json(list(map(compact, messages)))


def _json(value):
    return json.dumps(value).encode()
