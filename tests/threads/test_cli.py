import json

import pytest
from click.testing import CliRunner

from haymow import Message, Threads, Usage
from haymow.cli._group import cli
from haymow.threads._stores._sql import SqlStore
from support import guests
from support.stores import restore, run_sql, tables

CHAT = [
    {"role": "user", "content": "Is the hay dry?"},
    {"role": "assistant", "content": "Not yet."},
    {"role": "user", "content": "And now?"},
]


@pytest.fixture
def run(path):
    def run(*arguments, input=None, status=0, store=path):
        text = None if input is None else json.dumps(input)
        environment = {"HAYMOW_STORE": str(store)}
        result = CliRunner().invoke(
            cli, ["threads", *arguments], input=text, env=environment, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def moody(tmp_path):
    file = tmp_path / "moody.wasm"
    file.write_bytes(guests.moody())
    return str(file)


def test_a_transcript_goes_in_and_comes_out_the_same(run, location):
    where = ["--store", location, "--scope", "ada"]
    assert "Stored 3 messages" in run("import", "hay", *where, input=CHAT).stderr
    assert json.loads(run("export", "hay", *where, "--to", "openai_chat").stdout) == CHAT
    listed = json.loads(run("list", *where, "--json").stdout)
    assert (listed["id"], listed["scope"], listed["length"]) == ("hay", "ada", 3)
    assert run("list", "--store", location).stdout == ""
    run("delete", "hay", *where)
    assert run("list", *where).stdout == ""


def test_the_default_export_loses_nothing_of_a_message(run, threads):
    messages = [Message.user("a\0", labels=["outside"], principal="ada", extra={"x": [1]})]
    threads.open("a", create=True).extend(messages)
    run("import", "b", input=json.loads(run("export", "a").stdout))
    assert (threads.open("b").history(), threads.open("b").labels()) == (messages, ["outside"])


def test_an_existing_thread_is_changed_only_on_request(run, threads):
    run("import", "hay", input=CHAT)
    assert "--append" in run("import", "hay", input=CHAT, status=2).stderr
    run("import", "hay", "--append", input=CHAT)
    assert len(threads.open("hay").history()) == 6
    run("import", "hay", "--replace", input=CHAT[:1])
    assert len(threads.open("hay").history()) == 1


def test_append_adds_to_a_thread_that_a_rival_has_just_made(run, threads, monkeypatch):
    create = SqlStore.create

    def create_second(store, *arguments):
        create(store, *arguments)
        return create(store, *arguments)

    monkeypatch.setattr(SqlStore, "create", create_second)
    run("import", "hay", "--append", input=CHAT)
    assert len(threads.open("hay").history()) == 6


def test_a_refused_import_names_the_message_and_leaves_no_thread(run, threads, moody):
    refused = [*CHAT, {"role": "user", "content": "!"}]
    result = run("import", "hay", "--component", moody, input=refused, status=1)
    assert "stdin, message 4" in result.stderr
    assert list(threads.list()) == []


def test_show_marks_what_a_component_leaves_out(run):
    run("import", "hay", input=CHAT)
    assert run("show", "hay").stdout.splitlines()[1].split() == ["assistant", "Not", "yet."]
    window = ["--component", "window", "--env", "MAX_MESSAGES=1"]
    lines = run("show", "hay", *window).stdout.splitlines()
    assert ["dropped" in line for line in lines[:3]] == [True, True, False]
    assert json.loads(run("export", "hay", *window, "--to", "openai_chat").stdout) == CHAT[2:]


def test_export_works_when_a_policy_cannot_replay_the_thread(run, moody):
    run("import", "hay", input=[{"role": "user", "content": "#"}])
    assert "stored message 0" in run("show", "hay", "--component", moody, status=1).stderr
    assert len(json.loads(run("export", "hay").stdout)) == 1


def test_stored_text_cannot_steer_the_terminal_or_forge_a_row(run, threads):
    id = "a\x1b]0;x\x07\nforged"
    threads.open(id, create=True).push(Message.user("\x1b]0;x\x07"))
    assert len(run("list").stdout.splitlines()) == 2
    for arguments in (["list"], ["list", "--json"], ["show", id], ["export", id], ["delete", id]):
        assert "\x1b" not in run(*arguments).output


def test_at_shows_the_thread_as_it_was(run):
    run("import", "hay", input=CHAT)
    assert "And now?" not in run("show", "hay", "--at", "2").stdout
    assert "no messages yet" in run("show", "hay", "--at", "0").stderr
    window = ["--component", "window", "--env", "MAX_MESSAGES=2", "--to", "openai_chat"]
    assert json.loads(run("export", "hay", "--at", "2", *window).stdout) == CHAT[:2]


def test_purge_deletes_what_its_dry_run_lists(run, threads, path):
    for scope, id in [("", "a"), ("ada", "old\tone"), ("ada", "new"), ("eve\n", "a")]:
        threads.open(id, scope=scope, create=True)
    backdate = """replace(header, '"updated":"20', '"updated":"19')"""
    run_sql(str(path), f"UPDATE haymow_threads SET header = {backdate} WHERE id <> 'new'")
    assert run("scopes").stdout == "\nada\neve\\n\n"
    dry = run("purge", "--older-than", "90d", "--scope", "ada", "--dry-run")
    assert (dry.stdout, dry.stderr) == ("ada\told\\tone\n", "Would delete 1 thread.\n")
    assert run("purge", "--scope", "").stderr == "Deleted 1 thread.\n"
    assert run("purge", "--older-than", "1.5h").stderr == "Deleted 2 threads.\n"
    assert run("scopes", "--json").stdout == '"ada"\n'


@pytest.mark.parametrize("by_hand", [False, True])
def test_reading_leaves_an_old_store_for_migrate_or_the_sql_that_it_prints(run, location, by_hand):
    restore(location)
    before = tables(location)
    id = json.loads(run("list", "--scope", "ada", "--json", store=location).stdout)["id"]
    for command in ("show", "export"):
        run(command, id, "--scope", "ada", "--component", "window", store=location)
    run("purge", "--older-than", "0s", "--dry-run", store=location)
    script = run("migrate", "--dry-run", store=location).stdout
    assert tables(location) == before
    if by_hand:
        run_sql(location, script)
    else:
        assert "Migrated" in run("migrate", store=location).stderr
    assert "up to date" in run("migrate", store=location).stderr


@pytest.mark.parametrize(
    "command",
    [
        ["list"],
        ["show", "a"],
        ["export", "a"],
        ["delete", "a"],
        ["purge", "--scope=a"],
        ["migrate"],
    ],
)
def test_a_misspelt_store_is_not_created(run, path, command):
    assert "no haymow store at" in run(*command, status=2).stderr
    assert not path.exists()
    path.touch(0o644)
    before = path.stat().st_mode
    assert "no haymow store at" in run(*command, status=2).stderr
    assert (path.read_bytes(), path.stat().st_mode) == (b"", before)


@pytest.mark.slow
def test_looking_into_a_database_creates_no_tables(run, url):
    for _ in range(2):
        assert "no haymow store at" in run("list", store=url, status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["show", "b"], "no thread 'b'"),
        (["delete", "hay", "--scope", "eve"], "no thread 'hay' of scope 'eve'"),
        (["show", "hay", "--at", "1"], "has 0 messages"),
        (["purge"], "--scope, --older-than or both"),
        (["purge", "--older-than", "90"], "a number and a unit"),
        (["purge", "--older-than", "3mo"], "m for minutes"),
        (["show", ""], "cannot be empty"),
        (["list", "--scope", "x" * 2000], "1,024 bytes"),
        (["import", "hay", "--store", ":memory:"], "keeps nothing"),
        (["show", "hay", "--env", "A=1"], "need --component"),
        (["import", "hay", "--append", "--replace"], "not both"),
        (["import", "b", "missing.json"], "missing.json"),
    ],
)
def test_a_mistake_gets_a_sentence(run, path, arguments, words):
    with Threads(path) as threads:
        threads.open("hay", create=True)
    assert words in run(*arguments, status=2).stderr


def test_show_lists_the_calls_and_erase_reads_its_text_from_stdin(tmp_path):
    path = tmp_path / "calls.db"
    with Threads(path) as threads:
        thread = threads.open("t", create=True)
        thread.push(Message.user("It is hunter2!"))
        thread.call().finish(Message.assistant("Noted."), usage=Usage(2000, 1500, 7, "big\x1b[2J"))

    def run(*words, **options):
        return CliRunner().invoke(cli, ["threads", *words, "t", "--store", str(path)], **options)

    heading, row = run("show", "--calls").stdout.splitlines()
    cells = dict(zip(heading.split()[2:], row.split()[3:], strict=True))
    assert [cells[it] for it in ("INPUT", "CACHED", "OUTPUT", "EDITS")] == [
        "2,000",
        "75%",
        "7",
        "0",
    ]
    assert "\x1b" not in row
    assert "1 message of" in run("erase", input="hunter2!\r\n".encode("utf-16")).stderr
    assert "It is [erased]" in run("show").stdout
    assert run("erase", input="").exit_code == 2


def test_erase_with_no_id_takes_every_thread_of_the_scope_and_no_other(tmp_path):
    path = tmp_path / "calls.db"
    with Threads(path) as threads:
        ada, bob = threads.create(scope="ada"), threads.create(scope="bob")
        for thread in ada, bob:
            thread.push(Message.user("It is hunter2!"))
        fork = ada.fork()
        words = ["threads", "erase", "--scope", "ada", "--store", str(path)]
        missed = CliRunner().invoke(cli, [*words[:2], *words[4:]], input="hunter2!")
        assert (missed.exit_code, "--scope names one" in missed.stderr) == (1, True)
        assert "2 messages of the scope" in CliRunner().invoke(cli, words, input="hunter2!").stderr
        texts = [it.history()[0].text for it in (ada, fork, bob)]
    assert texts == ["It is [erased]", "It is [erased]", "It is hunter2!"]
