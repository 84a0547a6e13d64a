"""`haymow test`."""

import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from wasmtime import wat2wasm

from haymow.cli._group import cli
from haymow.conformance import CHECKS
from support.broken import CUT_AT_NUL, last
from support.guests import keeper


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def haymow_test(*arguments, binary=None):
    if binary is not None:
        Path("my ctx.wasm").write_bytes(binary)
        arguments = ("my ctx.wasm", *arguments)
    return CliRunner().invoke(cli, ["test", *arguments], catch_exceptions=False)


def test_a_pass_exits_with_0_and_has_no_colour_in_a_pipe():
    done = haymow_test("--only", "history.new,content.roles", binary=keeper())
    assert done.exit_code == 0
    assert done.stdout.splitlines() == [
        "my ctx.wasm: interface 0.0.65, profile lossless, seed 0",
        "",
        "  pass        history.new",
        "  pass        content.roles",
        "",
        "2 passed.",
    ]


def test_the_printed_command_repeats_the_failure():
    flags = ("--env", "A=b c", "--timeout", "5", "--memory", "200MiB", "--mount", "/d=.")
    first = haymow_test("--only", "content.u*", *flags, binary=keeper(push=CUT_AT_NUL))
    command = first.stdout.partition("To repeat:\n")[2].splitlines()[0]
    again = haymow_test(*shlex.split(command)[2:])
    assert (first.exit_code, again.exit_code, again.stdout) == (1, 1, first.stdout)


def test_strict_makes_a_should_fail():
    flags, guest = ("--only", "view.system", "--profile", "subsequence"), keeper(messages=last(6))
    lenient = haymow_test(*flags, binary=guest)
    assert (lenient.exit_code, "1 SHOULD not met" in lenient.stdout) == (0, True)
    assert haymow_test(*flags, "--strict", binary=guest).exit_code == 1


def test_a_wrong_export_reaches_the_junit_file():
    done = haymow_test("--junit", "out/junit.xml", binary=keeper(exported_as="acme:x/y@1.0.0"))
    root = ElementTree.parse("out/junit.xml").getroot()
    assert (done.exit_code, root.get("tests"), root.get("failures")) == (1, str(len(CHECKS)), "1")
    assert root.find("testsuite/testcase[failure]").get("name") == "interface.exports"


def test_json_on_stdout_is_all_that_stdout_has():
    done = haymow_test("--only", "interface", "--json", "-", binary=keeper())
    assert json.loads(done.stdout)["ok"]
    assert "3 passed" in done.stderr


@pytest.mark.parametrize("binary", [b"", b"text", bytes(wat2wasm("(module)")), keeper()[:-9]])
def test_what_is_no_component_exits_with_2(binary):
    done = haymow_test(binary=binary)
    assert (done.exit_code, done.stdout) == (2, "")
    assert done.stderr.startswith("Error: my ctx.wasm ")


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        ("absent.wasm",),
        ("in-memory", "--only", "nothing"),
        ("in-memory", "--json", "a", "--junit", "a"),
        ("in-memory", "--inner", "in-memory"),
    ],
)
def test_a_wrong_call_exits_with_2(arguments):
    assert haymow_test(*arguments).exit_code == 2


def test_list_needs_no_component():
    lines = haymow_test("--list").stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [[check.id, check.level] for check in CHECKS]
