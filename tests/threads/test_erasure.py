"""What is removed from a thread leaves the store's files too."""

import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

import haymow
from haymow import Blob, Message, Reasoning, Threads, Tool, ToolCall, ToolResult
from haymow.threads import read_state, write_state
from haymow.threads._journal import Journal
from support.stores import tables

SECRET = "madeUp1!Xy"
# Another process reads the files, since closing one here would drop SQLite's locks on it.
SEARCH = """
import pathlib, sys
files = pathlib.Path(sys.argv[1]).iterdir()
print(*[file.name for file in files if sys.argv[2].encode() in file.read_bytes()])
"""


def holders(folder, text=SECRET):
    return subprocess.check_output([sys.executable, "-c", SEARCH, folder, text], text=True).split()


@pytest.mark.parametrize(
    "remove",
    [
        lambda threads, thread: thread.replace(thread.history()[:1]),
        lambda threads, thread: thread.pop(),
        lambda threads, thread: thread.clear(),
        lambda threads, thread: threads.delete(thread.id),
        lambda threads, thread: threads.purge(scope=""),
        lambda threads, thread: thread.erase(SECRET),
    ],
    ids=["replace", "pop", "clear", "delete", "purge", "erase"],
)
def test_removed_text_is_in_none_of_a_running_services_files(tmp_path, remove):
    with Threads(tmp_path / "agent.db") as threads:
        thread = threads.create()
        thread.extend([Message.user("Hello"), Message.user("hay " * 3000 + SECRET)])
        assert holders(tmp_path)
        remove(threads, thread)
        assert holders(tmp_path) == []


def test_a_long_reader_only_delays_it(tmp_path):
    path = tmp_path / "agent.db"
    with Threads(path) as threads, closing(sqlite3.connect(path, isolation_level=None)) as reader:
        thread = threads.create()
        thread.push(Message.user(SECRET))
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM haymow_messages").fetchall()
        assert thread.pop().text == SECRET
        assert holders(tmp_path)
        reader.execute("COMMIT")
        deadline = time.monotonic() + 60
        while holders(tmp_path) and time.monotonic() < deadline:
            time.sleep(0.1)
        assert holders(tmp_path) == []


@pytest.mark.parametrize("secret", [SECRET, 'Pä"ss\\word/1', "90817263"])
def test_erase_takes_a_text_out_of_all_that_is_stored_and_leaves_the_rest(location, secret):
    compact = haymow.load("compact", env={"MAX_TOKENS": 1500}, sandbox=False)
    asked = []

    def summarise(messages):
        asked.append(messages)
        return f"The gate sticks. The password is {secret}."

    with Threads(location, component=compact, model=summarise) as threads:
        thread = threads.create(metadata={"title": f"About {secret}"})
        write_state(thread, {"notes": [secret, "kept"]}, if_version=0)
        data = {"password": int(secret) if secret.isdigit() else secret}
        leaks = [
            Message.user(f"It is {secret}.", labels=[secret], principal=secret),
            Message.assistant(ToolCall(id="c", name="log_in", arguments=json.dumps(data))),
            Message.tool(
                ToolResult(
                    call_id="c", content=json.dumps({"out": json.dumps(data)}), structured=data
                )
            ),
            Message.user(
                Blob(data=secret.encode(), mime_type="text/plain"), extra={"a": {"user_id": secret}}
            ),
        ]
        others = [Message.user(f"{n}: " + "the hay is dry. " * 30) for n in range(15)]
        thread.extend([*leaks, *others])
        tools = [Tool(name="log_in", description=f"Use {secret}.")]
        thread.call(instructions=f"Use {secret}.", tools=tools).finish(Message.assistant("Done."))
        summaries, records = len(asked), thread.calls()

        assert (thread.erase(secret), thread.erase(secret)) == (len(leaks), 0)
        history = thread.history()
        assert history[len(leaks) : -1] == others
        assert history[1].calls[0].args == {"password": "[erased]"}
        assert history[3].content[0].data == b"[erased]"
        assert "The gate sticks. The password is [erased]." in repr(thread.messages())
        assert (len(asked), thread.calls()) == (summaries, records)
        assert read_state(thread)[1] == {"notes": ["[erased]", "kept"]}
    assert secret[-6:] not in str(tables(location))


def test_an_erasure_drops_the_thinking_that_was_bound_to_the_old_text():
    thinking = Reasoning(text="Hm.", extra={"anthropic": {"signature": "c2ln"}})
    with Threads(":memory:", component=haymow.load("window", sandbox=False)) as threads:
        thread = threads.create()
        thread.push(Message.user(SECRET))
        thread.call().finish(Message.assistant(thinking, "Noted."))
        thread.push(Message.user("Thanks."))
        thread.erase(SECRET)
        thread.pop()
        assert [it.at for it in thread.calls()] == [1]
        assert thread.messages() == [Message.user("[erased]"), Message.assistant("Noted.")]
        with pytest.raises(ValueError, match="4 characters or more"):
            thread.erase("")


@pytest.mark.parametrize(
    "spelling", [r"admin\u0026r\/é x", "admin%26r%2F%C3%A9+x", "admin&amp;r&#47;&#xE9; x"]
)
def test_erase_finds_a_text_that_was_escaped_within_another(threads, spelling):
    thread, call = threads.create(), ToolCall(name="admin_login")
    thread.extend([Message.user(f'HTTP 200\n{{"pw":"{spelling}"}}'), Message.assistant(call)])
    assert (thread.erase("admin&r/é x"), thread.erase("admin")) == (1, 0)
    assert thread.history()[0].text == 'HTTP 200\n{"pw":"[erased]"}'


def test_a_fork_that_an_erasure_overtakes_copies_the_erased_thread(tmp_path, monkeypatch):
    create_copy = Journal.create_copy

    def after_an_erasure(*arguments, **options):
        monkeypatch.undo()
        thread.erase(SECRET)
        return create_copy(*arguments, **options)

    with Threads(tmp_path / "a.db") as threads:
        thread = threads.create()
        thread.push(Message.user(f"It is {SECRET}"))
        monkeypatch.setattr(Journal, "create_copy", after_an_erasure)
        assert [it.text for it in thread.fork().history()] == ["It is [erased]"]


@pytest.mark.parametrize("stack", [["window"], ["redact", "window"]])
def test_no_tool_gets_the_gap_in_place_of_an_erased_text(stack):
    write = Message.assistant(ToolCall(name="write", arguments={"text": "PIN [erased]"}))
    with Threads(":memory:", component=haymow.load(stack, sandbox=False)) as threads:
        thread = threads.create()
        thread.extend([Message.user(f"PIN {SECRET}"), Message.user("Write PIN [erased]")])
        assert thread.call().revealed(write) == [write]

        thread.erase(SECRET)
        for each in thread, thread.fork(upto=1):
            with pytest.raises(haymow.WithheldError, match=r"write holds \[erased\]"):
                each.call().finish(write)
        assert thread.call().finish(Message.assistant("It is [erased]."))
