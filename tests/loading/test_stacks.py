"""Stacks as lists, their settings and identity, and the names of components."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import haymow
import haymow_guest as guest
from haymow import Limits, LoadError, Message, Mount, conformance
from haymow._builtins import BUILT_INS
from haymow._loading import _sources, split_stack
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


def test_a_stage_gets_the_settings_that_it_declares_and_an_unlisted_one_the_rest():
    stack = [described(FILTER, "A", "B", complete=False), FILTER, described(KEEPER, "B", "C")]
    component = haymow.load(stack, env={"A": "1", "B": "2", "C": "3", "D": "4"})
    assert settings_of(component) == [
        {"A": "1", "B": "2", "D": "4"},
        {"D": "4"},
        {"B": "2", "C": "3"},
    ]


def test_a_stage_that_is_loaded_apart_gets_none_of_the_stacks_settings_or_mounts(tmp_path):
    outer, last = described(FILTER, "A", "B"), described(KEEPER, "A", "B")
    grants = {"env": {"A": "secret", "B": "2"}, "mounts": {"/a": tmp_path}}
    stack = haymow.load([outer, haymow.load(last, env={"B": "own"})], **grants)
    assert settings_of(stack) == [grants["env"], {"B": "own"}]
    assert not stage_of(stack).inner.grants.mounts
    assert identity(outer, inner=last, **grants) == identity([outer, haymow.load(last)], **grants)


def test_numbers_and_booleans_are_settings_too():
    env = {"A": 8000, "B": 32e3, "C": 0.5, "D": True, "E": False}
    assert settings_of(haymow.load(KEEPER, env=env)) == [
        {"A": "8000", "B": "32000", "C": "0.5", "D": "true", "E": "false"}
    ]


@pytest.mark.parametrize("sandbox", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("env", "complaint"),
    [
        ({"MAX_TOKENS": "8k"}, "compact .* MAX_TOKENS='8k' must be a whole number"),
        ({"MAX_TOKENS": True}, "must be a whole number"),
        ({"MAX_TOKENS": 0}, "compact .* must be at least 1"),
        ({"MAX_TOKENS": 100, "COMPACT_TO": 200}, "must be below MAX_TOKENS"),
        ({"RECALL": "maybe"}, "must be true or false"),
        ({"KINDS": "emial"}, "redact .* must name kinds"),
        ({"PATTERN": "("}, "PATTERN='.' is invalid"),
    ],
)
def test_a_bad_value_fails_in_load(env, complaint, sandbox):
    with pytest.raises(LoadError, match=complaint):
        haymow.load(["redact", "compact"], env=env, sandbox=sandbox)


@pytest.mark.parametrize("sandbox", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_error_names_the_stage_that_it_began_in(sandbox):
    stack = haymow.load(["redact", "redact", "compact"], env={"MAX_TOKENS": 50}, sandbox=sandbox)
    with stack.context() as context, pytest.raises(haymow.PushError, match=r"^compact re") as it:
        context.push(Message.system("Rules. " * 100))
    assert it.value.component == "compact"


def test_a_filter_that_gives_an_error_of_its_own_is_named_for_it():
    class Strict(guest.Filter):
        def push(self, message):
            try:
                self.inner.push(message)
            except guest.Rejected:
                guest.reject("It would not fit.")

    stack = haymow.load([Strict, "compact"], env={"MAX_TOKENS": 50}, sandbox=False)
    with stack.context() as context, pytest.raises(haymow.PushError, match=r"^Strict refused"):
        context.push(Message.system("Rules. " * 100))


def test_limits_and_mounts_that_no_stage_would_get_are_refused(tmp_path):
    loaded = haymow.load(KEEPER, limits=Limits(timeout=5))
    assert haymow.load(loaded, limits=Limits(timeout=5)).limits.timeout == 5
    with pytest.raises(LoadError, match="Give limits where it is loaded"):
        haymow.load(loaded, limits=Limits(timeout=1))
    with pytest.raises(LoadError, match="Give mounts where it is loaded"):
        haymow.load([loaded], mounts={"/data": tmp_path})


@pytest.mark.parametrize("source", [KEEPER, [KEEPER], described(KEEPER, "B", complete=False)])
def test_a_single_component_that_does_not_list_its_settings_gets_every_one(source):
    assert settings_of(haymow.load(source, env={"A": "1"})) == [{"A": "1"}]


WINDOW = described(KEEPER, "MAX_MESSAGES", "MAX_TOKENS")


@pytest.mark.parametrize(
    ("source", "inner", "name", "advice"),
    [
        (WINDOW, None, "MAX_MESAGES", "Did you mean MAX_MESSAGES?"),
        ([described(FILTER), WINDOW], None, "max_tokens", "Did you mean MAX_TOKENS?"),
        (WINDOW, None, "COLOUR", "The settings are MAX_MESSAGES, MAX_TOKENS."),
        (described(FILTER), WINDOW, "MAX_TOKENS", "Give that where it is loaded."),
    ],
    ids=["typo", "case", "unlike any", "the inner one's"],
)
def test_a_setting_that_no_stage_will_read_is_refused(source, inner, name, advice):
    with pytest.raises(LoadError, match=name) as refused:
        haymow.load(source, inner=inner, env={name: "secret"})
    assert str(refused.value).endswith(advice)
    assert "secret" not in str(refused.value)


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
    """A tiny stand-in for each."""
    monkeypatch.setattr(_sources, "read_built_in", lambda name: _sources.read(guests.moody()))
    return hashlib.sha256(guests.moody()).hexdigest()


@pytest.mark.parametrize("name", BUILT_INS)
def test_a_bare_name_is_always_the_built_in_and_a_path_the_file(built_ins, name):
    Path(name).write_bytes(KEEPER)
    sources = [name, f"haymow:{name}", f"./{name}", Path(name)]
    assert [haymow.load(it).sha256 == built_ins for it in sources] == [True, True, False, False]


def test_a_folder_does_not_take_the_redactors_place_without_the_sandbox(command):
    Path("redact").mkdir()
    Path("redact/policy.py").write_text("from haymow_guest import Filter\nclass F(Filter): pass")
    with haymow.load(["redact", "compact"], sandbox=False).context() as context:
        context.push(Message.user("I am ada@example.com"))
        assert "ada@" not in context.messages()[0].text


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
