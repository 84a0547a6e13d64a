"""Stacks as lists, their settings and identity, and the names of components."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import haymow
from haymow import Limits, LoadError, Message, Mount, conformance
from haymow._builtins import BUILT_INS
from haymow._loading import _names, _sources, split_stack
from haymow.host import stage_of
from support import guests
from support.described import described

FILTER, KEEPER = guests.passing_on(), guests.keeper()
HI = Message.user("Hi")


def settings_of(component):
    return [stage.grants.env for stage in stage_of(component).stack]


def identity(*arguments, **options):
    return stage_of(haymow.load(*arguments, **options)).identity


@pytest.fixture
def files(command, tmp_path):
    for name, binary in {"f.wasm": FILTER, "g.wasm": FILTER, "k.wasm": KEEPER}.items():
        (tmp_path / name).write_bytes(binary)


@pytest.mark.parametrize(
    "load",
    [
        lambda last: haymow.load([FILTER, FILTER, last]),
        lambda last: haymow.load((FILTER, haymow.load([FILTER, last]))),
        lambda last: haymow.load([FILTER, FILTER], inner=last),
        lambda last: haymow.load(FILTER, inner=[FILTER, last]),
    ],
)
def test_a_list_is_a_stack_with_the_outermost_first(load):
    component = load(guests.moody())
    with component.context() as context:
        context.push(HI)
        with pytest.raises(haymow.PushError, match="not today"):
            context.push(Message.user("!"))
        assert context.messages() == [HI]
    assert len(stage_of(component).stack) == 3


@pytest.mark.parametrize(
    ("stack", "complaint"),
    [
        (list, "stack is empty"),
        (lambda: [KEEPER, FILTER], "is a filter"),
        (lambda: [KEEPER, KEEPER], "Only a filter can stand in front"),
        (lambda: [haymow.load([FILTER, KEEPER]), KEEPER], "Only the last item"),
        (lambda: [FILTER, [KEEPER]], "not a list"),
    ],
)
def test_a_stack_that_cannot_work_says_why(stack, complaint):
    with pytest.raises(LoadError, match=complaint):
        haymow.load(stack())


def test_each_stage_gets_only_the_settings_that_it_declares(caplog):
    stack = [described(FILTER, "A", "B", complete=False), FILTER, described(KEEPER, "B", "C")]
    component = haymow.load(stack, env={"A": "1", "B": "2", "C": "3"})
    assert settings_of(component) == [{"A": "1", "B": "2"}, {}, {"B": "2", "C": "3"}]
    assert not caplog.messages


def test_a_loaded_stage_keeps_its_own_settings_and_is_not_changed():
    last = haymow.load(described(KEEPER, "A", "B"), env={"A": "own"})
    stack = haymow.load([FILTER, last], env={"A": "1", "B": "2"})
    assert settings_of(stack) == [{}, {"A": "own", "B": "2"}]
    assert settings_of(last) == [{"A": "own"}]


def test_a_value_that_a_loaded_stage_overrides_gets_a_warning_unless_another_reads_it(caplog):
    last = haymow.load(described(KEEPER, "A"), env={"A": "own"})
    haymow.load([FILTER, last], env={"A": "own"})
    haymow.load([described(FILTER, "A"), last], env={"A": "other"})
    assert not caplog.messages
    haymow.load([FILTER, last], env={"A": "other"})
    (warning,) = caplog.messages
    assert "was loaded with another A" in warning


def test_limits_and_mounts_that_no_stage_would_get_are_refused(tmp_path):
    loaded = haymow.load(KEEPER, limits=Limits(timeout=5))
    assert haymow.load(loaded, limits=Limits(timeout=5)).limits.timeout == 5
    with pytest.raises(LoadError, match="Give limits where it is loaded"):
        haymow.load(loaded, limits=Limits(timeout=1))
    with pytest.raises(LoadError, match="Give mounts where it is loaded"):
        haymow.load([loaded], mounts={"/data": tmp_path})


@pytest.mark.parametrize("source", [KEEPER, [KEEPER], described(KEEPER, "B", complete=False)])
def test_a_single_component_gets_every_setting_with_no_warning(source, caplog):
    assert settings_of(haymow.load(source, env={"A": "1"})) == [{"A": "1"}]
    assert not caplog.messages


WINDOW = described(KEEPER, "MAX_MESSAGES", "MAX_TOKENS")


@pytest.mark.parametrize(
    ("source", "inner", "name", "advice"),
    [
        (WINDOW, None, "MAX_MESAGES", "Did you mean MAX_MESSAGES?"),
        ([FILTER, WINDOW], None, "max_tokens", "Did you mean MAX_TOKENS?"),
        (WINDOW, None, "COLOUR", "The settings are MAX_MESSAGES, MAX_TOKENS."),
        ([FILTER, WINDOW], None, "COLOUR", "stack with inner=."),
        (described(FILTER), WINDOW, "MAX_TOKENS", "Name both in one stack."),
    ],
    ids=["typo", "case", "unlike any", "no description", "the inner one's"],
)
def test_a_setting_that_no_stage_will_read_gets_a_warning(source, inner, name, advice, caplog):
    haymow.load(source, inner=inner, env={name: "secret"})
    (warning,) = caplog.messages
    assert name in warning
    assert warning.endswith(advice)
    assert "secret" not in warning


def test_a_stack_is_pinned_stage_by_stage():
    first, second = (hashlib.sha256(binary).hexdigest() for binary in (FILTER, KEEPER))
    assert haymow.load([FILTER, KEEPER], sha256=[first, None]).sha256 == first
    with pytest.raises(LoadError, match=f"has the SHA-256 digest {second}"):
        haymow.load([FILTER, KEEPER], sha256=[first, first])
    with pytest.raises(LoadError, match="one digest for each"):
        haymow.load([FILTER, KEEPER], sha256=first)


def test_a_stacks_identity_is_its_code_settings_and_grants(tmp_path):
    outer, last = described(FILTER, "A"), described(KEEPER, "A", "B")
    different = [
        identity(last),
        identity([outer, last]),
        identity([outer, outer, last]),
        identity([outer, last], env={"B": "1"}),
        identity([outer, last], env={"B": "2"}),
        identity([outer, last], env={"A": "1"}),
        identity(outer, inner=last, env={"A": "1"}),
        identity([outer, last], limits=Limits(timeout=1)),
        identity([outer, last], mounts={"/a": tmp_path}),
        identity([outer, last], mounts={"/a": Mount(tmp_path, writable=True)}),
    ]
    assert len(set(different)) == len(different)
    assert identity(outer, inner=last, limits=Limits(timeout=10)) == different[1]
    assert identity(last, env={"A": "1", "B": "2"}) == identity(last, env={"B": "2", "A": "1"})


def test_another_process_finds_the_same_identity_under_other_names(files):
    script = "import haymow as h; print(h.host.stage_of(h.load(['f.wasm', 'k.wasm'])).identity)"
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.strip() == identity([FILTER, KEEPER])


@pytest.mark.parametrize(
    "words",
    [["f.wasm,g.wasm,k.wasm"], ["f.wasm", "--inner", "g.wasm", "--inner", "k.wasm"]],
    ids=["commas", "--inner twice"],
)
def test_the_command_line_stacks_in_order(command, files, words):
    assert json.loads(command("run", *words).stdout)[0]["content"][0]["text"] == "Hi"
    report = json.loads(command("test", *words, "--only", "history.new", "--json", "-").stdout)
    assert (report["component"], report["inner"]) == ("f.wasm", "g.wasm, k.wasm")
    assert set(words) <= set(report["results"][0]["command"].split())


def test_inspect_reports_on_each_stage(command, files):
    reports = json.loads(command("inspect", "f.wasm,k.wasm", "--json").stdout)
    assert [(it["name"], it["runnable"]) for it in reports] == [("f.wasm", True), ("k.wasm", True)]
    done = command("inspect", "k.wasm,f.wasm")
    assert (done.exit_code, "It is no filter" in done.stdout) == (1, True)


def test_a_comma_in_a_files_name_is_no_separator(command, files, tmp_path):
    (tmp_path / "f.wasm,v2.wasm").write_bytes(KEEPER)
    assert command("run", "f.wasm,v2.wasm").exit_code == 0
    assert split_stack("g.wasm,f.wasm,v2.wasm") == ["g.wasm", "f.wasm,v2.wasm"]
    assert split_stack("g.wasm, window") == ["g.wasm", "window"]


def test_a_stack_is_tested_under_its_loosest_profile():
    stack = [described(FILTER, profile="lossless"), described(KEEPER, profile="subsequence")]
    assert conformance.run(stack, only="history.new").profile == "subsequence"
    assert conformance.run(KEEPER, only="history.new").profile == "lossless"


@pytest.fixture
def built_ins(command, monkeypatch):
    """Tiny stand-ins, under an older name and a newer one."""
    monkeypatch.setattr(_names, "BUILT_INS", ("window", "compact"))
    monkeypatch.setattr(_sources, "read_built_in", lambda name: _sources.read(guests.moody()))
    return hashlib.sha256(guests.moody()).hexdigest()


@pytest.mark.parametrize(
    ("source", "has_file", "is_built_in"),
    [
        ("compact", False, True),
        ("compact", True, False),
        ("haymow:compact", True, True),
        ("window", True, True),
        ("./window", True, False),
        (Path("window"), True, False),
    ],
)
def test_only_an_older_built_in_wins_over_a_file(built_ins, source, has_file, is_built_in):
    for name in ("window", "compact") * has_file:
        Path(name).write_bytes(KEEPER)
    assert (haymow.load(source).sha256 == built_ins) == is_built_in


@pytest.mark.parametrize("verb", ["run", "inspect"])
@pytest.mark.parametrize(("name", "other"), [("window", "./window"), ("compact", "haymow:compact")])
def test_the_command_line_says_how_to_name_the_other(command, built_ins, verb, name, other):
    assert command(verb, name).stderr == ""
    Path(name).write_bytes(KEEPER)
    assert command(verb, name).stderr.endswith(f"write {other}\n")
    assert command(verb, other).stderr == ""


@pytest.mark.parametrize("sandbox", [True, False])
def test_load_warns_once_that_a_folder_hides_a_built_in(tmp_path, monkeypatch, caplog, sandbox):
    monkeypatch.chdir(tmp_path)
    Path("redact").mkdir()
    for _ in range(2):
        with pytest.raises(LoadError):
            haymow.load("redact", sandbox=sandbox)
    assert caplog.messages == [
        "Using the folder ./redact. For the built-in of that name, write haymow:redact"
    ]


def test_load_is_silent_about_a_name_that_is_not_in_doubt(built_ins, caplog):
    for name in ("window", "compact"):
        Path(name).write_bytes(KEEPER)
    for source in ("window", "haymow:compact", "./compact", Path("compact")):
        haymow.load(source)
    assert caplog.messages == []


def test_a_new_project_with_a_built_ins_name_is_advised_by_its_path(command):
    assert "haymow test ./window" in command("new", "window").stderr


def test_an_unknown_built_in_lists_the_known_ones(command):
    assert ", ".join(BUILT_INS) in command("run", "haymow:windw").stderr


@pytest.mark.parametrize("verb", ["run", "inspect", "test"])
def test_a_huge_file_is_refused_unread(command, verb):
    with open("huge.wasm", "wb") as file:
        file.truncate(5 << 30)
    done = command(verb, "huge.wasm")
    assert (done.exit_code, "limit of 512 MiB" in done.stderr) == (2, True)


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
def test_a_pipe_is_read_only_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(_sources, "_LARGEST_FILE", 1 << 20)
    script = "import os\nwhile True: os.write(1, bytes(65536))"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with (
        subprocess.Popen([sys.executable, "-c", script], **pipes) as endless,
        pytest.raises(LoadError, match="limit of 1 MiB"),
    ):
        haymow.load(f"/dev/fd/{endless.stdout.fileno()}")
