import itertools
import json
import os
import stat
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest

from haymow import (
    Blob,
    Link,
    Message,
    Opaque,
    Reasoning,
    Resource,
    Role,
    StoreError,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Tools,
)
from haymow.threads import Threads
from haymow.threads._thread import read_state, write_state
from support.stores import restore, run_sql

# What the dumps hold. Neither they nor this list may ever change: users have such files.
DUMPED = [
    Message.system("Be brief.", Tools(tools=[Tool(name="probe", input_schema={"type": "object"})])),
    Message.user("Is it dry? \U0001f33e\0", principal="ada", labels=["outside"]),
    Message.user(
        Text(text="See:", extra={"anthropic": {"cache_control": {"type": "ephemeral"}}}),
        Blob(data=b"\x89PNG\xff\xfe", mime_type="image/png"),
        Blob(data=b""),
        Link(uri="urn:barn:1"),
        Resource(uri="urn:barn:2", text="north"),
        Resource(data=b"\0"),
        Opaque(),
    ),
    Message.assistant(
        Reasoning(text="Measure."),
        ToolCall(id="c1", name="probe", arguments='{"depth": 1.50}'),
        ToolCall(name="probe"),
    ),
    Message.tool(
        ToolResult(call_id="c1", name="probe", content="22%", structured={"wet": 0.22}),
        ToolResult(is_error=True),
    ),
    Message.assistant("Wait.", final=False),
    Message.assistant("Not yet.", extra={"openai_chat": {"refusal": None}}),
    Message(role="unknown", content=[], final=True),
]


def test_a_dump_of_version_1_opens_and_can_be_written_to(location):
    restore(location)
    with Threads(location) as threads:
        [info] = threads.list(scope="ada")
        assert (info.id, info.length, info.revision) == ("50%\0", len(DUMPED), 3)
        assert datetime(2026, 1, 1, tzinfo=UTC) < info.created_at < info.updated_at
        thread = threads.open("50%\0", scope="ada")
        assert thread.history() == thread.messages() == DUMPED
        assert thread.labels() == ["outside", "popped"]
        assert thread.metadata == {"title": "Hay"}
        assert read_state(thread) == (4, {"tasks": ["bale"]})
        assert thread.push(Message.user("And now?"), if_revision=3) == 4
        # The dump had a thread of this name, which was deleted at revision 1.
        assert threads.open("deleted", create=True).revision == 2


def test_what_is_written_today_is_still_version_1(location, tmp_path):
    dumped = str(tmp_path / "dumped.db")
    restore(dumped)
    with Threads(location) as threads:
        threads.open("50%\0", scope="ada", create=True).extend(DUMPED)
    for query in (
        "SELECT position, message FROM haymow_messages ORDER BY position",
        "SELECT scope, id, length FROM haymow_threads",
        "SELECT format FROM haymow_store",
    ):
        assert run_sql(location, query, fetch=True) == run_sql(dumped, query, fetch=True)
    [(ours,)], [(theirs,)] = (
        run_sql(where, "SELECT header FROM haymow_threads", fetch=True)
        for where in (location, dumped)
    )
    assert json.loads(ours).keys() - {"secret"} == json.loads(theirs).keys()


def test_every_spelling_of_a_plain_text_reads_back_as_the_model_reads_it(path, threads):
    details = [{}, {"labels": ["x"]}, {"principal": ""}, {"extra": {"a": 1}}]
    messages = [
        Message(role=role, content=content, final=final, **detail)
        for role, final, detail in itertools.product(Role, [False, True], details)
        for content in ("", Reasoning(text="a"), Text(text="a", extra={"b": 1}))
    ]
    thread = threads.create()
    thread.extend(messages)
    rows = run_sql(str(path), "SELECT message FROM haymow_messages ORDER BY position", fetch=True)
    assert thread.history() == [Message.model_validate_json(row) for (row,) in rows] == messages


def test_a_newer_version_is_refused_untouched(location):
    restore(location)
    run_sql(location, "UPDATE haymow_store SET format = 2")
    before = Path(location).read_bytes() if os.path.exists(location) else None
    with pytest.raises(StoreError, match=r"version 2 of the stored format.*Upgrade haymow"):
        Threads(location)
    assert before is None or Path(location).read_bytes() == before


def test_a_newer_thread_is_refused_untouched(path):
    restore(str(path))
    with Threads(path) as threads:
        thread = threads.open("50%\0", scope="ada")
        run_sql(str(path), """UPDATE haymow_threads SET header = '{"format":2}'""")
        for attempt in (
            thread.messages,
            thread.clear,
            lambda: write_state(thread, 0, if_version=4),
        ):
            with pytest.raises(StoreError, match="version 2 of the stored format"):
                attempt()
    assert run_sql(str(path), "SELECT length FROM haymow_threads", fetch=True) == [(len(DUMPED),)]


@pytest.fixture
def thread(location):
    with Threads(location, max_open=0) as threads:
        thread = threads.open("a", scope="ada", create=True)
        thread.extend(Message.user(text) for text in "abcd")
        yield thread


def test_a_damaged_message_is_named_and_never_skipped(location, thread):
    valid = '{"role":"user","content":"x"}'
    damages = ["'{\"role\":'", "''", "'null'", '\'{"role":"goat"}\'', f"'{valid},{valid}'"]
    if os.path.exists(location):
        damages += ["CAST(x'22ff22' AS TEXT)", "x'00ff'", "7"]
    for damage in damages:
        run_sql(location, f"UPDATE haymow_messages SET message = {damage} WHERE position = 2")
        for read in (thread.messages, thread.history, lambda: thread.history(limit=2)):
            with pytest.raises(StoreError, match=r"Message 2 of thread 'a' .* is damaged"):
                read()
    assert thread.pop() == Message.user("d")
    with pytest.raises(StoreError, match="Message 2"):
        thread.pop()
    thread.clear()
    assert thread.messages() == []


def test_a_missing_message_is_named(location, thread):
    for position in (3, 1, 0):
        run_sql(location, f"DELETE FROM haymow_messages WHERE position = {position}")
        with pytest.raises(StoreError, match=rf"thread 'a'.*message {position} is missing"):
            thread.history()


def test_a_thread_with_a_damaged_header_or_state_is_named_and_can_be_deleted(location, thread):
    write_state(thread, 1, if_version=0)
    run_sql(location, "UPDATE haymow_states SET state = '{'")
    with pytest.raises(StoreError, match="The state of thread 'a'"):
        read_state(thread)
    with Threads(location) as threads:
        for damage in ("replace(header, '[]', '[1]')", "'{\"format\":1}'", "'[]'", "'{'"):
            run_sql(location, f"UPDATE haymow_threads SET header = {damage}")
            for read in (thread.labels, lambda: list(threads.list(scope="ada"))):
                with pytest.raises(StoreError, match="The header of thread 'a'"):
                    read()
        threads.delete("a", scope="ada")
        assert list(threads.list(scope="ada")) == []


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE haymow_threads SET id = '%ff' WHERE id = 'b'",
        "UPDATE haymow_threads SET length = 0",
        "UPDATE haymow_threads SET length = 1",
        "UPDATE haymow_threads SET revision = 'x'",
        "UPDATE haymow_threads SET header = replace(header, 'Hay', CAST(x'ff' AS TEXT))",
        """UPDATE haymow_threads SET header = replace(header, '"Hay"', 'NaN')""",
        "UPDATE haymow_states SET state = CAST(x'22ff22' AS TEXT)",
        "UPDATE haymow_states SET version = 'x'",
        "UPDATE haymow_store SET first_revision = 'x'",
        "DELETE FROM haymow_store",
    ],
)
def test_damage_in_any_other_column_is_a_store_error_too(path, threads, damage):
    thread = threads.open("a", create=True, metadata={"title": "Hay"})
    thread.extend([Message.user("a"), Message.user("b")])
    write_state(thread, 1, if_version=0)
    threads.open("b", create=True)
    run_sql(str(path), damage)
    with pytest.raises(StoreError, match="is damaged"):  # noqa: PT012
        list(threads.list())
        thread.fork()
    with suppress(StoreError):
        threads.delete("a")


def test_the_deepest_and_largest_json_that_is_accepted_can_be_read_again(threads):
    value = [-(2**13_999), 5e-324, 0.1 + 0.2, 1e308]
    for _ in range(98):
        value = [value]
    message = Message.tool(ToolResult(content=Text(text="", extra={"a": value})))
    thread = threads.create(metadata={"a": value})
    thread.push(message)
    write_state(thread, [value], if_version=0)
    assert (thread.history(), thread.metadata) == ([message], {"a": value})
    assert read_state(thread)[1] == [value]


@pytest.mark.parametrize("content", [b"x", b"my notes\n" * 500, None])
def test_a_file_that_is_not_ours_is_named_and_untouched(path, content):
    if content is None:
        run_sql(str(path), "CREATE TABLE invoices (total)")
    else:
        path.write_bytes(content)
    before = path.read_bytes(), path.stat().st_mode
    with pytest.raises(StoreError, match=r"agent\.db.*not a haymow store"):
        Threads(path)
    assert (path.read_bytes(), path.stat().st_mode) == before
    assert list(path.parent.iterdir()) == [path]


def test_a_file_that_was_cut_short_is_named(path):
    with Threads(path) as threads:
        threads.open("a", create=True).extend(Message.user("x" * 999) for _ in range(200))
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(StoreError, match=r"agent\.db.*malformed"), Threads(path) as threads:
        threads.open("a").history()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file modes")
@pytest.mark.parametrize("exists", [False, True])
def test_only_its_owner_can_read_the_file_or_its_log(path, exists):
    if exists:
        path.touch(0o644)
    with Threads(path) as threads:
        threads.create()
        modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()}
    assert modes == dict.fromkeys(["agent.db", "agent.db-wal", "agent.db-shm"], 0o600)


def test_sqlite_syncs_its_log_on_every_commit(threads):
    writer = threads._store._writer
    assert writer.query("PRAGMA journal_mode") + writer.query("PRAGMA synchronous") == [
        ("wal",),
        (2,),
    ]


def test_a_deleted_thread_leaves_nothing_in_the_file(path):
    with Threads(path) as threads:
        thread = threads.open("needle", scope="needle", create=True, metadata={"a": "needle"})
        thread.push(Message.user("needle " * 5000))
        write_state(thread, "needle", if_version=0)
    with Threads(path) as threads:
        threads.delete("needle", scope="needle")
    assert b"needle" not in path.read_bytes()
