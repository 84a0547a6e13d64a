"""Fuzz targets for the code that reads a stranger's bytes. Only a result or our error may come out.

`make fuzz` runs them under atheris, and `test_fuzz.py` gives them a short seeded run.
"""

import io
import json
import logging
import struct
import sys
import tempfile
import warnings
from contextlib import nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from random import Random

if __name__ == "__main__":
    import atheris

with (
    atheris.instrument_imports(["haymow", "haymow_guest", "_haymow_wire"])
    if __name__ == "__main__"
    else nullcontext()
):
    import httpx2

    import haymow
    from _haymow_wire import calls, marks, placeholders
    from haymow import Blob, LoadError, Message, MessageError, Tool, ToolCall, ToolResult, Tools
    from haymow._frameworks import autogen, langchain, pydantic_ai
    from haymow._transcripts import FORMATS, describe, format_transcript, read_stream
    from haymow._wasm import COMPONENT_HEADER, description, encode_name, encode_section
    from haymow._wasm._binary import MalformedError
    from haymow._wasm._survey import survey
    from haymow._wasm.wit import message_type
    from haymow.formats import FormatWarning
    from haymow.host import escaped, is_hidden, questions_in, shown
    from haymow.host._bridge._caller import NEW
    from haymow.host._bridge._wrapping import wrapping
    from haymow.host._buffers._flat import BadBufferError, OverBudgetError, Source, writer
    from haymow.host._buffers._messages import to_messages, to_wit
    from haymow.host._calls._bridged import View
    from haymow.threads._format import encode_message
    from haymow.threads._rows import StoredAnswer, as_rows, history_of, is_hidden_row
    from haymow_guest import Budget, Message as GuestMessage, Steps
    from support import fuzz_seeds, guests, upstream
    from support.described import described
    from support.mutations import JsonDamage
    from support.vectors import vectors

_VERSIONS = ("0.0.60", "0.0.65")


def read_binary(data):
    description.read_description(data, "it")
    with suppress(LoadError, MalformedError):  # After the second, wasmtime gets to judge it.
        wrapping(data, survey(data, "it"))


def read_buffer(data):
    """The first byte picks the version, and the next two say where the runs start."""
    if len(data) < 3:
        return
    version, runs_at = _VERSIONS[data[0] % 2], int.from_bytes(data[1:3], "little")
    last = View([Message.user("old")] * 3, [1000] * 3)
    source = Source(data[3:], 0, 1 << 20)
    # The sandbox turns these two into TrapError and LimitError.
    with suppress(BadBufferError, OverBudgetError):
        convert = partial(to_messages, version=version)
        view = last.following(source, runs_at, message_type(version), convert)
        assert all(isinstance(message, Message) for message in view.items)


def read_description(data):
    """No text fails a load, and what is read of one is written and read again unchanged."""
    section = encode_section(0, encode_name("haymow-description") + data)
    if found := description.read_description(COMPONENT_HEADER + section, "it"):
        json.dumps(description.as_json(found), allow_nan=False)  # As `inspect --json` needs it.
        again = COMPONENT_HEADER + description.encode_description(found)
        assert description.read_description(again, "it") == found


def read_hints(data):
    """Whatever a policy left in `extra`, every format and framework still gets its messages."""
    messages = _messages_in(data)
    with warnings.catch_warnings(action="ignore", category=FormatWarning):
        for format in FORMATS.values():
            json.dumps(format.encode(messages), allow_nan=False, ensure_ascii=False).encode()
        for framework in (autogen, langchain, pydantic_ai):
            framework.encode(messages)


def read_questions(data):
    """A caller's labels are never marks, and no mark reaches a caller or the model."""
    messages = _messages_in(data)
    pushed = escaped(messages)
    assert shown(pushed) == messages
    assert not questions_in(pushed)
    assert not any(map(is_hidden, pushed))
    for question in questions_in(messages):
        assert question.size > 0
        mark = marks.question_mark(question.id, question.max_bytes)
        assert marks.question_in([mark]) == (question.id, question.max_bytes)
        assert not any(map(marks.is_mark, question.labels))
        assert not any(message.labels for message in question.messages)
    history = history_of(messages)
    for index, row in enumerate(as_rows(messages)):
        answer = StoredAnswer.of(row)
        assert is_hidden_row(encode_message(row)) == (index not in history) >= bool(answer)
        if answer:
            assert StoredAnswer.of(answer.row()) == answer
            assert shown([answer.pushed()]) == []


def read_marks(data):
    """Labels, one to a line. What is read is written back alike, and no mark spoils a budget."""
    budget, steps = Budget(1000), Steps()
    for label in data.decode(errors="replace").split("\n"):
        if (mark := calls.mark_in([label])) is not None:
            assert calls.mark_in([calls.label_of(mark)]) == mark
        budget.take(GuestMessage.system("Be brief.", labels=[label]), steps)
        assert budget.room > 0
        try:
            values = placeholders.values_in([label]) or []
        except ValueError:
            continue
        assert all(placeholders.PLACEHOLDER.fullmatch(it.placeholder("key")) for it in values)


_ASKED = {"messages": [{"role": "user", "content": "I am ada@example.com"}], "stream": True}
_STREAMS = {
    "/v1/chat/completions": (upstream.chat, _ASKED),
    "/v1/messages": (upstream.anthropic, _ASKED),
    "/v1/responses": (upstream.responses, {"input": _ASKED["messages"], "stream": True}),
    "/v1beta/models/m:streamGenerateContent?alt=sse": (
        upstream.gemini,
        {"contents": [{"role": "user", "parts": [{"text": "I am ada@example.com"}]}]},
    ),
}


@cache
def _threads():
    return haymow.Threads(":memory:", component=haymow.load(["redact", "window"], sandbox=False))


def read_stream_events(data):
    """A route, and then a provider's events, one to a line. The client's stream comes to an end."""
    route, _, lines = data.partition(b"\n")
    path = next((it for it in _STREAMS if json.dumps(it).encode() == route), next(iter(_STREAMS)))
    body = b"".join(b"data: %s\n\n" % line.strip(b'"') for line in lines.split(b"\n"))
    headers = {"content-type": "text/event-stream"}
    provider = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=headers, content=body))
    client = httpx2.Client(base_url="http://127.0.0.1", transport=provider)
    with warnings.catch_warnings(action="ignore", category=FormatWarning):
        assert haymow.wrap(client, _threads()).post(path, json=_STREAMS[path][1]).status_code == 200
    _threads().purge(scope="")


def _streams():
    name = "[email-0123456789ab]"
    reply = upstream.Reply(f"Hello, {name}.", [("find", {"what": "hay"})], thinking="Hm.")
    for path, (api, request) in _STREAMS.items():
        _, events = api(reply, 1, 10, request)
        yield "\n".join(map(json.dumps, [path, *events])).encode()


def read_transcript(data):
    """An error names the file. What is read can be shown, and written in every format."""
    try:
        transcripts = list(read_stream(io.BytesIO(data), "f"))
    except MessageError as error:
        assert str(error).startswith(("f: ", "f, "))  # noqa: PT017
        return
    for transcript in transcripts:
        messages = transcript.messages
        assert len(transcript.places) == len(messages)
        assert all(map(describe, messages))
        with warnings.catch_warnings(action="ignore", category=FormatWarning):
            written = {name: format_transcript(messages, name).encode() for name in FORMATS}
        (again,) = read_stream(io.BytesIO(written["haymow"]), "f")
        assert (again.exported or again).messages == messages


def _messages_in(data):
    try:
        values = json.loads(data)
    except (ValueError, RecursionError):
        return []
    messages = []
    for value in values if isinstance(values, list) else ():
        with suppress(MessageError):
            messages += FORMATS["haymow"].decode([value])
    return messages


def _buffer(version, message):
    type_ = message_type(version)
    buffer = bytearray(type_.size)
    writer(type_)(buffer, 0, 0, to_wit(message, version))
    head = struct.pack("<BH", _VERSIONS.index(version), len(buffer))
    return head + buffer + struct.pack("<4I", 0, 2, NEW, 1) + buffer[: type_.size]


_MESSAGES = [
    Message.user("Hi", Blob(data=b"png", mime_type="image/png"), labels=["a"]),
    Message.assistant(ToolCall(id="c", name="f", arguments='{"n":  [1], "s": "\\u0040"}')),
    Message.tool(ToolResult(call_id="c", content=["a", Blob(data=b"b")], structured={"n": 1})),
    Message.system(Tools(tools=[Tool(name="f", input_schema={"x": 1, "properties": {"a": {}}})])),
]
SEEDS = {
    read_binary: [guests.keeper(), guests.passing_on(), described(guests.keeper(), "A")],
    read_buffer: [_buffer(version, message) for version in _VERSIONS for message in _MESSAGES],
    read_description: fuzz_seeds.descriptions(),
    read_hints: fuzz_seeds.marked_messages(),
    read_marks: [
        "\n".join(case["label"] for case in vectors("calls")[kind]).encode()
        for kind in ("marks", "hidden")
    ],
    read_stream_events: list(_streams()),
    read_questions: fuzz_seeds.questions_and_answers(),
    read_transcript: fuzz_seeds.transcripts(),
}
READS_JSON = (read_description, read_hints, read_questions, read_stream_events, read_transcript)


def _mutate(damage, data, max_size, seed):
    chance = Random(seed)
    if damage and chance.random() < 0.8:
        with suppress(ValueError, RecursionError):
            return damage(data, chance)[:max_size]
    return atheris.Mutate(data, max_size)


if __name__ == "__main__":
    target = globals()[sys.argv[1]]
    mutate = partial(_mutate, JsonDamage(SEEDS[target]) if target in READS_JSON else None)
    logging.getLogger("haymow").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS[target]):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([sys.argv[0], corpus, *sys.argv[2:]], target, custom_mutator=mutate)
        atheris.Fuzz()
