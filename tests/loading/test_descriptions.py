"""What a build writes into a description, and how a stranger's is read."""

import json
import textwrap

import pytest
from hypothesis import given, strategies as st

import haymow
from haymow._wasm import encode_name, encode_section
from haymow._wasm.description import Claims, Setting, read_description
from haymow.authoring import Project
from haymow.authoring._python import PythonBuild
from haymow.authoring._toolchains import JavaScriptBuild
from support import guests

KEEPER = guests.keeper()


@pytest.fixture
def build(command, tmp_path, monkeypatch):
    """Builds a project with a tiny component in place of the compiler's, and loads it."""
    for builder in (PythonBuild, JavaScriptBuild):
        monkeypatch.setattr(builder, "compile", lambda self: KEEPER)

    def run(policy="", manifest="", **modules):
        (tmp_path / "pyproject.toml").write_text(textwrap.dedent(manifest))
        modules["policy"] = "from haymow_guest import setting\n" + textwrap.dedent(policy)
        for name, text in modules.items():
            (tmp_path / f"{name}.py").write_text(text)
        return haymow.load(tmp_path).description

    return run


def test_settings_are_found_in_the_calls_of_every_module(build):
    description = build(
        """
        LIMIT = 8_000
        def start():
            setting("MAX_TOKENS", int, default=LIMIT, minimum=1, help="The " "budget.")
            setting(name="LOUD", parse=bool, default=False)
            setting("KEY")
            setting("RATIO", float, default=1 / 3)
        """,
        rules="import re, haymow_guest as g\nfrom haymow_guest import setting as s\n"
        "def f(): g.setting('PATTERN', re.compile, default=None), s('KINDS', default='a,b')",
    )
    assert description.complete
    assert list(description.settings.values()) == [
        Setting(name="KEY", required=True),
        Setting(name="KINDS", default="a,b"),
        Setting(name="LOUD", type="bool", default=False),
        Setting(name="MAX_TOKENS", type="int", default=8000, help="The budget."),
        Setting(name="PATTERN"),
        Setting(name="RATIO", type="float"),
    ]


@pytest.mark.parametrize(
    "policy",
    [
        "import os\ndef f(): return os.environ['B']",
        "from os import getenv as get\ndef f(): return get('B')",
        "import os\ndef f(): return getattr(os, 'environ')",
        "def f(n): return setting(f'LIMIT_{n}')",
        "NAME = 'A'\ndef f(NAME): return setting(NAME)",
        "def f(names): return list(map(setting, names))",
        "def f(text): return eval(text)",
        "import a_package_that_reads_it",
        "def f(:",
    ],
)
def test_a_policy_that_may_read_other_settings_gets_no_warning(build, tmp_path, caplog, policy):
    assert not build(policy).complete
    haymow.load(tmp_path, env={"B": "1"})
    assert not caplog.messages


MANIFEST = """
    [project]
    name = "barn"
    version = "1.2"
    [tool.haymow]
    profile = "rewrite"
    [tool.haymow.claims]
    max-tokens = "MAX_TOKENS"
    never-contains = ["hunter2"]
    [tool.haymow.settings]
    MAX_TOKENS = { help = "The budget." }
    DEPTH = { default = 3 }
"""
POLICY = "import os\ndef f(): setting('MAX_TOKENS', int, default=10), os.environ['DEPTH']"


def test_the_manifest_adds_to_what_was_found(build):
    description = build(POLICY, MANIFEST)
    assert (description.name, description.version) == ("barn", "1.2")
    assert (description.profile, description.complete) == ("rewrite", True)
    assert description.claims == Claims(max_tokens="MAX_TOKENS", never_contains=("hunter2",))
    assert description.settings == {
        "MAX_TOKENS": Setting(name="MAX_TOKENS", type="int", default=10, help="The budget."),
        "DEPTH": Setting(name="DEPTH", type="int", default=3),
    }


def test_inspect_shows_it_and_test_takes_its_profile(build, command):
    build(POLICY, MANIFEST)
    assert (
        "project    barn 1.2\n"
        "profile    rewrite\n"
        "claims     max-tokens: MAX_TOKENS\n"
        '           never-contains: "hunter2"\n'
        "settings   MAX_TOKENS (int, default 10)\n"
        "             The budget.\n"
    ) in command("inspect", "dist/barn.wasm").stdout
    shown = json.loads(command("inspect", "dist/barn.wasm", "--json").stdout)["description"]
    assert shown["settings"]["DEPTH"]["default"] == 3
    assert "profile rewrite" in command("test", "dist/barn.wasm", "--only", "history.new").stdout


def test_a_change_to_the_description_makes_the_build_stale(build):
    build(POLICY, MANIFEST)
    assert build(POLICY, MANIFEST.replace("rewrite", "lossless")).profile == "lossless"


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('= "MAX_TOKENS"', '= "MAX_TOKEN"', "pyproject.toml:8: .* no setting of this project"),
        ('= "MAX_TOKENS"', "= 0", "must be a positive whole number"),
        ("max-tokens", "max_tokens", "It has: max-tokens, never-contains"),
        ('["hunter2"]', '"hunter2"', "a list of strings"),
        ("default = 3", 'type = "bool", default = 3', "DEPTH.default is 3, and must be of the"),
        ("default = 3", "default = [3]", "must be a string, a number"),
        ("{ default = 3 }", "3", "DEPTH must be a table"),
    ],
)
def test_a_bad_declaration_is_named(build, old, new, complaint):
    with pytest.raises(haymow.LoadError, match=complaint):
        build(POLICY, MANIFEST.replace(old, new))


def test_a_javascript_project_declares_its_settings_in_package_json(build, command, tmp_path):
    command("new", "mine", "--lang", "js")
    package = json.loads((tmp_path / "mine/package.json").read_text())
    del package["haymow"]["settings"]
    (tmp_path / "mine/package.json").write_text(json.dumps(package))
    assert not haymow.load("mine").description.complete
    package["haymow"] |= {"settings": {"N": {"type": "int"}}, "claims": {"max-tokens": 5}}
    (tmp_path / "mine/package.json").write_text(json.dumps(package))
    description = read_description(Project.at(tmp_path / "mine").compile(), "mine")
    assert (description.complete, description.claims.max_tokens) == (True, 5)
    assert description.settings == {"N": Setting(name="N", type="int")}


def with_section(text):
    return KEEPER + encode_section(0, encode_name("haymow-description") + text)


def test_version_1_of_the_format_stays_readable():
    text = b"""{"v": 1, "name": "n", "newer": 1, "claims": {"max-tokens": 9, "newer": 1},
        "settings": {"A": {"type": "float", "default": 0.5, "help": "h"}}, "complete": true}"""
    description = haymow.load(with_section(text)).description
    assert (description.name, description.claims) == ("n", Claims(max_tokens=9))
    assert description.settings == {"A": Setting(name="A", type="float", default=0.5, help="h")}
    assert haymow.load(KEEPER).description is None


@pytest.mark.parametrize(
    "text",
    [
        b"\xff",
        b"[" * 99_999,
        b'{"v": 2}',
        b'{"v": 1, "settings": [1]}',
        b'{"v": 1, "claims": {"max-tokens": ""}}',
        b'{"v":1}' + b" " * 300_000,
    ],
    ids=["no text", "too deep", "newer", "wrong type", "no name", "too long"],
)
def test_an_unreadable_description_counts_as_none(text, caplog):
    assert haymow.load(with_section(text)).description is None
    assert "cannot be read" in caplog.text


KEYS = st.sampled_from(["name", "profile", "claims", "settings", "max-tokens", "type", "default"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda values: st.lists(values, max_size=2) | st.dictionaries(KEYS, values, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(KEYS, JSON, max_size=3))
def test_no_description_fails_a_load(values):
    description = read_description(with_section(json.dumps({"v": 1, **values}).encode()), "x")
    assert description is None or isinstance(description.name, str)


def test_a_description_cannot_steer_the_terminal_or_forge_a_row(command, tmp_path):
    text = "\x1b[2J\nruns here  no"
    values = {"v": 1, "name": text, "settings": {text: {"help": text, "default": text}}}
    (tmp_path / "x.wasm").write_bytes(with_section(json.dumps(values).encode()))
    output = command("inspect", "x.wasm").stdout
    assert ("\x1b" in output, output.count("\nruns here")) == (False, 1)
