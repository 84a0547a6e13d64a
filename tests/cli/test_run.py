"""`haymow run`, and the transcript files that it reads and writes."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner
from hypothesis import given, strategies as st

from haymow import Message
from haymow._transcripts import changes
from haymow.cli._conversation import print_conversation
from haymow.cli._group import cli
from support import guests, logs
from support.built import built
from support.corpus import CASES, FORMATS, answer, assistant, chat_call, chat_result, text, user

CHAT = [
    {"role": "system", "content": "Be brief."},
    user("Väder i Åre? 🌧"),
    assistant(None, tool_calls=[chat_call("a")]),
    chat_result("a", "3 °C"),
]
STORE = ["--store", "a.db", "--component", "keeper.wasm"]
AS_LIST = json.dumps(CHAT, indent=2, ensure_ascii=False)
AS_LINES = "".join(json.dumps(message, ensure_ascii=False) + "\n" for message in CHAT)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a component on a transcript in a file, which is JSON values, text or bytes."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "keeper.wasm").write_bytes(guests.keeper())
    (tmp_path / "moody.wasm").write_bytes(guests.moody())

    def run(transcript, *arguments, component="keeper.wasm"):
        if not isinstance(transcript, str | bytes):
            transcript = json.dumps(transcript)
        data = transcript.encode() if isinstance(transcript, str) else transcript
        (tmp_path / "chat").write_bytes(data)
        command = ["run", str(component), "chat", *arguments]
        return CliRunner().invoke(cli, command, catch_exceptions=False)

    return run


def printed(result):
    assert (result.exit_code, result.stderr) == (0, "")
    return json.loads(result.stdout)


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize("file", [[], ["-"]])
def test_one_message_on_stdin_is_enough(file):
    result = CliRunner().invoke(cli, ["run", "keeper.wasm", *file], input=json.dumps(user("Hi")))
    assert list(map(Message.model_validate, printed(result))) == [Message.user("Hi")]


@pytest.mark.parametrize(("format", "data"), CASES.values(), ids=CASES)
def test_each_format_is_recognised_and_survives_haymows_own_files(run, format, data):
    own = run(data)
    assert list(map(Message.model_validate, printed(own))) == FORMATS[format].decode(data)
    lines = run(own.stdout, "--to", "jsonl").stdout
    assert printed(run(lines, "--to", format)) == data


@pytest.mark.parametrize(
    "saved",
    {
        "a list": AS_LIST,
        "a request body": {"model": "m", "messages": CHAT, "temperature": 0},
        "JSON Lines": AS_LINES,
        "no last newline": AS_LINES.strip(),
        "blank lines": "\n \n" + AS_LINES.replace("\n", "\n\n"),
        "CRLF": AS_LINES.replace("\n", "\r\n"),
        "CR": AS_LINES.replace("\n", "\r"),
        "a BOM": AS_LIST.encode("utf-8-sig"),
        "files joined by cat": b"".join(m.encode("utf-8-sig") for m in AS_LINES.splitlines(True)),
        "UTF-16": AS_LINES.replace("\n", "\r\n").encode("utf-16"),
        "UTF-16 with no BOM": AS_LIST.encode("utf-16-be"),
        "what jq prints": "\n".join(json.dumps(message, indent=2) for message in CHAT),
        "capitals in roles": AS_LIST.replace('"user"', '"User"').replace('"tool"', '"TOOL "'),
    }.items(),
    ids=lambda saved: saved[0],
)
def test_a_file_reads_the_same_however_it_was_saved(run, saved):
    assert printed(run(saved[1], "--to", "openai-chat")) == CHAT


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"instructions": "Be brief.", "input": "Hi"}, [CHAT[0], user("Hi")]),
        ({"system": "Be brief.", "messages": [user("Hi")]}, [CHAT[0], user("Hi")]),
        ({"choices": [{"message": assistant("Hi")}]}, [assistant("Hi")]),
        ({"object": "response", "output": [answer("Hi")]}, [assistant("Hi")]),
        (assistant([text("Hi")], type="message", stop_reason="end", usage={}), [assistant("Hi")]),
        ([user("Hi", name="ada")], [user("Hi", name="ada")]),
        ([], []),
    ],
)
def test_requests_and_responses_are_transcripts_too(run, body, expected):
    assert printed(run(body, "--to", "openai_chat")) == expected


@pytest.mark.parametrize(
    ("transcript", "error"),
    [
        ("", "chat: it is empty."),
        (AS_LINES + '\n{"role": "usr", "content": "Hi"}', "chat, line 6: the role 'usr' is not"),
        ([user("Hi"), {"role": "user"}], "chat, message 2: Invalid Message: content"),
        ([user("Hi"), "Hi"], "chat, message 2: a message must be an object, not a string."),
        ('{"role": "user"\n' + AS_LINES, "chat, line 1: the JSON is cut short."),
        (AS_LIST[:-2], f"chat, line {AS_LIST.count(chr(10))}: the JSON is cut short."),
        (AS_LINES + '{"role": "user", "content": "Hi', "chat, line 5, column 29: not valid JSON."),
        ('[{"role": "user", "content": "Hi"},\n]', "comma"),
        ("// Exported today\n" + AS_LIST, "line 1, column 1: not valid JSON. Remove the comment."),
        ("{'role': 'user'}", "Put strings in straight double quotes."),
        (AS_LINES.encode("latin-1", "ignore"), "chat, line 2: this is not UTF-8 text."),
        ("[" * 100_000, "chat, line 1: the JSON is nested too deeply."),
        ("9" * 5000, "chat, line 1: a number has too many digits."),
        ({"messages": {}}, 'chat: "messages" must be a list, not an object.'),
        ('{"messages": []}\n{"messages": []}', "chat, line 1: this is a whole conversation"),
        (
            [*CHAT, answer("Hi")],
            "chat, message 5 looks like openai_responses, but message 3 looks like openai_chat. "
            "Name the format with --from.",
        ),
    ],
    ids=range(16),
)
def test_an_error_names_the_place_and_the_cause(run, transcript, error):
    result = run(transcript)
    assert (result.exit_code, result.stdout) == (2, "")
    assert error in result.stderr


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize("source", ["many.jsonl", "folder"])
def test_of_many_conversations_one_is_chosen_by_number(tmp_path, source):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/1.json").write_text(json.dumps([user("First")]))
    (tmp_path / "folder/2.jsonl").write_text(logs.lines(logs.CLAUDE_CODE), "utf-8")
    (tmp_path / "many.jsonl").write_text(logs.lines([[user("First")], logs.CHAT]), "utf-8")
    for command in (["run", "keeper.wasm"], ["threads", "import", "t", *STORE]):
        unchosen, third, second = (
            CliRunner().invoke(cli, [*command, source, *choice])
            for choice in ([], ["--conversation", "3"], ["--conversation", "2"])
        )
        assert (unchosen.exit_code, third.exit_code, second.exit_code) == (2, 2, 0)
        assert "Choose one with --conversation N" in unchosen.stderr
        assert "has no conversation 3: it holds 2." in third.stderr
        assert logs.ANSWER in second.stdout or "Stored 4 messages" in second.stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a sparse file and a memory cap")
@pytest.mark.usefixtures("run")
@pytest.mark.parametrize("command", ["run keeper.wasm", f"threads import t {' '.join(STORE)}"])
@pytest.mark.parametrize(
    "script",
    ["truncate -s 5G huge; {} huge", """yes '{{"role": "user", "content": "Hi"}}' | {}"""],
    ids=["file", "endless stream"],
)
def test_input_past_the_limit_is_refused_in_little_memory(command, script):
    line = script.format(f"{shlex.quote(sys.executable)} -m haymow {command}")
    result = subprocess.run(
        ["sh", "-c", f"ulimit -d 400000; {line}"], capture_output=True, text=True
    )
    assert result.returncode == 2
    assert "it is larger than 512 MiB, the limit for one conversation" in result.stderr
    assert not os.path.exists("a.db")


def test_from_overrules_what_a_file_looks_like(run):
    mixed = [*CHAT, answer("Hi")]
    assert printed(run(mixed, "--from", "openai_chat", "--to", "openai_chat")) == mixed


def test_a_system_prompt_is_never_skipped_in_silence(run):
    result = run({"system": "Be brief.", "messages": []}, "--from", "openai_chat")
    assert result.exit_code == 2
    assert "--from anthropic" in result.stderr


@pytest.mark.usefixtures("run")
def test_a_missing_file_is_a_sentence():
    result = CliRunner().invoke(cli, ["run", "keeper.wasm", "gone.json"])
    assert result.exit_code == 2
    assert result.stderr.startswith("Error: gone.json: ")


def test_a_loss_is_told_on_stderr_and_the_data_stays_clean(run):
    result = run(
        CASES["anthropic: signed thinking and cache breakpoints"][1], "--to", "openai_chat"
    )
    assert result.exit_code == 0
    assert json.loads(result.stdout)[0] == CHAT[0]
    assert "Warning: Encoding for openai_chat left out reasoning.\n" in result.stderr


@pytest.mark.parametrize(
    ("transcript", "place"),
    [
        (AS_LINES + "\n" + json.dumps(user("!")), "line 6"),
        (
            {
                "system": "Be brief.",
                "messages": [
                    *CASES["anthropic: signed thinking and cache breakpoints"][1]["messages"],
                    assistant("!"),
                ],
            },
            "message 4",
        ),
    ],
    ids=["lines", "anthropic"],
)
def test_a_refusal_names_the_message_in_the_file(run, transcript, place):
    result = run(transcript, component="moody.wasm")
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith(f"Error: chat, {place}: ")
    assert "not today" in result.stderr


@pytest.mark.parametrize("words", ["# crash", "~ hang"])
def test_a_component_that_fails_exits_with_one(run, words):
    result = run([user(words)], "--timeout", "2", component="moody.wasm")
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("Error: ")


@pytest.mark.parametrize("to", ["text", "haymow", "jsonl", "anthropic"])
def test_a_users_text_cannot_steer_the_terminal(run, to):
    words = "[bold]a[/] \x1b[2J \x9b2J \u202e \u2028\r- dropped  user\n  kept     system"
    result = run([user(words)], "--to", to)
    assert "[bold]a[/]" in result.stdout
    assert not re.search("[\x1b\x9b\u202e\u2028\r]", result.stdout)
    assert not re.search(r"(?m)^(- dropped|  kept +system)", result.stdout)
    if to != "text":
        assert printed(run(result.stdout, "--to", "openai_chat")) == [user(words)]


@pytest.mark.slow
def test_people_see_what_a_policy_kept_changed_and_dropped(run):
    transcript = [CHAT[0], user("Hello"), assistant("Hi"), user("Mail ada@example.com"), *CHAT[2:]]
    behind = ["--inner", "window", "--inner-env", "MAX_MESSAGES=4"]
    result = run(transcript, *behind, "--to", "text", component=built("examples/redact"))
    assert result.stdout.splitlines() == [
        "  kept     system     Be brief.",
        "- dropped  user       Hello",
        "- dropped  assistant  Hi",
        "~ changed  user       Mail [email]",
        "           was        Mail ada@example.com",
        "  kept     assistant  [call a] find {}",
        "  kept     tool       [result a] 3 °C",
        "",
        "6 in, 4 out: 3 kept, 1 changed, 2 dropped.",
    ]


def rows(capsys):
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines() if line]


def test_of_equal_messages_the_newest_is_the_one_that_was_kept(capsys):
    print_conversation([Message.user("yes")], pushed=[Message.user("yes")] * 2)
    assert rows(capsys)[:2] == ["- dropped user yes", "kept user yes"]


@pytest.mark.parametrize(
    ("pushed", "view", "fates"),
    [
        # Repeats are replaced, and the first stays.
        ("yes, yes, yes", "yes, ditto, ditto", "kept changed changed"),
        ("go, yes, yes", "go, yes, ditto", "kept kept changed"),
        # A repeat belongs with the neighbours that it kept, even changed ones.
        ("a b, yes, c d, yes, e f", "a, yes, c", "changed kept changed dropped dropped"),
        ("a, yes, b, c, yes, d", "a, yes", "kept kept dropped dropped dropped dropped"),
        ("yes, no, yes, no, yes", "no, yes", "dropped dropped dropped kept kept"),
        # A changed message that comes out equal to another is not that one.
        ("to ada, ok, to x", "to x, ok, to x", "changed kept kept"),
        ("to x, ok, to ada", "to x, ok, to x", "kept kept changed"),
    ],
)
def test_repeated_messages_get_the_marks_that_explain_the_view(pushed, view, fates):
    pushed, view = ([Message.user(it) for it in side.split(", ")] for side in (pushed, view))
    assert [change.fate for change in changes(pushed, view)] == fates.split()


def test_thousands_of_repeated_and_changed_messages_are_lined_up():
    pushed = [Message.user(f"row {n} of many" if n % 2 else "yes") for n in range(6000)]
    view = [Message.user(message.text.removesuffix(" many")) for message in pushed[-1000:]]
    fates = [change.fate for change in changes(pushed, view)]
    assert fates == ["dropped"] * 5000 + ["kept", "changed"] * 500


def test_a_summary_is_added_and_a_long_gap_is_counted(capsys):
    pushed = [Message.user(str(number)) for number in range(2000)]
    print_conversation([Message.user("Counting"), pushed[-1]], pushed=pushed)
    assert rows(capsys) == [
        *(f"- dropped user {number}" for number in range(3)),
        "- dropped ... 1,993 more",
        *(f"- dropped user {number}" for number in range(1996, 1999)),
        "+ added user Counting",
        "kept user 1999",
        "2,000 in, 2 out: 1 kept, 1,999 dropped, 1 added.",
    ]


def test_a_message_that_was_moved_does_not_unsettle_the_rest(capsys):
    pushed = [Message.system("Rules"), *map(Message.user, ["a", "yes", "b", "yes"])]
    print_conversation([*pushed[1:], pushed[0]], pushed=pushed)
    assert rows(capsys)[-1] == "5 in, 5 out: 4 kept, 1 dropped, 1 added."


_few = st.lists(st.builds(Message.user, st.sampled_from(["a", "b", "a b", "c", "d", "e"])))


@given(pushed=_few, view=_few)
def test_the_marks_account_for_every_message_on_both_sides(pushed, view):
    found = changes(pushed, view)
    assert [c.message for c in found if c.fate != "dropped"] == view
    assert [c.was or c.message for c in found if c.fate != "added"] == pushed


def test_every_kind_of_part_is_shown_and_no_bytes_are(capsys):
    for format, data in CASES.values():
        print_conversation(FORMATS[format].decode(data))
    shown = rows(capsys)
    assert {"[image/png, 70 bytes]", "[tools: weather]", "assistant [web_search_call]"} <= {*shown}
    assert "assistant [reasoning] Use the tool." in shown
    assert not [row for row in shown if "iVBORw0KGgo" in row]


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
@pytest.mark.parametrize("no_colour", ["", "1"])
def test_a_terminal_gets_the_marks_in_colour_unless_it_wants_none(run, no_colour):
    run(CHAT)
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as reader, open(terminal, "wb") as writer:
        command = [sys.executable, "-m", "haymow", "run", "keeper.wasm", "chat"]
        subprocess.run(command, stdout=writer, env=os.environ | {"NO_COLOR": no_colour}, check=True)
        writer.write(b"THE END")
        writer.flush()
        shown = b""
        while b"THE END" not in shown:
            shown += reader.read(4096)
    assert b"4 in, 4 out: 4 kept." in shown
    assert (b"\x1b[" in shown) is not bool(no_colour)


def test_a_faulty_transcript_is_exported_exactly_but_a_conversion_or_a_view_is_repaired(run):
    chat = [user("Q"), assistant(None, tool_calls=[chat_call("a")]), user("Stop")]
    assert printed(run(chat, "--to", "openai_chat")) == chat
    assert "has no result" in run(chat, "--to", "anthropic").stdout
    store = ["--store", "t.db"]
    assert CliRunner().invoke(cli, ["threads", "import", "a", "chat", *store]).exit_code == 0
    export = ["threads", "export", "a", *store, "--to", "openai_chat"]
    assert printed(CliRunner().invoke(cli, export)) == chat
    assert (
        "has no result" in CliRunner().invoke(cli, [*export, "--component", "keeper.wasm"]).stdout
    )
