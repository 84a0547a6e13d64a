"""`haymow compare`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import haymow
from haymow import Threads
from haymow.cli._group import cli
from haymow.formats import openai_chat
from support import guests, logs
from support.corpus import assistant, user
from support.recordings import CONVERSATION

EXAMPLE = Path(__file__).parents[2] / "examples/haymaking.jsonl"
KEEPER = ["--policy", "my keeper.wasm"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HAYMOW_STORE", raising=False)
    Path("my keeper.wasm").write_bytes(guests.keeper())
    Path("moody.wasm").write_bytes(guests.moody())
    Path("logs").mkdir()
    Path("logs/many.jsonl").write_text(logs.lines([{"messages": CONVERSATION}] * 2))
    Path("logs/codex.jsonl").write_text(logs.lines(logs.CODEX), "utf-8")


def compare(*arguments, **options):
    command = ["compare", *map(str, arguments)]
    return CliRunner().invoke(cli, command, catch_exceptions=False, **options)


def measured(*arguments, **options):
    result = compare(*arguments, "--json", "-", **options)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_the_table_has_each_policy_and_says_what_it_cannot_show():
    result = compare("logs", *KEEPER, "--json", "out.json", "--html", "out.html")
    assert (result.exit_code, result.stderr) == (0, "")
    headings, baseline, keeper, *rest = result.stdout.splitlines()
    assert " ".join(headings.split()) == "Policy Tokens Cached Cost Peak Recall Quotes Task Repairs"
    assert keeper.split()[2:] == baseline.split()[2:]
    assert keeper.startswith("my keeper.wasm ")
    for said in ("3 conversations, 8 model calls", "held fixed", "is ideal", "No summariser ran"):
        assert said in " ".join(rest)
    assert json.loads(Path("out.json").read_text())["policies"][0]["relative_cost"] == 1
    assert Path("out.html").read_text("utf-8").startswith("<!doctype html>")


@pytest.mark.slow
def test_a_policy_is_compared_with_itself_under_other_settings():
    names = ["window", "window MAX_TOKENS=100000", "window  MAX_TOKENS=100000 MAX_MESSAGES=6"]
    policies = [word for name in names for word in ("--policy", name)]
    found = measured(EXAMPLE, *policies, "--env", "MAX_TOKENS=4000")["policies"]
    assert [policy["name"] for policy in found] == names
    budgeted, roomy, short = found
    assert (roomy["relative_cost"], roomy["recall"]) == (1, 1)
    assert short["recall"] < budgeted["recall"] < 1
    assert short["peak_tokens"] < budgeted["peak_tokens"] <= 4000


def test_stdin_and_prices_are_taken():
    prices = ["--prices", "gpt-4o", "--cache-write", "2"]
    found = measured("-", *KEEPER, *prices, input=json.dumps(CONVERSATION))
    assert (found["calls"], found["cache_read"], found["cache_write"]) == (3, 0.5, 2)
    assert "Input $" in compare("logs", *KEEPER, *prices).stdout


def test_stored_threads_give_what_their_files_do():
    with Threads("a.db", component="my keeper.wasm") as threads:
        for scope in ("ada", "ada", "bob"):
            threads.create(scope=scope).extend(openai_chat.decode(CONVERSATION))
    expected = measured("logs/many.jsonl", *KEEPER)
    assert measured("--store", "a.db", "--scope", "ada", *KEEPER) == expected
    assert measured("--scope", "ada", *KEEPER, env={"HAYMOW_STORE": "a.db"}) == expected
    assert measured("logs/many.jsonl", *KEEPER, env={"HAYMOW_STORE": "a.db"}) == expected
    assert "no threads in the empty scope" in compare("--store", "a.db", *KEEPER).stderr


def test_what_a_folder_holds_besides_is_skipped_aloud():
    for number in range(12):
        Path(f"logs/{number}.json").write_text('{"\\u001b[2J": 1}')
    result = compare("logs", *KEEPER)
    assert result.exit_code == 0
    assert "Skipped as unreadable: 12." in " ".join(result.stdout.split())
    assert f"Warning: Skipped {Path('logs/0.json')}, line 1: found an object" in result.stderr
    assert result.stderr.endswith("Skipped 2 more. --json lists them all.\n")
    assert "\x1b" not in result.stderr
    assert compare("logs/0.json", "logs/many.jsonl", *KEEPER).exit_code == 2


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ([], "Name a transcript file or a folder"),
        (["gone"], "'gone' does not exist"),
        (["--store", "gone.db"], "gone.db"),
        (["logs", "--scope", "ada"], "--scope needs --store"),
        (["logs", "--policy", "gone.wasm"], "gone.wasm was not found"),
        (["logs", "--prices", "no-such"], "no price for the model 'no-such'"),
        (["logs", "--tokenizer", "no-such"], "no tokenizer for 'no-such'"),
        (["logs", "--cache-ttl", "-1"], "must be 0 seconds or more"),
        (["logs", "--cache-read", "-1"], "must be 0 or more"),
        (["logs", "--cache-write", "nan"], "must be more than 0"),
        (["logs", "--html", "gone/r.html"], "no folder 'gone'"),
        (["--json", "logs/many.jsonl", "logs/codex.jsonl"], "holds a transcript"),
        (["logs", "--json", "out", "--html", "./out"], "'./out' is named twice"),
    ],
)
def test_a_wrong_call_is_refused_and_changes_no_file(arguments, error):
    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = files()
    result = compare(*arguments, *KEEPER)
    assert (result.exit_code, result.stdout) == (2, "")
    assert error in result.stderr
    assert files() == before


def test_the_store_that_is_read_is_never_written_over():
    with Threads("agent.db", component="my keeper.wasm") as threads:
        threads.create().extend(openai_chat.decode(CONVERSATION))
    result = compare("--store", "agent.db", *KEEPER, "--json", "agent.db")
    assert (result.exit_code, "named twice" in result.stderr) == (2, True)
    assert measured("--store", "agent.db", *KEEPER)["calls"] == 3


def test_its_own_output_can_be_written_again():
    for _ in range(2):
        assert compare("logs", *KEEPER, "--json", "a.json", "--html", "a.html").exit_code == 0


def test_a_policy_that_refuses_a_message_exits_with_one():
    Path("bad.jsonl").write_text(logs.lines([user("Hi"), user("! no"), assistant("Oh")]))
    result = compare("bad.jsonl", *KEEPER, "--policy", "moody.wasm")
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("Error: The policy moody.wasm failed at bad.jsonl, line 2: ")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a pseudo-terminal")
def test_a_terminal_is_shown_progress():
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as reader, open(terminal, "wb", buffering=0) as writer:
        command = [sys.executable, "-m", "haymow", "compare", "logs", *KEEPER]
        subprocess.check_output(command, stderr=writer, env=os.environ | {"TERM": "xterm"})
        writer.write(b"THE END")
        shown = b""
        while b"THE END" not in shown:
            shown += reader.read(4096)
    assert b"3 done" in shown


def test_only_the_report_needs_plotly_and_says_so_before_a_policy_is_loaded(monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly.offline", None)
    assert measured("logs", *KEEPER)["conversations"] == 3
    result = compare("logs", "--policy", "gone.wasm", "--html", "out.html")
    assert result.exit_code == 2
    assert "haymow[compare]" in result.stderr
    with pytest.raises(ImportError, match=r"haymow\[compare\]"):
        haymow.compare("logs", ["gone.wasm"], html="out.html")
    assert not Path("out.html").exists()
